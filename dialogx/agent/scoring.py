"""The relevance score: a weighted sum of named parts. docs/relevance.md explains each."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dialogx.agent.corrections import Signs, certainty, read_signs
from dialogx.agent.encoder import Encoder, Query
from dialogx.agent.memory import Memory
from dialogx.agent.relevance import Reading, Relevance
from dialogx.core.prompt import GAP
from dialogx.core.selection import best
from dialogx.core.settings import PARTS
from dialogx.core.turns import Hit
from dialogx.core.words import about_whom, all_words, passages, stems

SHORTLIST = 64  # passages whose words are also compared one by one with the message's
_BM25_K1, _BM25_B = 1.2, 0.5
_MATCH = 4.0  # the weight of like words, where that of the same words is 1
_NEIGHBOURS = {-2: 0.1, -1: 0.15, 1: 0.1, 2: 0.1}  # offset -> the share of its evidence passed on
_ANSWER = 0.3  # the further share that a question passes to what follows it
_RIVALS = 6
_PAST = frozenset(["did", "was", "were", "has", "have", "had"])
_EXCERPT_PASSAGES = {"relevant": 2, "recent": 4}


class Scores:
    """Every turn's score. A long turn has the score of its best passage."""

    def __init__(
        self, memory: Memory, parts: Mapping[str, np.ndarray], vector: np.ndarray, reading: Reading
    ) -> None:
        self._vector, self._reading = vector, reading
        # Views: what is added to the memory later does not show in them.
        self._passages = memory.owners.values, memory.shares.values, memory.directions.values
        self.own = np.inf  # the message's own score, which only the GRU can give
        self._turns, self._parts = memory.turns, np.array([parts[name] for name in PARTS], float)
        self._by_passage = self._parts.sum(0)
        self._bounds = np.append(memory.starts.values, len(self._by_passage))
        self.totals = np.maximum.reduceat(self._by_passage, memory.starts.values)

    def parts(self, index: int) -> dict[str, float]:
        start, end = self._bounds[index : index + 2]
        column = start + self._by_passage[start:end].argmax()
        return dict(zip(PARTS, self._parts[:, column].tolist(), strict=True))

    def summary(self) -> np.ndarray:
        """[X_t; b'_{t+1}], of which equation 6 makes Z."""
        (owners, shares, directions), (energies, prediction) = self._passages, self._reading
        alpha = np.exp(energies - energies.max())
        alpha /= alpha.sum()
        earlier = np.einsum("p,pd->d", alpha[owners] * shares, directions)
        return np.concatenate([earlier + alpha[-1] * self._vector, prediction])

    def position(self, index: int) -> int:
        return self._turns[index].position

    def hit(self, index: int, reason: str = "relevant") -> Hit:
        turn, (start, end) = self._turns[index], self._bounds[index : index + 2]
        pieces = passages(turn.text)
        chosen = set(best(self._by_passage[start:end], _EXCERPT_PASSAGES[reason]).tolist())
        excerpt = ""
        for number, piece in enumerate(pieces):
            if number in chosen:
                excerpt += piece
            elif number == 0 or number - 1 in chosen:
                excerpt = excerpt.rstrip() + GAP
        score, parts = float(self.totals[index]), self.parts(index)
        return Hit(**vars(turn), score=score, parts=parts, excerpt=excerpt.strip(), reason=reason)


class Scorer:
    def __init__(self, encoder: Encoder, relevance: Relevance) -> None:
        self.encoder, self.relevance = encoder, relevance

    def query(self, text: str, weights: Mapping[str, float]) -> Query | None:
        """None for the paper's score, which needs the message's vector alone."""
        return self.encoder.query(text) if set(weights) != {"prediction"} else None

    def score(
        self, memory: Memory, query: Query | None, vector: np.ndarray, weights: Mapping[str, float]
    ) -> Scores:
        return score(memory, query, vector, weights)


def score(
    memory: Memory, query: Query | None, vector: np.ndarray, weights: Mapping[str, float]
) -> Scores:
    """Score each turn in `memory` for a new message. `vector` is what the GRU reads for it."""
    owners = memory.owners.values
    reading = memory.read(vector)
    energies = reading.energies[: len(memory.turns)]
    if query is None or not len(owners):
        parts = dict.fromkeys(PARTS, np.zeros(len(owners))) | {"prediction": energies[owners]}
        scores = Scores(memory, parts, vector, reading)
        scores.own = reading.energies[-1]
        return scores
    weight = {name: weights.get(name, 0.0) for name in PARTS}
    coverage, shared = _coverage(memory, query.stems)
    said = set(all_words(query.text))
    named = [bool(name and said & set(all_words(name))) for _, name in memory.speakers]
    speaker = _speaker(memory, named, about_whom(query.text) > 0)
    parts = {
        "prediction": _standard(energies)[owners],
        # einsum keeps to one thread: BLAS would wake a pool that competes with ONNX Runtime's.
        "meaning": _standard(np.einsum("pd,d->p", memory.directions.values, query.vector)),
        "words": coverage,
        "recency": (owners + 1) / len(memory.turns),
        "speaker": speaker,
    }
    parts = {name: weight[name] * values for name, values in parts.items()}

    # A question holds less than a statement does, and the same question again holds nothing.
    doubt = np.where(shared < memory.lengths.values, 0.3, 1.3)

    def derived() -> dict[str, np.ndarray]:
        evidence = np.maximum(parts["meaning"] + parts["words"], 0)
        return {
            "neighbours": weight["neighbours"] * _spread(evidence, memory),
            "question": -weight["question"] * memory.asking.values * (2 + doubt * evidence),
        }

    if weight["words"] and query.stems:
        shortlist = best(sum((parts | derived()).values(), np.zeros(1)), SHORTLIST)
        parts["words"][shortlist] += weight["words"] * _MATCH * _match(memory, query, shortlist)
    parts |= derived()
    so_far = sum(parts.values(), np.zeros(1))
    parts["correction"] = np.zeros_like(so_far)
    if not (any(named) and said & _PAST):  # no later news changes "What did Ana paint?"
        anchor = int(np.where(speaker > 0, so_far, -np.inf).argmax())
        evidence = parts["meaning"] + parts["words"]
        for later, signs in _rivals(memory, anchor, query, evidence, coverage):
            # To just above the passage that it corrects, and the latest correction highest.
            lift = so_far[anchor] + 0.5 + later / len(owners) - so_far[later]
            parts["correction"][later] = weight["correction"] * certainty(signs) * lift
    return Scores(memory, parts, vector, reading)


def _standard(values: np.ndarray) -> np.ndarray:
    values = values.astype(float)
    return (values - values.mean()) / (values.std() + 1e-6)


def _rarity(memory: Memory, asked: Sequence[str]) -> np.ndarray:
    """Each stem's share of their inverse document frequency, within this conversation alone."""
    holding = np.array([len(memory.postings.get(stem, ())) / 2 for stem in asked])
    rarity = np.log1p((len(memory.codes) - holding + 0.5) / (holding + 0.5))
    return rarity / rarity.sum()


def _coverage(memory: Memory, asked: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each passage's BM25, and how many of its words are among `asked`.

    BM25 is scaled so that a passage of usual length that has each stem once gets 1.
    """
    lengths, asked = memory.lengths.values, list(dict.fromkeys(asked))
    (total, shared), usual = np.zeros((2, len(lengths))), lengths.mean()
    for stem, weight in zip(asked, _rarity(memory, asked), strict=True):
        if stem in memory.postings:
            where, count = np.array(memory.postings[stem]).reshape(-1, 2).T
            damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * lengths[where] / usual)
            total[where] += weight * count * (_BM25_K1 + 1) / (count + damping)
            shared[where] += count
    return total, shared


def _match(memory: Memory, query: Query, shortlist: np.ndarray) -> np.ndarray:
    """For each word of the message, the closest word of the passage; rare words count more."""
    codes = [memory.codes[index] for index in shortlist]
    counts = np.array([len(each) for each in codes])
    size = query.words.shape[1]
    signs = np.unpackbits(np.concatenate(codes), axis=1, count=size).astype(np.float32) - 0.5
    asked = query.words / (np.linalg.norm(query.words, axis=1, keepdims=True) + 1e-6)
    cosines = np.einsum("pd,wd->pw", signs, asked) * 2 / size**0.5
    match = np.zeros(len(codes))
    if len(cosines):
        starts = (counts.cumsum() - counts)[counts > 0]
        match[counts > 0] = np.maximum.reduceat(cosines, starts) @ _rarity(memory, query.stems)
    return np.maximum(match - np.sort(match)[len(match) // 5], 0)  # unlike words score above 0 too


def _spread(evidence: np.ndarray, memory: Memory) -> np.ndarray:
    """What each passage gains from those around it: "Miso." answers the question before it."""
    gained = np.zeros_like(evidence)
    for offset, share in _NEIGHBOURS.items():
        if offset < 0:
            gained[-offset:] += share * evidence[:offset]
        else:
            gained[:-offset] += share * evidence[offset:]
    gained[1:] += _ANSWER * (evidence * memory.asking.values)[:-1]
    return gained


def _speaker(memory: Memory, named: list[bool], about_me: bool) -> np.ndarray:
    """1 for each speaker whom the message names, and for the user if it names none or says "my".

    In that last case, more for what they said of themselves, and less for what they said of others.
    """
    users = np.array([role == "user" for role, _ in memory.speakers])
    meant = np.array(named) | (users & (about_me or not any(named)))
    return meant[memory.speaker.values] * (1 + 0.75 * about_me * memory.about.values)


def _rivals(
    memory: Memory, anchor: int, query: Query, evidence: np.ndarray, coverage: np.ndarray
) -> Iterator[tuple[int, Signs]]:
    """The same speaker's later statements that may correct `anchor`, their best passage so far.

    "I sold the Fiat" shares no word with "What car do I drive?", but does with "I drive a Fiat".
    """
    speakers = memory.speaker.values
    later = np.flatnonzero((speakers == speakers[anchor]) & (memory.asking.values < 0.5))
    later = later[later > anchor]
    shared = _coverage(memory, stems(memory.texts[anchor]))[0]
    fit = evidence / max(evidence[anchor], 1)
    promise = (fit + shared + 0.3 * memory.changing.values)[later]
    for index in {*later[:1].tolist(), *later[best(promise, _RIVALS)].tolist()}:
        measured = shared[index], fit[index], coverage[index] - coverage[anchor]
        yield index, read_signs(memory, anchor, index, query.stems, measured)
