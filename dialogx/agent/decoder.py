"""The decoder graph and its KV cache.

Hypotheses are rows of one sequence, and a mask says which cached rows each may see. So a prompt is
run once however many beams follow it, and the cache is never reordered.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from dialogx.agent.runtime import open_session
from dialogx.core.manifest import DECODER, DecoderSpec

_CHUNK = 256  # prompt rows in one run; bounds the memory that attention takes
_HIDDEN = np.float32(-1e9)


class Decoder:
    def __init__(self, folder: Path, spec: DecoderSpec, device: str) -> None:
        self.spec, self.device = spec, device
        self.session = open_session(folder / f"{DECODER}.onnx", device)
        self._shared: tuple[list[int], list[np.ndarray]] = ([], [])

    def start(
        self, prompt: Sequence[int], room: int, shared: int = 0, z: np.ndarray | None = None
    ) -> "Tree":
        """Run all but the prompt's last token, leaving `room` cache rows after it.

        The keys and values of the first `shared` tokens are kept for the next prompt that starts
        with them. `z` is the paper's context embedding (equation 6), placed at position 0.
        """
        tree = Tree(self, capacity=len(prompt) + 1 + room, z=z)
        head = list(prompt[: min(shared, len(prompt) - 1)]) if z is None else []
        known, cached = self._shared
        if head and head == known:
            tree.restore(cached)
        elif head:
            tree.feed(head)
            self._shared = (head, tree.snapshot())
        tree.pending = list(prompt[len(head) :])
        return tree


class Tree:
    """One prompt and the hypotheses that grow from it."""

    def __init__(self, decoder: Decoder, capacity: int, z: np.ndarray | None = None) -> None:
        self._decoder, self._spec = decoder, decoder.spec
        self._no_prefix = np.zeros((1, 0, self._spec.size), np.float32)
        self._prefix = self._no_prefix if z is None else z.astype(np.float32).reshape(1, 1, -1)
        self._binding = decoder.session.io_binding()
        self._cache: list[Any] = []  # keys and values by layer: [1, kv_heads, capacity, head_size]
        self._used = 0
        self._sees = np.ones((1, 0), bool)  # [hypotheses, used]
        self.pending: list[int] = []  # the part of the prompt that has not been run yet
        self._allocate(capacity, [])

    def first(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Run the prompt. Gives the k likeliest tokens' log-probabilities and ids, each [1, k]."""
        scores, ids = self.feed(self.pending, keep=1, k=k)
        return scores, ids

    def step(
        self, parents: Sequence[int], tokens: Sequence[int], k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Extend hypothesis `parents[i]` by `tokens[i]`. Gives what `first` gives, for each."""
        self._sees = np.hstack([self._sees[list(parents)], np.eye(len(tokens), dtype=bool)])
        scores, ids = self._run(tokens, self._sees, len(tokens), k)
        return scores, ids

    def feed(
        self, tokens: Sequence[int], keep: int = 0, k: int = 1, full: bool = False
    ) -> list[np.ndarray]:
        """Append to a tree that has not branched, and predict after the last `keep` tokens.

        With `full`, a third array holds every log-probability: [keep, vocabulary].
        """
        results = []
        for start in range(0, len(tokens), _CHUNK):
            chunk = tokens[start : start + _CHUNK]
            rows = len(chunk) + self._prefix.shape[1]
            wanted = min(keep - (len(tokens) - start - len(chunk)), len(chunk))
            sees = np.tri(rows, self._used + rows, self._used, dtype=bool)
            outputs = self._run(chunk, sees, max(wanted, 1), k, full)  # a run needs one kept row
            if wanted > 0:
                results.append(outputs)
        self._sees = np.ones((1, self._used), bool)
        return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]

    def snapshot(self) -> list[np.ndarray]:
        return [value.numpy()[:, :, : self._used].copy() for value in self._cache]

    def restore(self, snapshot: list[np.ndarray]) -> None:
        self._used = snapshot[0].shape[2]
        self._allocate(self._capacity, snapshot)

    def _allocate(self, capacity: int, contents: list[np.ndarray]) -> None:
        """Bind each cache tensor as both input and output, so that the graph writes in place."""
        spec = self._spec
        store = np.zeros((2 * spec.layers, 1, spec.kv_heads, capacity, spec.head_size), np.float32)
        for index, array in enumerate(contents):
            store[index, :, :, : self._used] = array
        self._capacity = capacity
        self._cache = [ort.OrtValue.ortvalue_from_numpy(a, self._decoder.device) for a in store]
        for index, value in enumerate(self._cache):
            self._binding.bind_ortvalue_input(f"past_{index}", value)

    def _run(
        self, tokens: Sequence[int], sees: np.ndarray, keep: int, k: int, full: bool = False
    ) -> list[np.ndarray]:
        spec, binding = self._spec, self._binding
        rows, total = sees.shape
        if total > self._capacity:
            self._allocate(total + total // 2, self.snapshot())
        mask = np.full((rows, self._capacity), _HIDDEN)
        mask[:, :total][sees] = 0
        slots = np.zeros((1, spec.kv_heads, rows, 3), np.int64)  # ScatterND indices
        slots[..., 1] = np.arange(spec.kv_heads)[:, None]
        slots[..., 2] = np.arange(self._used, total)
        inputs = {
            "tokens": np.array([tokens], np.int64),
            "prefix": self._prefix,
            "positions": sees.sum(1, dtype=np.int64)[None] - 1,
            "mask": mask,
            "slots": slots,
            "keep": np.arange(rows - keep, rows, dtype=np.int64),
            "k": np.array([min(k, spec.vocabulary)], np.int64),
        }
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        wanted = ["top_scores", "top_ids", "scores"][: 2 + full]
        binding.clear_binding_outputs()
        for name in wanted:
            binding.bind_output(name)
        for index, value in enumerate(self._cache):
            binding.bind_ortvalue_output(f"present_{index}", value)
        self._decoder.session.run_with_iobinding(binding)
        self._used, self._prefix = total, self._no_prefix
        return [value.numpy()[0].copy() for value in binding.get_outputs()[: len(wanted)]]
