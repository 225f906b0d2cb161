"""The relevance score: a weighted sum of named parts. docs/relevance.md explains each."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from dialogx.agent.corrections import rivals
from dialogx.agent.encoder import Encoded, Encoder, Query
from dialogx.agent.features import Features, measure
from dialogx.agent.memory import Memory
from dialogx.agent.ranker import shipped
from dialogx.agent.relevance import Reading, Relevance
from dialogx.core.prompt import GAP
from dialogx.core.selection import best
from dialogx.core.settings import PARTS
from dialogx.core.turns import Hit, Turn
from dialogx.core.words import all_words, passages

Weights = Mapping[str, float]

_PREDICTION, _CORRECTION = PARTS.index("prediction"), PARTS.index("correction")
# Log-odds. A false correction hides a true fact, and one between friends is seldom asked about.
_THIRD_PERSON_DOUBT, _POSSIBLE = 2.0, -2.0
_PAST = frozenset(["did", "was", "were", "has", "have", "had"])
_EXCERPT_PASSAGES = {"relevant": 2, "recent": 4}


class Scores:
    """Every turn's score. A long turn has the score of its best passage."""

    def __init__(
        self, memory: Memory, parts: np.ndarray, vector: np.ndarray, reading: Reading
    ) -> None:
        self._vector, self._reading = vector, reading
        # Views: what is added to the memory later does not show in them.
        self._passages = memory.owners.values, memory.shares.values, memory.directions.values
        self.own = np.inf  # the message's own score, which only the GRU can give
        self._turns, self._parts = memory.turns, parts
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
        self.encoder, self.relevance, self._ranker = encoder, relevance, shipped()

    @property
    def arithmetic(self) -> str:
        """Names the weights, and how this machine rounds: what a logged score depends on."""
        return f"{self._ranker.version}.{self.encoder.arithmetic}"

    def query(self, text: str, weights: Weights) -> Query | None:
        """None for the paper's score, which needs the message's vector alone."""
        return None if _is_papers(weights) else self.encoder.query(text)

    def score(
        self, memory: Memory, query: Query | None, vector: np.ndarray, weights: Weights
    ) -> Scores:
        """Score each turn in `memory` for a new message. `vector` is what the GRU reads for it."""
        return next(self.variants(memory, query, vector, [weights]))

    def score_turn(
        self, memory: Memory, turn: Turn, cached: bytes | None, weights: Weights
    ) -> Scores:
        """The same for a stored turn, from its stored vectors if it has them."""
        size = self.encoder.spec.size
        encoded = Encoded.from_bytes(cached, size) if cached else self.encoder.turns([turn])[0]
        return self.score(memory, self.query(turn.text, weights), encoded.vector, weights)

    def variants(
        self, memory: Memory, query: Query | None, vector: np.ndarray, weightings: Iterable[Weights]
    ) -> Iterator[Scores]:
        """The scores under each of several weightings, from one measurement."""
        reading, features = memory.read(vector), None
        for weights in weightings:
            if query is None or _is_papers(weights) or not memory.turns:
                yield _papers(memory, vector, reading, weights.get("prediction", 0))
                continue
            if not features:
                features = measure(memory, query, reading)
                learnt, onward = self._ranker.parts(features)
            parts = learnt * np.array([weights.get(name, 0) for name in PARTS])[:, None]
            if onward < 1 and (weight := weights.get("correction")):
                parts[_CORRECTION] = weight * self._lifts(memory, query, features, parts.sum(0))
            yield Scores(memory, parts, vector, reading)

    def _lifts(
        self, memory: Memory, query: Query, features: Features, scores: np.ndarray
    ) -> np.ndarray:
        """A likely correction goes just above the best passage, and a possible one just below."""
        lifts, anchor = np.zeros(len(scores)), int(scores.argmax())
        if features.of_message["named"] and _PAST.intersection(all_words(query.text)):
            return lifts  # no later news changes "What did Ana paint?"
        doubt = _THIRD_PERSON_DOUBT if features.third_person else 0
        for rival in rivals(memory, anchor, query.stems, features, scores):
            gap = scores[rival.passage] - scores[anchor]
            odds = self._ranker.corrects(rival, gap) - doubt
            latest_first = 0.5 + rival.passage / len(scores)
            share = min(max(odds - _POSSIBLE, 0), 1)
            lifts[rival.passage] = share * max(min(odds, latest_first) - gap, 0)
        return lifts


def _is_papers(weights: Weights) -> bool:
    return not any(weight for part, weight in weights.items() if part != "prediction")


def _papers(memory: Memory, vector: np.ndarray, reading: Reading, weight: float) -> Scores:
    """The GRU's energies alone, standardised. They also score the message itself."""
    energies = reading.energies.astype(float)
    earlier = energies[:-1] if memory.turns else energies
    values = weight * (energies - earlier.mean()) / (earlier.std() + 1e-6)
    parts = np.zeros((len(PARTS), len(memory.codes)))
    parts[_PREDICTION] = values[memory.owners.values]
    scores = Scores(memory, parts, vector, reading)
    scores.own = values[-1]
    return scores
