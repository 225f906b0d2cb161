"""One prompt, and the hypotheses that grow from it.

Hypotheses are rows of one sequence, and a mask says which cached rows each may see. So a prompt is
run once however many beams follow it, and the cache is never reordered.
"""

from collections.abc import Sequence

import numpy as np

from dialogx.agent.cache import CHUNK, GROWTH, Cache, DecoderGraph, Rows, Z
from dialogx.agent.search import Prediction


class Tree:
    def __init__(
        self, graph: DecoderGraph, cache: Cache, z: np.ndarray | None = None, adapted: bool = False
    ) -> None:
        self._graph, self.cache, self.adapted = graph, cache, adapted
        self._z = None if z is None else z.astype(np.float32).reshape(1, 1, -1)
        self.used = 0  # cache rows
        self.trunk: list[int] = []  # the tokens of the first rows, up to the first branch
        self._sees = np.ones((1, 0), bool)  # [hypotheses, used]
        self.pending: list[int] = []  # the part of the prompt that has not been run yet
        self.watched: list[int] = []  # tokens to give after the k likeliest, however unlikely

    def first(self, k: int) -> Prediction:
        """Run the prompt. Gives the k likeliest tokens' log-probabilities and ids, each [1, k]."""
        return self._with_watched(*self.feed(self.pending, 1, k, bool(self.watched)))

    def step(self, parents: Sequence[int], tokens: Sequence[int], k: int) -> Prediction:
        """Extend hypothesis `parents[i]` by `tokens[i]`. Gives what `first` gives, for each."""
        self._sees = np.hstack([self._sees[list(parents)], np.eye(len(tokens), dtype=bool)])
        outputs = self._run(tokens, self._sees, len(tokens), k, bool(self.watched))
        return self._with_watched(*outputs)

    def feed(
        self, tokens: Sequence[int], keep: int = 0, k: int = 1, full: bool = False
    ) -> list[np.ndarray]:
        """Append to a tree that has not branched, and predict after the last `keep` tokens.

        With `full`, a third array holds every log-probability: [keep, vocabulary].
        """
        if self._z is not None and not self.used:
            tokens = [Z, *tokens]
        results = []
        for start in range(0, len(tokens), CHUNK):
            chunk = tokens[start : start + CHUNK]
            wanted = min(keep - (len(tokens) - start - len(chunk)), len(chunk))
            sees = np.tri(len(chunk), self.used + len(chunk), self.used, dtype=bool)
            outputs = self._run(chunk, sees, max(wanted, 1), k, full)  # a run needs one kept row
            self.trunk += chunk
            if wanted > 0:
                results.append(outputs)
        self.cut(self.used)
        return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]

    def cut(self, rows: int) -> None:
        """Go back to the first rows of the trunk."""
        del self.trunk[rows:]
        self.used, self._sees = rows, np.ones((1, rows), bool)

    def cached(self, rows: int) -> list[np.ndarray]:
        """Keys and values by layer, each [1, kv_heads, rows, head_size]. On a CPU, views."""
        return [tensor.numpy()[:, :, :rows] for tensor in self.cache.tensors]

    def _with_watched(
        self, scores: np.ndarray, ids: np.ndarray, every: np.ndarray | None = None
    ) -> Prediction:
        if every is None:
            return scores, ids
        watched = np.tile(self.watched, (len(ids), 1))
        return np.hstack([scores, every[:, self.watched]]), np.hstack([ids, watched])

    def _run(
        self, tokens: Sequence[int], sees: np.ndarray, keep: int, k: int, full: bool
    ) -> list[np.ndarray]:
        total = sees.shape[1]
        if total > self.cache.capacity:
            self.cache = self._graph.cache(total + GROWTH, self.cached(self.used))
        slots = np.arange(self.used, total)[None]
        rows = Rows(np.array([tokens]), slots, sees[None], [self.adapted], self._z)
        outputs = self.cache.run(rows, keep, k, full)
        self.used = total
        return [each[0] for each in outputs]
