"""Caches whose steps have fixed shapes and addresses, so that CUDA replays each as one graph."""

import numpy as np

from dialogx.agent.cache import OUTPUTS, Cache, DecoderGraph, Rows
from dialogx.core.settings import MOST_BEAMS

LANES = 4  # further replies at once get a plain cache
STEP_ROWS = MOST_BEAMS
_ROOM = 256  # rows beyond the window, for beams


class Lane(Cache):
    """It is not cleared between replies. A row that a step may not see gets a weight of 0."""

    def __init__(self, graph: DecoderGraph, number: int) -> None:
        super().__init__(graph, graph.empty_store(1, graph.spec.window + _ROOM + STEP_ROWS))
        self._number = number
        self.capacity -= STEP_ROWS  # padding is written to the last rows
        none = np.zeros((1, 0), int)
        nothing = Rows(none, none, np.zeros((1, 0, 0), bool), [False])
        self._inputs = {name: graph.value(each) for name, each in self._padded(nothing).items()}
        sizes = graph.top, graph.top, graph.spec.vocabulary
        self._results = [
            graph.value(np.zeros((1, STEP_ROWS, size), dtype))
            for size, dtype in zip(sizes, (np.float32, np.int64, np.float32), strict=True)
        ]
        self._step = graph.session.io_binding()
        for name, value in self._inputs.items():
            self._step.bind_ortvalue_input(name, value)
        for name, value in zip(OUTPUTS, self._results, strict=True):
            self._step.bind_ortvalue_output(name, value)
        self._bind_tensors(self._step)
        graph.execute(self._step, number)  # a capture fails if other threads use the GPU meanwhile

    def _outputs(self, rows: Rows, keep: int, k: int, count: int) -> list[np.ndarray]:
        if rows.tokens.shape[1] > STEP_ROWS:
            return super()._outputs(rows, keep, k, count)
        for name, array in self._padded(rows).items():
            self._inputs[name].update_inplace(array)
        self._graph.execute(self._step, self._number)
        return [value.numpy()[:, -keep:].copy() for value in self._results[:count]]

    def _padded(self, rows: Rows) -> dict[str, np.ndarray]:
        """Padding comes first, and each row of it sees only itself."""
        _, count, seen = rows.sees.shape
        spare = np.arange(self.capacity, self._length - count)
        sees = np.zeros((1, STEP_ROWS, self._length), bool)
        sees[0, np.arange(len(spare)), spare] = True
        sees[:, len(spare) :, :seen] = rows.sees
        tokens, slots = np.hstack([0 * spare[None], rows.tokens]), np.hstack([[spare], rows.slots])
        whole = rows._replace(tokens=tokens, slots=slots, sees=sees)
        return self._graph.feed(whole, self._length, STEP_ROWS, self._graph.top)
