"""Guesses at the next tokens, checked in the step that is run anyway.

A step spends most of its time reading the weights, so a few more rows cost little. The search sees
just the predictions that it would get one step at a time, and so gives the same reply.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence

import numpy as np

from dialogx.agent.search import Prediction
from dialogx.agent.tree import Tree

ORDERS = 1, 2, 3, 4  # tokens of context
_FOLLOWERS = 3  # of each context in the table
# Fitted on replies to DailyDialog's validation chats and LoCoMo's first five.
_DOUBT, _OWN_WEIGHT = 6.0, 3.0
_WORTH_A_ROW, _LONGEST = 0.2, 7  # the least chance that a guess is right, and the most guesses
_SPARE_K = 8  # a later step may ask for a few more candidates

Counts = dict[tuple[int, ...], Counter[int]]


def build_table(texts: Iterable[Sequence[int]]) -> np.ndarray:
    """A column for each context, by rising key: its key and count, then followers and theirs."""
    counts: Counts = defaultdict(Counter)
    for tokens in texts:
        _count(counts, tokens, 0)
    columns = []
    for context, after in counts.items():
        likeliest = (after.most_common(_FOLLOWERS) + [(0, 0)] * _FOLLOWERS)[:_FOLLOWERS]
        columns.append([_key(context), after.total(), *(n for pair in likeliest for n in pair)])
    return np.array(sorted(columns), np.int32).T.copy()


class Guesser:
    """From the bundle's table, and from one reply's own prompt: never from other conversations."""

    def __init__(self, table: np.ndarray | None) -> None:
        self._table = table
        self._own: Counts = defaultdict(Counter)
        self._counted = 0

    def guess(self, tokens: Sequence[int], most: int) -> list[int]:
        """What may follow `tokens`, which only grow from call to call."""
        _count(self._own, tokens, self._counted)
        self._counted, chance = len(tokens), 1.0
        guesses: list[int] = []
        tail = tuple(tokens[-max(ORDERS) :])
        while len(guesses) < min(most, _LONGEST) and (odds := self._odds(tail)):
            token = max(odds, key=odds.__getitem__)
            chance *= odds[token]
            if chance < _WORTH_A_ROW:
                break
            guesses.append(token)
            tail = (*tail[1:], token)
        return guesses

    def _odds(self, tail: tuple[int, ...]) -> dict[int, float]:
        """Each longer context that has been seen outweighs the shorter, the more the oftener."""
        odds: dict[int, float] = {}
        for order in ORDERS:
            total, after = self._in_table(tail[-order:])
            for token, count in self._own.get(tail[-order:], {}).items():
                after[token] = after.get(token, 0) + _OWN_WEIGHT * count
                total += _OWN_WEIGHT * count
            if not total:
                break
            odds = {
                token: (after.get(token, 0) + _DOUBT * odds.get(token, 0)) / (total + _DOUBT)
                for token in odds | after
            }
        return odds

    def _in_table(self, context: tuple[int, ...]) -> tuple[float, dict[int, float]]:
        if self._table is not None:
            key = _key(context)
            at = self._table[0].searchsorted(np.int32(key)) % self._table.shape[1]
            found, total, *pairs = self._table[:, at].tolist()
            if found == key:
                return total, {t: n for t, n in zip(pairs[::2], pairs[1::2], strict=True) if n}
        return 0, {}


class Drafted:
    """The steps of a tree with one hypothesis, for a reply of at most `tokens`."""

    def __init__(self, tree: Tree, guesser: Guesser, tokens: int) -> None:
        self.tree, self._guesser, self._left = tree, guesser, tokens
        self._ahead: deque[tuple[int, np.ndarray, np.ndarray]] = (
            deque()
        )  # a guess, and what follows

    def first(self, k: int) -> Prediction:
        return self._run(self.tree.pending, k)

    def step(self, parents: Sequence[int], tokens: Sequence[int], k: int) -> Prediction:
        self._left -= 1
        if self._ahead and self._ahead[0][0] == tokens[0] and k <= len(self._ahead[0][1]):
            _, scores, ids = self._ahead.popleft()
            return scores[None, :k], ids[None, :k]
        self.settle()
        return self._run(tokens, k)

    def settle(self) -> None:
        """Take the guesses that have not come true out of the tree."""
        self.tree.cut(self.tree.used - len(self._ahead))
        self._ahead.clear()

    def _run(self, tokens: Sequence[int], k: int) -> Prediction:
        guesses = self._guesser.guess([*self.tree.trunk, *tokens], self._left - 1)
        scores, ids = self.tree.feed([*tokens, *guesses], 1 + len(guesses), k + _SPARE_K)
        self._ahead.extend(zip(guesses, scores[1:], ids[1:], strict=True))
        return scores[:1, :k], ids[:1, :k]


def _count(counts: Counts, tokens: Sequence[int], start: int) -> None:
    for at in range(start, len(tokens)):
        for order in ORDERS[:at]:
            counts[tuple(tokens[at - order : at])][tokens[at]] += 1


def _key(context: tuple[int, ...]) -> int:
    """31 bits. Two contexts that share a key only cost a wrong guess."""
    key = 0
    for token in context:
        key = (key * 1_000_003 + token + 1) % (2**31 - 1)
    return key
