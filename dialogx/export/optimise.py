"""A traced BERT graph, fused by ONNX Runtime's optimiser and quantised."""

import copy
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from dialogx.export.graph import CONTRIB, quantise, round_to_int8

# From a weight [outputs, inputs]: the operator, its constant inputs and its attributes.
Quantiser = Callable[[np.ndarray], tuple[str, list[np.ndarray], dict[str, Any]]]


def in_blocks(weight: np.ndarray) -> tuple[str, list[np.ndarray], dict[str, Any]]:
    return "MatMulNBits", *quantise(weight)


def in_one_scale(weight: np.ndarray) -> tuple[str, list[np.ndarray], dict[str, Any]]:
    """Twice as fast, but all rows of a call share a scale: give it one conversation at a time.

    Weights keep to 7 bits, since processors without VNNI would overflow on 8.
    """
    levels, scales = round_to_int8(weight, 63)
    constants = [np.ascontiguousarray(levels.T), scales[:, 0]]
    return "DynamicQuantizeMatMul", constants, {"domain": CONTRIB}


def fused(traced: Path, fuse_norms: bool = True) -> Any:
    options = FusionOptions("bert")
    options.use_multi_head_attention = True  # keeps the projections outside, to be quantised
    options.enable_skip_layer_norm = fuse_norms
    model = optimize_model(str(traced), "bert", optimization_options=options, opt_level=0)
    model.topological_sort(is_deterministic=True)
    return model.model


def balance_products(model: Any, feeds: Iterable[dict[str, np.ndarray]]) -> None:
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


def quantise_products(graph: Any, quantiser: Quantiser) -> None:
    for node, weight in _products(graph):
        kind, arrays, attributes = quantiser(numpy_helper.to_array(weight).T)
        names = [f"{weight.name}_levels", f"{weight.name}_scales"]
        graph.initializer.remove(weight)
        graph.initializer.extend(map(numpy_helper.from_array, arrays, names))
        node.CopyFrom(helper.make_node(kind, [node.input[0], *names], node.output, **attributes))


def _products(graph: Any) -> list[tuple[Any, Any]]:
    """Each product with a weight, and that weight."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    products = (node for node in graph.node if node.op_type == "MatMul")
    return [(node, weights[node.input[1]]) for node in products if node.input[1] in weights]
