"""A small builder of ONNX graphs, with 8-bit matrix products."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# onnxruntime 1.23.2, the last release for Python 3.10, reads nothing newer than IR 11.
IR_VERSION = 10
OPSET = 20
CONTRIB = "com.microsoft"
# Weights, and activations at run time, share one scale in a block. The longer is a tenth faster.
_BLOCKS = (256, 128)


class Graph:
    """Collects nodes in order. An argument of `op` is a value's name or a constant."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="dialogx")

    def input(self, name: str, dtype: type, *shape: int | str) -> str:
        self.proto.input.append(_value_info(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: type, *shape: int | str) -> None:
        if value != name:
            self.op("Identity", value, name=name)
        self.proto.output.append(_value_info(name, dtype, shape))

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *arguments: Any, name: str | None = None, **attributes: Any) -> str:
        name = name or f"{kind}_{len(self.proto.node)}"
        return self.ops([name], kind, *arguments, **attributes)[0]

    def ops(self, outputs: int | list[str], kind: str, *arguments: Any, **attrs: Any) -> list[str]:
        """A node with several outputs: give their names or their number."""
        label = f"{kind}_{len(self.proto.node)}"
        if isinstance(outputs, int):
            outputs = [f"{label}_{index}" for index in range(outputs)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in arguments]
        self.proto.node.append(helper.make_node(kind, inputs, outputs, name=label, **attrs))
        return outputs

    def linear(
        self, x: str, weight: np.ndarray, bias: np.ndarray | None, int8: bool = False
    ) -> str:
        """`x @ weight.T + bias`, for a weight of shape [outputs, inputs]."""
        if int8:
            arrays, attributes = quantise(weight)
            rest = [] if bias is None else ["", "", bias]
            return self.op("MatMulNBits", x, *arrays, *rest, **attributes)
        product = self.op("MatMul", x, np.ascontiguousarray(weight.T))
        return product if bias is None else self.op("Add", product, bias)

    def save(self, path: Path) -> None:
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)]
        model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=opsets)
        model.graph.CopyFrom(self.proto)
        save(model, path)


def quantise(weight: np.ndarray) -> tuple[list[np.ndarray], dict[str, Any]]:
    """The constant inputs and the attributes of a MatMulNBits node.

    Activations are quantised row by row, so no row's result depends on its neighbours.
    """
    outputs, inputs = weight.shape
    block = min(_BLOCKS, key=lambda length: -inputs % length)  # the one that pads least
    blocks = np.pad(weight, ((0, 0), (0, -inputs % block))).reshape(outputs, -1, block)
    levels, scales = round_to_int8(blocks)
    unsigned = levels.view(np.uint8) ^ np.uint8(128)  # the operator's zero point is 128
    attributes = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": 4}
    return [unsigned, scales[..., 0]], {"domain": CONTRIB, **attributes}


def round_to_int8(values: np.ndarray, top: int = 127) -> tuple[np.ndarray, np.ndarray]:
    """Levels and scales along the last axis, such that `levels * scales` is near `values`."""
    scales = np.maximum(np.abs(values).max(-1, keepdims=True), 1e-12) / top
    return np.rint(values / scales).astype(np.int8), scales.astype(np.float32)


def save(model: Any, path: Path) -> None:
    """Weights go beside the graph under a relative name: no 2 GB limit, and the folder can move."""
    data = path.with_name(path.name + ".data")
    data.touch()  # with the user's umask: onnx would make it unreadable to a service account
    onnx.save(model, path, save_as_external_data=True, location=data.name)


def _value_info(name: str, dtype: type, shape: tuple[int | str, ...]) -> Any:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )
