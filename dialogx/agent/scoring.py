"""The relevance score: a weighted sum of named parts. docs/relevance.md explains each."""

from collections.abc import Mapping

import numpy as np

from dialogx.agent.encoder import Query
from dialogx.agent.memory import Memory
from dialogx.core.prompt import GAP
from dialogx.core.selection import best
from dialogx.core.settings import PARTS
from dialogx.core.turns import Hit
from dialogx.core.words import all_words, passages

SHORTLIST = 64  # passages whose words are also compared one by one with the message's
_BM25_K1, _BM25_B = 1.2, 0.5
_EXACT, _MATCH = 0.4, 1.0
_NEIGHBOURS = {-2: 0.1, -1: 0.15, 1: 0.1, 2: 0.1}  # offset -> the share of its evidence passed on
_ANSWER = 0.3  # the further share that a question passes to what follows it
_EXCERPT_PASSAGES = {"relevant": 2, "recent": 4}


class Scores:
    """Every turn's score. A long turn has the score of its best passage."""

    def __init__(self, memory: Memory, parts: Mapping[str, np.ndarray]) -> None:
        self._turns, self._parts = memory.turns, np.array([parts[name] for name in PARTS], float)
        self._by_passage = self._parts.sum(0)
        self._bounds = np.append(memory.starts.values, len(self._by_passage))
        self.totals = np.maximum.reduceat(self._by_passage, memory.starts.values)

    def parts(self, index: int) -> dict[str, float]:
        start, end = self._bounds[index : index + 2]
        column = start + self._by_passage[start:end].argmax()
        return dict(zip(PARTS, self._parts[:, column].tolist(), strict=True))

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


def score(memory: Memory, query: Query, vector: np.ndarray, weights: Mapping[str, float]) -> Scores:
    """Score each turn in `memory` for a new message. `vector` is what the GRU reads for it."""
    owners = memory.owners.values
    if not len(owners):
        return Scores(memory, dict.fromkeys(PARTS, np.zeros(0)))
    weight = {name: weights.get(name, 0.0) for name in PARTS}
    rarity = np.array([_rarity(memory, stem) for stem in query.stems])
    parts = {
        "prediction": _standard(memory.energies(vector))[owners],
        # einsum keeps to one thread: BLAS would wake a pool that competes with ONNX Runtime's.
        "meaning": _standard(np.einsum("pd,d->p", memory.directions.values, query.vector)),
        "words": _EXACT * _standard(_bm25(memory, dict(zip(query.stems, rarity, strict=True)))),
        "recency": (owners + 1) / len(memory.turns),
        "speaker": _speakers_asked_about(memory, query.text)[memory.speaker.values],
        "question": -memory.asking.values,
    }
    parts = {name: weight[name] * values for name, values in parts.items()}

    def neighbours() -> np.ndarray:
        return weight["neighbours"] * _spread(parts["meaning"] + parts["words"], memory)

    if weight["words"] and query.stems:
        shortlist = best(sum(parts.values(), neighbours()), SHORTLIST)
        parts["words"][shortlist] += (
            weight["words"] * _MATCH * _match(memory, query, rarity, shortlist)
        )
    return Scores(memory, parts | {"neighbours": neighbours()})


def _standard(values: np.ndarray) -> np.ndarray:
    values = values.astype(float)
    return (values - values.mean()) / (values.std() + 1e-6)


def _rarity(memory: Memory, stem: str) -> float:
    """Inverse document frequency, within this conversation alone."""
    holding = len(memory.postings.get(stem, ())) / 2
    return np.log1p((len(memory.codes) - holding + 0.5) / (holding + 0.5))


def _bm25(memory: Memory, rarity: Mapping[str, float]) -> np.ndarray:
    lengths = memory.lengths.values
    total, usual = np.zeros(len(lengths)), lengths.mean()
    for stem, weight in rarity.items():
        if stem in memory.postings:
            where, count = np.array(memory.postings[stem]).reshape(-1, 2).T
            damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * lengths[where] / usual)
            total[where] += weight * count * (_BM25_K1 + 1) / (count + damping)
    return total


def _match(memory: Memory, query: Query, rarity: np.ndarray, shortlist: np.ndarray) -> np.ndarray:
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
        match[counts > 0] = np.maximum.reduceat(cosines, starts) @ rarity / rarity.sum()
    return np.maximum(_standard(match) + 1, 0)


def _spread(evidence: np.ndarray, memory: Memory) -> np.ndarray:
    """What each passage gains from those around it: "Miso." answers the question before it."""
    evidence = np.maximum(evidence, 0)
    gained = np.zeros_like(evidence)
    for offset, share in _NEIGHBOURS.items():
        if offset < 0:
            gained[-offset:] += share * evidence[:offset]
        else:
            gained[:-offset] += share * evidence[offset:]
    gained[1:] += _ANSWER * (evidence * memory.asking.values)[:-1]
    return gained


def _speakers_asked_about(memory: Memory, text: str) -> np.ndarray:
    """1 for each speaker whom the message names; failing that, for the user."""
    said = set(all_words(text))
    named = [bool(name and said & set(all_words(name))) for _, name in memory.speakers]
    if any(named):
        return np.array(named, float)
    return np.array([role == "user" for role, _ in memory.speakers], float)
