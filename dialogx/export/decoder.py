"""The decoder graph, for every family. `agent/cache.py` runs it."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dialogx.core.manifest import DECODER, DecoderSpec
from dialogx.export.calibration import Activations, balance
from dialogx.export.families import Block, Transformer
from dialogx.export.graph import Graph
from dialogx.export.operators import Fused, Standard
from dialogx.export.products import Product, in_blocks, in_half, in_rows, in_spread_rows, look_up
from dialogx.export.target import Target
from dialogx.models.adapter import Adapter

_GPU_TOP = 256  # candidates; a fixed number, as CUDA graphs and TensorRT need
_IN_4_BITS = partial(in_blocks, bits=4)
# For most layers, for what attention gives, which has no outliers, and for the head.
_PRODUCTS: dict[str, tuple[Product, Product, Product]] = {
    "fp32": (Graph.linear, Graph.linear, Graph.linear),
    "fp16": (in_half, in_half, in_half),
    "int8": (in_spread_rows, in_rows, in_blocks),
    "int4": (_IN_4_BITS, _IN_4_BITS, in_blocks),
}


def decoder_spec(model: Transformer, target: Target, z: bool) -> DecoderSpec:
    vocabulary, size = model.embedding.weight.shape
    return DecoderSpec(
        family=model.family,
        layers=len(model.blocks),
        size=size,
        heads=model.heads,
        kv_heads=model.kv_heads,
        head_size=model.head_size,
        vocabulary=vocabulary,
        window=model.window,
        z=z,
        target=target.device,
    )


def export_decoder(
    model: Transformer,
    folder: Path,
    target: Target,
    activations: Activations | None = None,
    adapter: Adapter | None = None,
) -> None:
    """To be quantised, it needs the `activations` of sample text."""
    _Builder(model, target, activations, adapter or {}).build().save(folder / f"{DECODER}.onnx")


class _Builder:
    """Whatever the precision, the residual stream, norms and softmaxes are in fp32."""

    def __init__(
        self, model: Transformer, target: Target, activations: Activations | None, adapter: Adapter
    ) -> None:
        self.model, self.target, self.activations = model, target, activations
        self.spec, self.adapter = decoder_spec(model, target, False), adapter
        self.cached = np.float16 if target.precision == "fp16" else np.float32
        g = self.g = Graph()
        self.linear, self.mixing, self.head = (partial(e, g) for e in _PRODUCTS[target.precision])
        self.tokens = g.input("tokens", np.int64, "batch", "rows")
        self.z = g.input("z", np.float32, "batch", 1, self.spec.size)  # where a token is below 0
        self.positions = g.input("positions", np.int64, "batch", "rows")
        mask = g.input("mask", np.float32, "batch", 1, "rows", "capacity")  # added to the scores
        self.slots = g.input("slots", np.int64, "batch", model.kv_heads, "rows", 3)  # in the cache
        self.keep = g.input("keep", np.int64, "kept")  # the rows to predict from
        self.adapted = g.input("adapted", np.float32, "batch", 1, 1) if adapter else ""  # 1 or 0
        # Query heads that share a key head are stacked as rows, so keys are never repeated.
        self.mask = g.op("Tile", mask, [1, 1, model.heads // model.kv_heads, 1])
        angles = []
        if model.rotary:
            tables = model.rotary(torch.zeros(1), torch.arange(model.window)[None])
            angles = [_array(table)[0, :, : model.head_size // 2] for table in tables]
        kind = Standard if target.gpu else Fused
        self.ops: Standard | Fused = kind(g, self.positions, angles, model.head_size)

    def build(self) -> Graph:
        g, model = self.g, self.model
        x = self._embed()  # [batch, rows, size]
        if model.positions:
            x = g.op("Add", x, g.op("Gather", _array(model.positions.weight), self.positions))
        for layer, block in enumerate(model.blocks):
            mixed = self._attention(x, block, layer)
            if block is model.blocks[-1]:  # from here on, rows that predict nothing are not needed
                x, mixed = (g.op("Gather", each, self.keep, axis=1) for each in (x, mixed))
            out = self.mixing(mixed, *_weights([block.attention_out]))
            x = g.op("Add", x, self._adapt(mixed, out, [block.attention_out]))
            x = g.op("Add", x, self._mlp(x, block))
        scores = g.op("LogSoftmax", self._head(x), axis=-1)
        top = min(_GPU_TOP, self.spec.vocabulary) if self.target.gpu else "top"
        k = [top] if self.target.gpu else g.input("k", np.int64, 1)
        top_scores, top_ids = g.ops(2, "TopK", scores, k)
        g.output("top_scores", top_scores, np.float32, "batch", "kept", top)
        g.output("top_ids", top_ids, np.int64, "batch", "kept", top)
        g.output("scores", scores, np.float32, "batch", "kept", self.spec.vocabulary)
        return g

    def _embed(self) -> str:
        g, table = self.g, _array(self.model.embedding.weight)
        words = look_up(g, table, self.tokens, self.target.precision)
        return g.op("Where", g.op("Unsqueeze", g.op("Less", self.tokens, 0), [2]), self.z, words)

    def _attention(self, x: str, block: Block, layer: int) -> str:
        g, heads, kv_heads, size = self.g, self.spec.heads, self.spec.kv_heads, self.spec.head_size
        qkv = self._project(x, block.attention_norm, block.qkv, *_weights(block.qkv))
        qkv = g.op("Reshape", qkv, [0, -1, heads + 2 * kv_heads, size])
        qkv = g.op("Transpose", qkv, perm=[0, 2, 1, 3])
        q, k, v = self.ops.split(qkv, [heads, kv_heads, kv_heads])
        if self.model.rotary:
            q, k = self.ops.rotate(q), self.ops.rotate(k)
        keys, values = self._cache(k, 2 * layer), self._cache(v, 2 * layer + 1)
        scores = self.ops.scores(g.op("Reshape", q, [0, kv_heads, -1, size]), keys, self.cached)
        weights = self._cast(g.op("Softmax", g.op("Add", scores, self.mask), axis=-1), self.cached)
        mixed = self._cast(g.op("MatMul", weights, values), np.float32)
        mixed = g.op("Transpose", g.op("Reshape", mixed, [0, heads, -1, size]), perm=[0, 2, 1, 3])
        return g.op("Reshape", mixed, [0, -1, heads * size])

    def _cache(self, new: str, index: int) -> str:
        g, shape = self.g, ("batch", self.spec.kv_heads, "capacity", self.spec.head_size)
        past, new = g.input(f"past_{index}", self.cached, *shape), self._cast(new, self.cached)
        present = g.op("ScatterND", past, self.slots, new, name=f"present_{index}")
        g.output(present, present, self.cached, *shape)
        return present

    def _cast(self, x: str, dtype: type) -> str:
        """Between fp32 and the cache's type."""
        return x if self.cached == np.float32 else self.g.cast(x, dtype)

    def _mlp(self, x: str, block: Block) -> str:
        g, gated = self.g, len(block.mlp_in) == 2
        (weight, bias), (out_weight, out_bias) = _weights(block.mlp_in), _weights([block.mlp_out])
        scale: Any = 1.0
        rows: Any = 1.0
        if gated and self.activations:  # the up projection can scale what the last one receives
            scale = balance(self.activations.peak(block.mlp_out), out_weight)
            rows = np.concatenate([np.ones_like(scale), scale])
            weight, out_weight = weight / rows[:, None], out_weight * scale
            bias = None if bias is None else bias / rows
        hidden = self._project(x, block.mlp_norm, block.mlp_in, weight, bias, rows=rows)
        if gated:
            gate, up = g.ops(2, "Split", hidden, axis=-1, num_outputs=2)
            hidden = g.op("Mul", self.ops.silu(gate), up)
        else:
            hidden = self.ops.gelu(hidden)
        out = self.linear(hidden, out_weight, out_bias)
        return self._adapt(hidden, out, [block.mlp_out], scale)

    def _head(self, x: str) -> str:
        """Hidden states and output embeddings each share a large mean, on which bits are lost."""
        head = self.model.head
        weight, bias = _weights([head])
        weight -= weight.mean(0)  # shifts every logit alike, so the softmax is unchanged
        if not self.activations:
            return self._project(x, self.model.final_norm, [head], weight, bias)
        mean = self.activations.mean(head)
        bias = weight @ mean + (0 if bias is None else bias)
        return self._project(x, self.model.final_norm, [head], weight, bias, mean)

    def _project(
        self,
        x: str,
        norm: Any,
        modules: list[Any],
        weight: np.ndarray,
        bias: np.ndarray | None,
        centre: np.ndarray | float = 0.0,
        rows: np.ndarray | float = 1.0,
    ) -> str:
        """A norm, less `centre`, then a linear layer. The norm's gain carries the balancing."""
        g, gain = self.g, _array(norm.weight)
        scale = np.ones_like(gain)
        if self.activations:
            scale = balance(self.activations.peak(modules[0], centre), weight)
        if isinstance(norm, torch.nn.LayerNorm):
            shift = (_array(norm.bias) - centre) / scale
            x = g.op("LayerNormalization", x, gain / scale, shift, epsilon=norm.eps)
        else:
            x = self.ops.rms_norm(x, gain / scale, norm.variance_epsilon)
            if np.any(centre):
                x = g.op("Sub", x, centre / scale)
        linear = self.head if norm is self.model.final_norm else self.linear
        return self._adapt(x, linear(x, weight * scale, bias), modules, scale, rows)

    def _adapt(self, x: str, y: str, modules: list[Any], scale: Any = 1.0, rows: Any = 1.0) -> str:
        """Add the adapter's share of `modules`, whose input and output were divided by these."""
        if modules[0] not in self.adapter:
            return y
        g, (ups, downs) = self.g, zip(*(self.adapter[each] for each in modules), strict=True)
        up = _array(torch.block_diag(*map(torch.from_numpy, ups))).T / rows
        low = g.op("Mul", g.linear(x, np.concatenate(downs) * scale, None), self.adapted)
        return g.op("Add", y, g.linear(low, up.T, None))


def _weights(modules: list[Any]) -> tuple[np.ndarray, np.ndarray | None]:
    """Several layers as one: a new weight [outputs, inputs], and the bias if there is one."""
    weights = [
        _array(each.weight) if isinstance(each, torch.nn.Linear) else _array(each.weight).T
        for each in modules  # GPT-2's Conv1D holds the transpose
    ]
    biases = [_array(each.bias) for each in modules if each.bias is not None]
    return np.concatenate(weights), np.concatenate(biases) if biases else None


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().numpy()
