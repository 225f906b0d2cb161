"""A product with a weight, in each precision."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dialogx.export.graph import CONTRIB, Graph

# `x @ weight.T + bias`, from the graph, x, a weight [outputs, inputs] and a bias or None.
Product = Callable[[Graph, str, np.ndarray, np.ndarray | None], str]

# Weights, and activations at run time, share one scale in a block. The longer is a tenth faster.
_BLOCKS = {8: (256, 128), 4: (32,)}
_SPREAD = 32  # inputs over which an outlier is spread


def in_blocks(g: Graph, x: str, weight: np.ndarray, bias: np.ndarray | None, bits: int = 8) -> str:
    """The fastest on one row. Each row is quantised by itself."""
    outputs, inputs = weight.shape
    block = min(_BLOCKS[bits], key=lambda length: -inputs % length)  # the one that pads least
    blocks = np.pad(weight, ((0, 0), (0, -inputs % block))).reshape(outputs, -1, block)
    levels, scales = round_to_int8(blocks) if bits == 8 else _round_to_int4(blocks)
    unsigned: np.ndarray = levels.view(np.uint8) + np.uint8(
        2 ** (bits - 1)
    )  # the operator's zero point
    if bits == 4:
        unsigned = unsigned[..., ::2] | unsigned[..., 1::2] << 4
    rest = [] if bias is None else ["", "", bias]
    how = {"K": inputs, "N": outputs, "bits": bits, "block_size": block, "accuracy_level": 4}
    return g.op("MatMulNBits", x, unsigned, scales[..., 0], *rest, domain=CONTRIB, **how)


def in_rows(g: Graph, x: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
    """One scale for each row. Faster than blocks from about 5 rows on, and so on a prompt."""
    levels, scales = round_in_pairs(weight)
    peaks, zero = g.op("ReduceMax", g.op("Abs", x), [-1]), np.uint8(128)
    x = g.op("QuantizeLinear", g.op("Div", x, peaks), 1 / 127, zero)
    product = g.op("MatMulIntegerToFloat", x, levels, peaks, scales / 127, zero, domain=CONTRIB)
    return product if bias is None else g.op("Add", product, bias)


def in_spread_rows(g: Graph, x: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
    """For a few large inputs among small ones. A Hadamard matrix, its own inverse, evens them."""
    size, mixing = math.gcd(weight.shape[1], _SPREAD), np.ones((1, 1), np.float32)
    while len(mixing) < size:
        mixing = np.block([[mixing, mixing], [mixing, -mixing]]) / 2**0.5
    x = g.op("Reshape", g.op("MatMul", g.op("Reshape", x, [0, 0, -1, size]), mixing), [0, 0, -1])
    return in_rows(g, x, (weight.reshape(-1, size) @ mixing).reshape(weight.shape), bias)


def in_one_scale(g: Graph, x: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
    """The fastest, but all rows of a call share a scale: give it one text at a time."""
    rest = [] if bias is None else ["", bias]
    return g.op("DynamicQuantizeMatMul", x, *round_in_pairs(weight), *rest, domain=CONTRIB)


def in_half(g: Graph, x: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
    """Only the product is in fp16. What goes in and comes out is fp32."""
    product = g.cast(g.linear(g.cast(x, np.float16), weight.astype(np.float16), None), np.float32)
    return product if bias is None else g.op("Add", product, bias)


def look_up(g: Graph, table: np.ndarray, ids: str, precision: str) -> str:
    """Rows of an embedding table, in fp32. The table is kept in 8 bits at the least."""
    if precision == "fp32":
        return g.op("Gather", table, ids)
    if precision == "fp16":
        return g.cast(g.op("Gather", table.astype(np.float16), ids), np.float32)
    levels, scales = (g.op("Gather", each, ids) for each in round_to_int8(table))
    return g.op("Mul", g.cast(levels, np.float32), scales)


def round_in_pairs(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levels [inputs, outputs] and each output's scale.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits. So no two such levels
    add up to more than 128.
    """
    pairs = np.abs(weight[:, : weight.shape[1] - 1 : 2] + weight[:, 1::2])
    levels, scales = round_to_int8(weight, pairs.max(1, keepdims=True))
    return np.ascontiguousarray(levels.T), scales[:, 0]


def round_to_int8(values: np.ndarray, least: Any = 0) -> tuple[np.ndarray, np.ndarray]:
    """Levels and scales along the last axis, such that `levels * scales` is near `values`."""
    scales = np.maximum(np.abs(values).max(-1, keepdims=True), least + 1e-12) / 127
    return np.rint(values / scales).astype(np.int8), scales.astype(np.float32)


def _round_to_int4(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest value takes -8, so that all 16 levels are used. Then the scale is refitted."""
    largest = np.take_along_axis(values, np.abs(values).argmax(-1)[..., None], -1)
    levels = np.rint(values / np.where(largest, largest / -8, 1)).clip(-8, 7)
    scales = (levels * values).sum(-1, keepdims=True) / (levels**2).sum(-1, keepdims=True).clip(1)
    return levels.astype(np.int8), scales.astype(np.float32)
