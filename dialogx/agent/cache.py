"""The decoder graph, and the KV cache that it writes. Both stay on the device."""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from dialogx.agent.runtime import open_session
from dialogx.agent.tensorrt import Profile
from dialogx.core.manifest import DECODER, DecoderSpec
from dialogx.core.settings import MOST_BEAMS, MOST_TOKENS

CHUNK = 128  # prompt rows in one run; bounds the memory that attention takes
GROWTH = 40  # rows added to a full cache; each step attends over all of them, used or not
Z = -1  # the token in whose place Z goes
OUTPUTS = ("top_scores", "top_ids", "scores")
_HIDDEN = np.float32(-1e9)


class Rows(NamedTuple):
    """What one run appends to each sequence of a batch."""

    tokens: np.ndarray  # [batch, rows]
    slots: np.ndarray  # [batch, rows]: their places in the cache
    sees: np.ndarray  # [batch, rows, cached rows]
    adapted: Sequence[bool]
    z: np.ndarray | None = None  # [batch, 1, size]


def decoder_profile(spec: DecoderSpec) -> Profile:
    """Replies share no steps on a GPU, so a batch is one sequence."""
    rows = 1, 5, CHUNK
    capacity = 1, 256, spec.window + MOST_BEAMS * MOST_TOKENS + GROWTH
    past = 1, spec.kv_heads, capacity, spec.head_size
    return {
        "tokens": (1, rows),
        "positions": (1, rows),
        "mask": (1, 1, rows, capacity),
        "slots": (1, spec.kv_heads, rows, 3),
        "keep": (rows,),
        "z": (1, 1, spec.size),
        "adapted": (1, 1, 1),
        **{f"past_{index}": past for index in range(2 * spec.layers)},
    }


class _Spares:
    """The memory of caches that are no longer used. Touching fresh pages costs more than a step."""

    def __init__(self, dtype: type) -> None:
        self._dtype = dtype
        self._arrays: deque[np.ndarray] = deque(maxlen=3)  # its methods need no lock
        self.give = self._arrays.append

    def take(self, size: int) -> np.ndarray:
        with suppress(IndexError):
            for _ in range(len(self._arrays)):
                if size <= len(array := self._arrays.popleft()) <= 3 * size:
                    return array
                self.give(array)
        return np.empty(size * 5 // 4, self._dtype)  # what is not touched costs nothing


class DecoderGraph:
    def __init__(self, folder: Path, spec: DecoderSpec, device: str) -> None:
        """On a CPU, a graph for a GPU is bound just as it would be there."""
        self.spec, self.place = spec, "cpu" if device == "cpu" else "cuda"
        way = spec.target if device == "cpu" else device
        self.in_place = way != "tensorrt"  # which may not read and write one buffer
        self.replays = way == "cuda" and spec.target != "cpu"
        path = folder / f"{DECODER}.onnx"
        self.session = open_session(path, device, decoder_profile(spec), self.replays)
        self.inputs = {each.name: each.type for each in self.session.get_inputs()}
        self.dtype = np.float16 if self.inputs["past_0"] == "tensor(float16)" else np.float32
        self.top = (
            spec.vocabulary if "k" in self.inputs else self.session.get_outputs()[-2].shape[2]
        )
        self._thread = ThreadPoolExecutor(1, "dialogx-decoder") if self.replays else None
        self._memory = _Spares(self.dtype)

    def empty_store(self, batch: int, capacity: int) -> np.ndarray:
        return np.zeros(self._shape(batch, capacity), self.dtype)

    def cache(self, capacity: int, start: Sequence[np.ndarray] = ()) -> "Cache":
        """For one sequence, with these first rows by layer."""
        size = math.prod(shape := self._shape(1, capacity))
        memory = self._memory.take(size)
        store, used = memory[:size].reshape(shape), start[0].shape[2] if start else 0
        store[:, :, :, used:] = 0
        for layer, array in zip(store, start, strict=False):
            layer[:, :, :used] = array
        cache = Cache(self, store)
        weakref.finalize(cache, self._memory.give, memory)
        return cache

    def _shape(self, batch: int, capacity: int) -> tuple[int, ...]:
        return 2 * self.spec.layers, batch, self.spec.kv_heads, capacity, self.spec.head_size

    def value(self, array: np.ndarray) -> Any:
        """A CPU uses the array itself."""
        return ort.OrtValue.ortvalue_from_numpy(array, self.place)

    def feed(self, rows: Rows, capacity: int, keep: int, k: int) -> dict[str, np.ndarray]:
        """The inputs but for the cache. The last `keep` rows predict their k likeliest tokens."""
        spec, (batch, count, seen) = self.spec, rows.sees.shape
        mask = np.full((batch, 1, count, capacity), _HIDDEN)
        mask[:, 0, :, :seen][rows.sees] = 0
        slots = np.empty((batch, spec.kv_heads, count, 3), np.int64)  # ScatterND indices
        slots[..., 0] = np.arange(batch)[:, None, None]
        slots[..., 1] = np.arange(spec.kv_heads)[:, None]
        slots[..., 2] = rows.slots[:, None]
        z = np.zeros((batch, 1, spec.size), np.float32) if rows.z is None else rows.z
        feed = {
            "tokens": np.ascontiguousarray(rows.tokens, np.int64),
            "z": z,
            "positions": rows.sees.sum(2, dtype=np.int64) - 1,
            "mask": mask,
            "slots": slots,
            "keep": np.arange(count - keep, count, dtype=np.int64),
            "k": np.array([min(k, spec.vocabulary)], np.int64),
            "adapted": np.array(rows.adapted, np.float32).reshape(batch, 1, 1),
        }
        if "prefix" in self.inputs:  # formats 1 and 2 put Z before the tokens
            given = int(rows.tokens[0, 0] == Z)
            feed |= {"prefix": z[:, :given], "tokens": feed["tokens"][:, given:]}
        return {name: array for name, array in feed.items() if name in self.inputs}

    def execute(self, binding: Any, captured: int = -1) -> None:
        """`captured` numbers a CUDA graph, which belongs to the thread that captured it."""
        if not self._thread:
            self.session.run_with_iobinding(binding)
            return
        options = ort.RunOptions()
        options.add_run_config_entry("gpu_graph_id", str(captured))
        self._thread.submit(self.session.run_with_iobinding, binding, options).result()


class Cache:
    def __init__(self, graph: DecoderGraph, store: np.ndarray) -> None:
        """`store` is [2 * layers, batch, kv_heads, capacity, head_size]."""
        self._graph, self.capacity, self.nbytes = graph, store.shape[3], store.nbytes
        self._length = self.capacity  # of the tensors
        self.tensors = list(map(graph.value, store))
        self._next = self.tensors if graph.in_place else list(map(graph.value, store.copy()))
        self._binding = graph.session.io_binding()

    def run(self, rows: Rows, keep: int, k: int, full: bool = False) -> list[np.ndarray]:
        """The k best log-probabilities and their ids, [batch, keep, k]; with `full`, all too."""
        beyond = k > self._graph.top  # more than a graph for a GPU ranks
        scores, ids, *every = self._outputs(rows, keep, k, 2 + (full or beyond))
        if beyond:
            ids = np.argsort(-every[0], kind="stable")
            scores = np.take_along_axis(every[0], ids, -1)
        return [scores[..., :k], ids[..., :k], *every[:full]]

    def _outputs(self, rows: Rows, keep: int, k: int, count: int) -> list[np.ndarray]:
        binding = self._binding
        for name, array in self._graph.feed(rows, self._length, keep, k).items():
            binding.bind_cpu_input(name, array)
        binding.clear_binding_outputs()
        for name in OUTPUTS[:count]:
            binding.bind_output(name)
        self._bind_tensors(binding)
        self._graph.execute(binding)
        self.tensors, self._next = self._next, self.tensors
        return [value.numpy().copy() for value in binding.get_outputs()[:count]]

    def _bind_tensors(self, binding: Any) -> None:
        for index, (past, present) in enumerate(zip(self.tensors, self._next, strict=True)):
            binding.bind_ortvalue_input(f"past_{index}", past)
            binding.bind_ortvalue_output(f"present_{index}", present)
