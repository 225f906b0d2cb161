"""Replies that are under way at once share decoder steps.

A step spends most of its time reading the weights, so eight rows cost far less than eight steps.
There is no thread here: whichever reply finds the decoder free runs the step for all that wait.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from dialogx.agent.cache import Cache, DecoderGraph, Rows
from dialogx.agent.drafts import Drafted
from dialogx.agent.search import Prediction, Steps

_LONGEST_PROMPT = 512  # tokens; every row attends over as much cache as the longest needs
_ROOM = 24  # cache rows beyond the longest sequence; attention reads them all, used or not
_SEATS = 8
_PATIENCE_SECONDS = 0.004  # for the others to pick their tokens; a slow reader holds nobody up


class _Seat:
    """One hypothesis. Its cache moves into the shared store when it first has company."""

    def __init__(self, batch: "Batch", alone: Drafted) -> None:
        self._batch, self.alone, self.tree = batch, alone, alone.tree
        self.used = 0  # rows of the shared store
        self.asked: tuple[int, int] | None = None  # a token, and k
        self.answer: Prediction | None = None
        self.awaited = self.gone = False

    def first(self, k: int) -> Prediction:
        return self._batch.first(self, k)

    def step(self, parents: Sequence[int], tokens: Sequence[int], k: int) -> Prediction:
        return self._batch.step(self, tokens[0], k)


class Batch:
    """For a CPU: the shared store is in main memory."""

    def __init__(self, graph: DecoderGraph) -> None:
        self._graph = graph
        self._changed = threading.Condition()
        self._seats: list[_Seat] = []
        self._busy, self._prompts_waiting = False, 0
        # Only the thread that has made the batch busy runs this.
        self._shared = _Shared(graph)

    @contextmanager
    def seat(self, alone: Drafted) -> Iterator[Steps]:
        if alone.tree.used + len(alone.tree.pending) > _LONGEST_PROMPT:
            yield alone
            return
        seat = _Seat(self, alone)
        with self._changed:
            self._seats.append(seat)
        try:
            yield seat
        finally:
            with self._changed:
                seat.gone = True
                self._seats.remove(seat)
                if not self._seats:
                    self._shared = _Shared(self._graph)  # gives the memory back
                self._changed.notify_all()

    def first(self, seat: _Seat, k: int) -> Prediction:
        """Prompts go before steps, so that each step has as many rows as it can."""
        with self._changed:
            self._prompts_waiting += 1
            try:
                self._changed.wait_for(lambda: not self._busy)
            finally:
                self._prompts_waiting -= 1
            self._busy = True
        with self._freeing():
            seat.awaited = True
            return seat.alone.first(k)

    def step(self, seat: _Seat, token: int, k: int) -> Prediction:
        with self._changed:
            seat.asked, seat.answer = (token, k), None
            self._changed.notify_all()
            self._changed.wait_for(lambda: seat.answer or not (self._busy or self._prompts_waiting))
            if seat.answer:
                return seat.answer
            self._busy = True
        with self._freeing():
            with self._changed:
                self._changed.wait_for(self._all_have_asked, _PATIENCE_SECONDS)
                asked = {each: each.asked for each in self._seats if each.asked}
            alone = len(asked) == 1 and seat not in self._shared.seats
            answers = (
                {seat: seat.alone.step([0], [token], k)} if alone else self._shared.step(asked)
            )
            with self._changed:
                for each in self._seats:
                    each.awaited = each in answers
                for each, answer in answers.items():
                    each.asked, each.answer = None, answer
            return answers[seat]

    def _all_have_asked(self) -> bool:
        return all(each.asked for each in self._seats if each.awaited)

    @contextmanager
    def _freeing(self) -> Iterator[None]:
        try:
            yield
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()


class _Shared:
    """The caches of several seats as one batch, kept just long enough for the longest."""

    def __init__(self, graph: DecoderGraph) -> None:
        self._graph = graph
        self.seats: list[_Seat] = []  # in the order of the batch axis
        self._store = self._space = graph.empty_store(0, 0)
        self._cache: Cache | None = None

    def step(self, asked: dict[_Seat, tuple[int, int]]) -> dict[_Seat, Prediction]:
        """A seat that has not asked runs a dummy token, which its next step overwrites."""
        self._arrange([each for each in asked if each not in self.seats])
        self._cache = self._cache or Cache(self._graph, self._store[:, : len(self.seats)])
        slots = np.array([[each.used] for each in self.seats])
        sees = np.arange(slots.max() + 1) <= slots[..., None]
        tokens = np.array([[asked.get(each, (0, 0))[0]] for each in self.seats])
        rows = Rows(tokens, slots, sees, [each.tree.adapted for each in self.seats])
        scores, ids = self._cache.run(rows, 1, max(k for _, k in asked.values()))
        answers = {}
        for each, (_, k) in asked.items():
            row = self.seats.index(each)
            answers[each] = scores[row, :, :k], ids[row, :, :k]
            each.used += 1
        return answers

    def _arrange(self, joining: list[_Seat]) -> None:
        """Make room for those that join, in the rows of those that have finished if possible."""
        seats, count = self.seats, len(self.seats)
        for each in joining:
            each.alone.settle()
        staying = [each.used for each in seats if not each.gone]
        needed = 1 + max(staying + [each.tree.used for each in joining])
        _, rows, _, capacity, _ = self._store.shape
        if count + len(joining) > rows or not needed <= capacity <= needed + 2 * _ROOM:
            self._resize(max(count + len(joining), rows), needed + _ROOM)
        for each in joining:
            row = next((at for at, seat in enumerate(seats) if seat.gone), len(seats))
            seats[row : row + 1], each.used = [each], each.tree.used
            for layer, array in zip(self._store, each.tree.cached(each.used), strict=True):
                layer[row, :, : each.used] = array[0]
                layer[row, :, each.used :] = 0  # masked anyway, but it was another conversation's
        for row in reversed(range(len(seats))):
            if seats[row].gone and (last := seats.pop()) and row < len(seats):
                for layer in self._store:
                    layer[row] = layer[len(seats)]
                seats[row] = last
        if len(seats) != count:
            self._cache = None

    def _resize(self, rows: int, capacity: int) -> None:
        """Within the same memory while that is large enough: fresh pages cost more than a copy."""
        old, count, self._cache = self._store, len(self.seats), None
        layers, _, heads, kept, size = old.shape
        if rows * capacity > self._space.shape[1] * self._space.shape[3]:
            self._space = self._graph.empty_store(max(rows, _SEATS), 2 * capacity)
        flat = self._space.reshape(layers, -1)[:, : rows * heads * capacity * size]
        self._store, kept = flat.reshape(layers, rows, heads, capacity, size), min(kept, capacity)
        for before, after in zip(old, self._store, strict=True):
            after[:count, :, :kept] = before[:count, :, :kept].copy()
            after[:count, :, kept:] = 0
