"""A traced BERT graph, made ready for its target."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from dialogx.export.graph import Graph
from dialogx.export.products import Product, in_half, in_one_scale, look_up
from dialogx.export.target import Target

_LARGE_TABLE = 2048  # rows; smaller ones are not worth rounding


def optimised(traced: Path, target: Target, feeds: Iterable[dict[str, np.ndarray]]) -> Any:
    """For a GPU it keeps to standard operators. `feeds` are sample inputs, to calibrate 8 bits."""
    model = onnx.load(traced) if target.gpu else _fused(traced)
    if target.quantised:
        _balance_products(model, feeds)
        _round_weights(model.graph, in_one_scale, "int8")
    elif target.precision == "fp16":
        _round_weights(model.graph, in_half, "fp16")
    return model


def _fused(traced: Path) -> Any:
    options = FusionOptions("bert")
    options.use_multi_head_attention = True  # keeps the projections outside, to be quantised
    options.enable_skip_layer_norm = False  # slower than its parts
    options.enable_embed_layer_norm = False  # would keep the table in fp32
    model = optimize_model(str(traced), "bert", optimization_options=options, opt_level=0)
    model.topological_sort(is_deterministic=True)
    return model.model


def _balance_products(model: Any, feeds: Iterable[dict[str, np.ndarray]]) -> None:
    """Move half of each outlier in a product's input into its weights, to suit one scale."""
    graph, probe = model.graph, copy.deepcopy(model)
    products = _products(graph)
    inputs = list(dict.fromkeys(node.input[0] for node, _ in products))
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, inputs))
    session = ort.InferenceSession(probe.SerializeToString(), providers=["CPUExecutionProvider"])
    seen = [[np.abs(x).max((0, 1)) for x in session.run(inputs, feed)] for feed in feeds]
    scales = {}
    for name, peaks in zip(inputs, zip(*seen, strict=True), strict=True):
        peak = np.max(peaks, 0)
        scales[name] = np.sqrt(np.maximum(peak, np.median(peak)) + 1e-6).astype(np.float32)
        graph.initializer.append(numpy_helper.from_array(1 / scales[name], f"{name}_balance"))
    for node, weight in products:
        scaled = numpy_helper.to_array(weight) * scales[node.input[0]][:, None]
        weight.CopyFrom(numpy_helper.from_array(scaled, weight.name))
        node.input[0] += "_balanced"
    nodes = []
    for node in graph.node:
        nodes.append(copy.deepcopy(node))
        for name in scales.keys() & node.output:
            nodes.append(helper.make_node("Mul", [name, f"{name}_balance"], [f"{name}_balanced"]))
    del graph.node[:]
    graph.node.extend(nodes)


def _round_weights(graph: Any, product: Product, precision: str) -> None:
    """Build each product with a weight again, and each look-up in a large table."""
    g, weights = Graph("rounded/"), {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            result = product(
                g, node.input[0], numpy_helper.to_array(weights[node.input[1]]).T, None
            )
        elif node.op_type == "Gather" and _is_large(weights.get(node.input[0])):
            table = numpy_helper.to_array(weights[node.input[0]])
            result = look_up(g, table, node.input[1], precision)
        else:
            g.proto.node.append(node)
            continue
        g.op("Identity", result, name=node.output[0])
    used = {name for node in g.proto.node for name in node.input}
    g.proto.initializer.extend(tensor for tensor in graph.initializer if tensor.name in used)
    for field in "node", "initializer":
        graph.ClearField(field)
        getattr(graph, field).extend(getattr(g.proto, field))


def _is_large(table: Any) -> bool:
    return table is not None and len(table.dims) == 2 and table.dims[0] >= _LARGE_TABLE


def _products(graph: Any) -> list[tuple[Any, Any]]:
    """Each product with a weight, and that weight."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    products = (node for node in graph.node if node.op_type == "MatMul")
    return [(node, weights[node.input[1]]) for node in products if node.input[1] in weights]
