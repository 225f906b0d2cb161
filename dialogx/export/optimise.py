"""A traced BERT graph, fused by ONNX Runtime's optimiser and quantised."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from dialogx.export.graph import CONTRIB, quantise, round_to_int8, save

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


def save_optimised(
    traced: Path, path: Path, quantiser: Quantiser | None, fuse_norms: bool = True
) -> None:
    options = FusionOptions("bert")
    options.use_multi_head_attention = True  # keeps the projections outside, to be quantised
    options.enable_skip_layer_norm = fuse_norms
    model = optimize_model(str(traced), "bert", optimization_options=options, opt_level=0)
    model.topological_sort(is_deterministic=True)
    if quantiser:
        _quantise_products(model.model.graph, quantiser)
    save(model.model, path)


def _quantise_products(graph: Any, quantiser: Quantiser) -> None:
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            weight = weights[node.input[1]]
            kind, arrays, attributes = quantiser(numpy_helper.to_array(weight).T)
            names = [f"{weight.name}_levels", f"{weight.name}_scales"]
            graph.initializer.remove(weight)
            graph.initializer.extend(map(numpy_helper.from_array, arrays, names))
            inputs = [node.input[0], *names]
            node.CopyFrom(helper.make_node(kind, inputs, node.output, **attributes))
