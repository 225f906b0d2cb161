"""The decoder graph, for every family. `agent/decoder.py` runs it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from dialogx.core.manifest import DECODER, DecoderSpec
from dialogx.export.calibration import Activations, balance
from dialogx.export.families import Block, Transformer
from dialogx.export.graph import CONTRIB, Graph, round_to_int8
from dialogx.models.adapter import Adapter


def decoder_spec(model: Transformer) -> DecoderSpec:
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
    )


def export_decoder(
    model: Transformer,
    folder: Path,
    activations: Activations | None,
    adapter: Adapter | None = None,
) -> None:
    """Write the graph in fp32 or, given the activations of sample text, in 8 bits."""
    _Builder(model, activations, adapter or {}).build().save(folder / f"{DECODER}.onnx")


class _Builder:
    def __init__(
        self, model: Transformer, activations: Activations | None, adapter: Adapter
    ) -> None:
        self.model, self.spec, self.activations = model, decoder_spec(model), activations
        self.int8 = activations is not None
        g = self.g = Graph()
        self.tokens = g.input("tokens", np.int64, "batch", "tokens")
        self.prefix = g.input("prefix", np.float32, "batch", "z", self.spec.size)  # Z, or nothing
        self.positions = g.input("positions", np.int64, "batch", "rows")
        mask = g.input("mask", np.float32, "batch", 1, "rows", "capacity")  # added to the scores
        self.slots = g.input("slots", np.int64, "batch", model.kv_heads, "rows", 3)  # in the cache
        self.keep = g.input("keep", np.int64, "kept")  # the rows to predict from
        self.k = g.input("k", np.int64, 1)
        self.adapter = adapter
        self.adapted = g.input("adapted", np.float32, "batch", 1, 1) if adapter else ""  # 1 or 0
        # Query heads that share a key head are stacked as rows, so keys are never repeated.
        self.mask = g.op("Tile", mask, [1, 1, model.heads // model.kv_heads, 1])
        self.angles = []
        if model.rotary:
            tables = model.rotary(torch.zeros(1), torch.arange(model.window)[None])
            self.angles = [g.constant(_array(t)[0, :, : model.head_size // 2]) for t in tables]

    def build(self) -> Graph:
        g, model = self.g, self.model
        x = g.op("Concat", self.prefix, self._embed(), axis=1)  # [batch, rows, size]
        if model.positions:
            x = g.op("Add", x, g.op("Gather", _array(model.positions.weight), self.positions))
        for layer, block in enumerate(model.blocks):
            mixed = self._attention(x, block, layer)
            if block is model.blocks[-1]:  # from here on, rows that predict nothing are not needed
                x, mixed = (g.op("Gather", each, self.keep, axis=1) for each in (x, mixed))
            out = g.linear(mixed, *_weights([block.attention_out]), self.int8)
            x = g.op("Add", x, self._adapt(mixed, out, [block.attention_out]))
            x = g.op("Add", x, self._mlp(x, block))
        scores = g.op("LogSoftmax", self._head(x), axis=-1)
        top_scores, top_ids = g.ops(2, "TopK", scores, self.k)
        g.output("top_scores", top_scores, np.float32, "batch", "kept", "top")
        g.output("top_ids", top_ids, np.int64, "batch", "kept", "top")
        g.output("scores", scores, np.float32, "batch", "kept", self.spec.vocabulary)
        return g

    def _embed(self) -> str:
        g, table = self.g, _array(self.model.embedding.weight)
        if not self.int8:
            return g.op("Gather", table, self.tokens)
        levels, scales = (g.op("Gather", each, self.tokens) for each in round_to_int8(table))
        return g.op("Mul", g.op("Cast", levels, to=1), scales)  # 1 is float32

    def _attention(self, x: str, block: Block, layer: int) -> str:
        g, heads, kv_heads, size = self.g, self.spec.heads, self.spec.kv_heads, self.spec.head_size
        qkv = self._project(x, block.attention_norm, block.qkv, *_weights(block.qkv))
        qkv = g.op("Reshape", qkv, [0, -1, heads + 2 * kv_heads, size])
        qkv = g.op("Transpose", qkv, perm=[0, 2, 1, 3])
        q, k, v = g.ops(3, "Split", qkv, [heads, kv_heads, kv_heads], axis=1)
        if self.angles:
            q, k = (
                g.op("RotaryEmbedding", each, self.positions, *self.angles, domain=CONTRIB)
                for each in (q, k)
            )
        keys, values = self._cache(k, 2 * layer), self._cache(v, 2 * layer + 1)
        q = g.op("Reshape", q, [0, kv_heads, -1, size])
        scores = g.op("FusedMatMul", q, keys, transB=1, alpha=size**-0.5, domain=CONTRIB)
        mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, self.mask), axis=-1), values)
        mixed = g.op("Transpose", g.op("Reshape", mixed, [0, heads, -1, size]), perm=[0, 2, 1, 3])
        return g.op("Reshape", mixed, [0, -1, heads * size])

    def _cache(self, new: str, index: int) -> str:
        g, shape = self.g, ("batch", self.spec.kv_heads, "capacity", self.spec.head_size)
        past = g.input(f"past_{index}", np.float32, *shape)
        present = g.op("ScatterND", past, self.slots, new, name=f"present_{index}")
        g.output(present, present, np.float32, *shape)
        return present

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
            hidden = g.op("Mul", g.op("QuickGelu", gate, alpha=1.0, domain=CONTRIB), up)  # SiLU
        else:
            hidden = g.op("FastGelu", hidden, domain=CONTRIB)
        out = g.linear(hidden, out_weight, out_bias, self.int8)
        return self._adapt(hidden, out, [block.mlp_out], scale)

    def _head(self, x: str) -> str:
        """Hidden states and output embeddings each share a large mean, on which bits are lost."""
        head = self.model.head
        weight, bias = _weights([head])
        if not self.activations:
            return self._project(x, self.model.final_norm, [head], weight, bias)
        weight -= weight.mean(0)  # shifts every logit alike, so the softmax is unchanged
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
            x = g.op("SimplifiedLayerNormalization", x, gain / scale, epsilon=norm.variance_epsilon)
            if np.any(centre):
                x = g.op("Sub", x, centre / scale)
        return self._adapt(x, g.linear(x, weight * scale, bias, self.int8), modules, scale, rows)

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
