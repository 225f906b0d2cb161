"""The relevance score: a weighted sum of named parts. docs/relevance.md explains each."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from dialogx.agent.corrections import Contest, contest, rivals
from dialogx.agent.encoder import Encoded, Encoder, Query
from dialogx.agent.features import ATTENDED, Features, measure
from dialogx.agent.memory import Memory
from dialogx.agent.ranker import shipped
from dialogx.agent.relevance import Reading, Relevance
from dialogx.agent.scope import WHOLE, Scope
from dialogx.core.prompt import GAP
from dialogx.core.selection import best
from dialogx.core.settings import PARTS
from dialogx.core.turns import Hit, Turn
from dialogx.core.words import passages

Weights = Mapping[str, float]

_PREDICTION, _MEANING, _CORRECTION = map(PARTS.index, ["prediction", "meaning", "correction"])
# Log-odds. A false correction hides a true fact, and one between friends is seldom asked about.
_THIRD_PERSON_DOUBT, _POSSIBLE = 2.0, -2.0
_PAST = frozenset(["did", "was", "were", "has", "have", "had"])
_EXCERPT_PASSAGES = {"relevant": 2, "recent": 4}


class Scores:
    """Every turn's score. A long turn has the score of its best passage."""

    def __init__(
        self,
        memory: Memory,
        parts: np.ndarray,
        vector: np.ndarray,
        read: Callable[[int], Reading],
        scope: Scope | None = None,
    ) -> None:
        """`parts` are by row of the scope. Other passages rank below those, by the rough score."""
        self.vector, self._read = vector, read
        # Views: what is added to the memory later does not show in them.
        self._passages = memory.owners.values, memory.shares.values, memory.directions.values
        self.own = np.inf  # the message's own score, which only the GRU can give
        self._turns, self._parts, self._starts = memory.turns, parts, memory.starts.values
        self._by_passage = measured = parts.sum(0)
        self._rows = scope.rows if scope else np.arange(len(measured))
        if scope and len(measured) < len(scope.rough):
            self._by_passage = scope.rough.astype(float) + (measured.min() - 1 - scope.rough.max())
            self._by_passage[self._rows] = measured
        self.totals = self._by_passage
        if len(self._starts) < len(self.totals):
            self.totals = np.maximum.reduceat(self._by_passage, self._starts)

    def parts(self, index: int) -> dict[str, float]:
        passage = self._starts[index] + self._of_turn(index).argmax()
        row = self._rows.searchsorted(passage)
        if self._rows[row] != passage:
            return dict.fromkeys(PARTS, 0.0) | {PARTS[_MEANING]: float(self.totals[index])}
        return dict(zip(PARTS, self._parts[:, row].tolist(), strict=True))

    def summary(self) -> np.ndarray:
        """[X_t; b'_{t+1}], of which equation 6 makes Z."""
        owners, shares, directions = self._passages
        energies, prediction = self._read(len(self.totals))
        alpha = np.exp(energies - energies.max())
        alpha /= alpha.sum()
        earlier = np.einsum("p,pd->d", alpha[owners] * shares, directions)
        return np.concatenate([earlier + alpha[-1] * self.vector, prediction])

    def position(self, index: int) -> int:
        return self._turns[index].position

    def hit(self, index: int, reason: str = "relevant") -> Hit:
        turn = self._turns[index]
        pieces = passages(turn.text)
        chosen = set(best(self._of_turn(index), _EXCERPT_PASSAGES[reason]).tolist())
        excerpt = ""
        for number, piece in enumerate(pieces):
            if number in chosen:
                excerpt += piece
            elif number == 0 or number - 1 in chosen:
                excerpt = excerpt.rstrip() + GAP
        score, parts = float(self.totals[index]), self.parts(index)
        return Hit(**vars(turn), score=score, parts=parts, excerpt=excerpt.strip(), reason=reason)

    def _of_turn(self, index: int) -> np.ndarray:
        start, end = [*self._starts[index : index + 2], None][:2]
        return self._by_passage[start:end]


class Scorer:
    def __init__(self, encoder: Encoder, relevance: Relevance) -> None:
        self.encoder, self.relevance, self._ranker = encoder, relevance, shipped()

    @property
    def arithmetic(self) -> str:
        """What a logged score depends on: the weights, this machine's rounding, and the scope."""
        return f"{self._ranker.version}.{self.encoder.arithmetic}.{WHOLE}"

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
        read, scope = memory.reader(vector), None
        for weights in weightings:
            if query is None or _is_papers(weights) or not memory.turns:
                yield _papers(memory, vector, read, weights.get("prediction", 0))
                continue
            if not scope:
                scope, reading = Scope(memory, query), read(ATTENDED)
                features = measure(memory, query, reading, scope)
            factors = np.array([weights.get(name, 0) for name in PARTS])[:, None]
            learnt, onward = self._ranker.parts(features)
            parts = learnt * factors
            if onward < 1 and factors[_CORRECTION] and not _asks_of_the_past(scope):
                scores = parts.sum(0)
                rivalry = contest(memory, int(scope.rows[scores.argmax()]), features, scores)
                if scope.widen(rivalry.passages):
                    features = measure(memory, query, reading, scope)
                    parts = self._ranker.parts(features)[0] * factors
                lifts = self._lifts(memory, query, features, rivalry, parts.sum(0))
                parts[_CORRECTION] = factors[_CORRECTION] * lifts
            yield Scores(memory, parts, vector, read, scope)

    def _lifts(
        self, memory: Memory, query: Query, features: Features, rivalry: Contest, scores: np.ndarray
    ) -> np.ndarray:
        """A likely correction goes just above the best passage, and a possible one just below."""
        lifts, row_of = np.zeros(len(scores)), features.rows.searchsorted
        doubt = _THIRD_PERSON_DOUBT if features.third_person else 0
        for rival in rivals(memory, rivalry, query.stems, features):
            gap = scores[row_of(rival.passage)] - scores[row_of(rivalry.anchor)]
            odds = self._ranker.corrects(rival, gap) - doubt
            latest_first = 0.5 + rival.passage / len(memory.codes)
            share = min(max(odds - _POSSIBLE, 0), 1)
            lifts[row_of(rival.passage)] = share * max(min(odds, latest_first) - gap, 0)
        return lifts


def _asks_of_the_past(scope: Scope) -> bool:
    """No later news changes "What did Ana paint?"."""
    return bool(scope.named.any() and _PAST & scope.said)


def _is_papers(weights: Weights) -> bool:
    return not any(weight for part, weight in weights.items() if part != "prediction")


def _papers(
    memory: Memory, vector: np.ndarray, read: Callable[[int], Reading], weight: float
) -> Scores:
    """The GRU's energies alone, standardised. They also score the message itself."""
    energies = read(len(memory.turns)).energies.astype(float)
    earlier = energies[:-1] if memory.turns else energies
    values = weight * (energies - earlier.mean()) / (earlier.std() + 1e-6)
    parts = np.zeros((len(PARTS), len(memory.codes)))
    parts[_PREDICTION] = values[memory.owners.values]
    scores = Scores(memory, parts, vector, read)
    scores.own = values[-1]
    return scores
