"""The decoder graph and its KV cache.

Hypotheses are rows of one sequence, and a mask says which cached rows each may see. So a prompt is
run once however many beams follow it, and the cache is never reordered.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime as ort

from dialogx.agent.runtime import open_session
from dialogx.core.manifest import DECODER, PREFIX, DecoderSpec

_CHUNK = 128  # prompt rows in one run; bounds the memory that attention takes
_GROWTH = 128  # rows added to a full cache; each step attends over all of them, used or not
_HIDDEN = np.float32(-1e9)


class Decoder:
    def __init__(self, folder: Path, spec: DecoderSpec, device: str) -> None:
        self.spec, self.device = spec, device
        self.session = open_session(folder / f"{DECODER}.onnx", device)
        self._prefix = open_session(folder / f"{PREFIX}.onnx", device) if spec.z else None
        self.has_adapter = any(each.name == "adapted" for each in self.session.get_inputs())
        self._shared: dict[bool, tuple[list[int], list[np.ndarray]]] = {}  # by `adapted`

    def z(self, summary: np.ndarray) -> np.ndarray | None:
        """Equation 6, if this decoder was trained with it."""
        return self._prefix and self._prefix.run(None, {"summary": summary[None]})[0][0]

    def start(
        self,
        prompt: Sequence[int],
        room: int,
        shared: int = 0,
        z: np.ndarray | None = None,
        adapted: bool = False,
    ) -> "Tree":
        """Run all but the prompt's last token, leaving `room` cache rows after it.

        The keys and values of the first `shared` tokens are kept for the next prompt that starts
        with them. `z` is the paper's context embedding (equation 6), placed at position 0.
        """
        tree = Tree(self, capacity=len(prompt) + 1 + room, z=z, adapted=adapted)
        head = list(prompt[: min(shared, len(prompt) - 1)]) if z is None else []
        known, cached = self._shared.get(adapted, ([], []))
        if head and head == known:
            tree.restore(cached)
        elif head:
            tree.feed(head)
            self._shared[adapted] = (head, [each.copy() for each in tree.cached()])
        tree.pending = list(prompt[len(head) :])
        return tree

    def empty_store(self, batch: int, capacity: int) -> np.ndarray:
        shape = 2 * self.spec.layers, batch, self.spec.kv_heads, capacity, self.spec.head_size
        return np.zeros(shape, np.float32)


class Cache:
    """Keys and values, bound as both input and output so that the graph writes them in place."""

    def __init__(self, decoder: Decoder, store: np.ndarray) -> None:
        """`store` is [2 * layers, batch, kv_heads, capacity, head_size]. A CPU uses it as it is."""
        self._decoder, self.capacity = decoder, store.shape[3]
        self._binding = decoder.session.io_binding()
        self.tensors = [ort.OrtValue.ortvalue_from_numpy(each, decoder.device) for each in store]
        for index, tensor in enumerate(self.tensors):
            self._binding.bind_ortvalue_input(f"past_{index}", tensor)

    def run(
        self,
        tokens: Sequence[Sequence[int]],
        sees: np.ndarray,
        used: Sequence[int],
        keep: int,
        k: int,
        full: bool = False,
        z: np.ndarray | None = None,
        adapted: Sequence[bool] = (False,),
    ) -> list[np.ndarray]:
        """Append rows after each sequence's `used` ones. `sees` is [batch, rows, cached rows]."""
        spec, binding = self._decoder.spec, self._binding
        batch, rows, total = sees.shape
        mask = np.full((batch, 1, rows, self.capacity), _HIDDEN)
        mask[:, 0, :, :total][sees] = 0
        slots = np.empty((batch, spec.kv_heads, rows, 3), np.int64)  # ScatterND indices
        slots[..., 0] = np.arange(batch)[:, None, None]
        slots[..., 1] = np.arange(spec.kv_heads)[:, None]
        slots[..., 2] = np.array(used)[:, None, None] + np.arange(rows)
        inputs = {
            "tokens": np.array(tokens, np.int64),
            "prefix": np.zeros((batch, 0, spec.size), np.float32) if z is None else z,
            "positions": sees.sum(2, dtype=np.int64) - 1,
            "mask": mask,
            "slots": slots,
            "keep": np.arange(rows - keep, rows, dtype=np.int64),
            "k": np.array([min(k, spec.vocabulary)], np.int64),
        }
        if self._decoder.has_adapter:
            inputs["adapted"] = np.array(adapted, np.float32).reshape(batch, 1, 1)
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        wanted = ["top_scores", "top_ids", "scores"][: 2 + full]
        binding.clear_binding_outputs()
        for name in wanted:
            binding.bind_output(name)
        for index, tensor in enumerate(self.tensors):
            binding.bind_ortvalue_output(f"present_{index}", tensor)
        self._decoder.session.run_with_iobinding(binding)
        return [value.numpy().copy() for value in binding.get_outputs()[: len(wanted)]]


class Tree:
    """One prompt and the hypotheses that grow from it."""

    def __init__(
        self, decoder: Decoder, capacity: int, z: np.ndarray | None = None, adapted: bool = False
    ) -> None:
        self._decoder, self.adapted = decoder, adapted
        self._z = None if z is None else z.astype(np.float32).reshape(1, 1, -1)
        self.used = 0  # cache rows
        self._sees = np.ones((1, 0), bool)  # [hypotheses, used]
        self.pending: list[int] = []  # the part of the prompt that has not been run yet
        self.watched: list[int] = []  # tokens to give after the k likeliest, however unlikely
        self._cache = Cache(decoder, decoder.empty_store(1, capacity))

    def first(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Run the prompt. Gives the k likeliest tokens' log-probabilities and ids, each [1, k]."""
        return self._with_watched(*self.feed(self.pending, 1, k, bool(self.watched)))

    def step(
        self, parents: Sequence[int], tokens: Sequence[int], k: int
    ) -> tuple[np.ndarray, np.ndarray]:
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
        results = []
        for start in range(0, len(tokens), _CHUNK):
            chunk = tokens[start : start + _CHUNK]
            rows = len(chunk) + (self._z is not None)
            wanted = min(keep - (len(tokens) - start - len(chunk)), len(chunk))
            sees = np.tri(rows, self.used + rows, self.used, dtype=bool)
            outputs = self._run(chunk, sees, max(wanted, 1), k, full)  # a run needs one kept row
            if wanted > 0:
                results.append(outputs)
        self._sees = np.ones((1, self.used), bool)
        return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]

    def cached(self) -> list[np.ndarray]:
        """Keys and values by layer, each [1, kv_heads, used, head_size]. On a CPU, views."""
        return [tensor.numpy()[:, :, : self.used] for tensor in self._cache.tensors]

    def restore(self, cached: list[np.ndarray], capacity: int | None = None) -> None:
        self.used = cached[0].shape[2]
        store = self._decoder.empty_store(1, capacity or self._cache.capacity)
        for index, array in enumerate(cached):
            store[index, :, :, : self.used] = array
        self._cache = Cache(self._decoder, store)

    def _with_watched(
        self, scores: np.ndarray, ids: np.ndarray, every: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if every is None:
            return scores, ids
        watched = np.tile(self.watched, (len(ids), 1))
        return np.hstack([scores, every[:, self.watched]]), np.hstack([ids, watched])

    def _run(
        self, tokens: Sequence[int], sees: np.ndarray, keep: int, k: int, full: bool = False
    ) -> list[np.ndarray]:
        total = sees.shape[1]
        if total > self._cache.capacity:
            self.restore(self.cached(), total + _GROWTH)
        outputs = self._cache.run(
            [tokens], sees[None], [self.used], keep, k, full, self._z, [self.adapted]
        )
        self.used, self._z = total, None
        return [each[0] for each in outputs]
