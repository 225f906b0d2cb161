"""The one search loop. Greedy search is one beam; sampling is one beam with noise."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple, Protocol

import numpy as np

from dialogx.core.settings import Settings

SAMPLING_TOP_K = 50  # also how far down a favoured token is looked for

Prediction = tuple[np.ndarray, np.ndarray]


class Steps(Protocol):
    """A model that gives its k likeliest next tokens: log-probabilities and ids, [rows, k]."""

    def first(self, k: int) -> Prediction: ...

    def step(self, parents: Sequence[int], tokens: Sequence[int], k: int) -> Prediction: ...


class Hypothesis(NamedTuple):
    score: float
    tokens: tuple[int, ...]
    parent: int = 0


class Rules:
    """Which tokens may not come next, and which are favoured."""

    def __init__(
        self,
        settings: Settings,
        stop: Collection[int],
        prompt: Sequence[int] = (),
        never_first: Collection[int] = (),
        favoured: Collection[tuple[int, ...]] = (),
        shunned: Collection[int] = (),
        most: float = np.inf,
    ) -> None:
        """Shunned tokens lose `grounding`. A favoured word gains that, or `most` if less, once."""
        self._grounding = min(settings.grounding, most)
        self.favoured = favoured if self._grounding else ()
        self._penalties = dict.fromkeys(shunned, -settings.grounding)
        self.stop = frozenset(stop)
        self._min_tokens, self._n = settings.min_tokens, settings.no_repeat
        self._never_first = frozenset(never_first)
        # A run that the prompt repeats may be repeated as often: 1,000,000 must be copied whole.
        self._allowance = _runs(prompt, self._n)

    def banned(self, tokens: tuple[int, ...]) -> frozenset[int]:
        banned = self.stop if len(tokens) < self._min_tokens else frozenset()
        if not tokens:
            return banned | self._never_first
        tail = tokens[len(tokens) - self._n + 1 :]
        return banned | {
            run[-1]
            for run, count in _runs(tokens, self._n).items()
            if run[:-1] == tail and count >= self._allowance[run]
        }

    def bonuses(self, tokens: tuple[int, ...]) -> dict[int, float]:
        """For the start of each favoured word not yet used, and for the rest of one begun."""
        starts = {word[0] for word in self.favoured if word[0] not in tokens}
        begun = {
            word[done]
            for word in self.favoured
            for done in range(1, len(word))
            if tokens[-done:] == word[:done]
        }
        return self._penalties | dict.fromkeys(begun or starts, self._grounding)


def search(model: Steps, settings: Settings, rules: Rules) -> Iterator[int]:
    """Yield the reply's tokens, each as soon as no surviving hypothesis disagrees about it.

    Beams end and are ranked as in transformers' `generate`, whose tokens this reproduces. With
    `paper_search`, `model` must give the stop tokens too: each beam then offers its ending at every
    step, and endings take no place in the beam.
    """
    beams, penalty = settings.beams, settings.length_penalty
    random = np.random.default_rng(settings.seed)
    paper = settings.paper_search and not settings.temperature
    width = SAMPLING_TOP_K if settings.temperature or rules.favoured else beams + len(rules.stop)
    live = [Hypothesis(0.0, ())]
    ended: list[Hypothesis] = []
    sent = 0
    for length in range(1, settings.max_tokens + 1):
        banned = [rules.banned(each.tokens) for each in live]
        k = width + max(map(len, banned))
        if length == 1:
            scores, ids = model.first(k)
        else:
            scores, ids = model.step([h.parent for h in live], [h.tokens[-1] for h in live], k)
        candidates = []
        for row, parent in enumerate(live):
            pairs = zip(scores[row].tolist(), ids[row].tolist(), strict=True)
            allowed = [pair for pair in pairs if pair[1] not in banned[row]]
            if paper and (endings := [s for s, token in allowed if token in rules.stop]):
                score = (parent.score + max(endings)) / length**penalty
                ended.append(Hypothesis(score, parent.tokens))
                allowed = [pair for pair in allowed if pair[1] not in rules.stop]
            allowed = allowed[:width]
            bonus = rules.bonuses(parent.tokens)
            candidates += [(parent.score + s + bonus.get(t, 0), row, t) for s, t in allowed]
        order = np.array([candidate[0] for candidate in candidates])
        if settings.temperature:  # the highest score after Gumbel noise is a draw from the softmax
            order += settings.temperature * random.gumbel(size=len(order))

        parents, live = live, []
        for rank, index in enumerate(np.argsort(-order, kind="stable").tolist()):
            score, row, token = candidates[index]
            stops = token in rules.stop
            tokens = parents[row].tokens + (() if stops else (token,))
            if not stops and length < settings.max_tokens:
                live.append(Hypothesis(score, tokens, row))
            elif rank < beams and not (paper and ended):
                ended.append(Hypothesis(score / length**penalty, tokens))
            if len(live) == beams:
                break
        ended = sorted(ended, key=lambda each: -each.score)[:beams]
        if not live or (ended and _decided(live[0].score, length, ended, settings, paper)):
            break
        settled = common_start([each.tokens for each in live + ended[:1]])
        yield from settled[sent:]
        sent = len(settled)
    yield from (ended or parents)[0].tokens[sent:]


def _decided(
    best_live: float, length: int, ended: list[Hypothesis], settings: Settings, exact: bool
) -> bool:
    now, at_most = (best_live / n**settings.length_penalty for n in (length, settings.max_tokens))
    cannot_win = max(now, at_most) <= ended[0].score
    if exact or cannot_win:
        return cannot_win
    return settings.beams == 1 or (len(ended) == settings.beams and now <= ended[-1].score)


def common_start(rows: Sequence[Sequence[int]]) -> list[int]:
    agreed = takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))
    return [column[0] for column in agreed]


def _runs(tokens: Sequence[int], n: int) -> Counter[tuple[int, ...]]:
    return Counter(zip(*(tokens[start:] for start in range(n)), strict=False))
