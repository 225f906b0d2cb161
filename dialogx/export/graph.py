"""A small builder of ONNX graphs."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# onnxruntime 1.23.2, the last release for Python 3.10, reads nothing newer than IR 11.
IR_VERSION = 10
OPSET = 20
CONTRIB = "com.microsoft"


class Graph:
    """Collects nodes in order. An argument of `op` is a value's name or a constant."""

    def __init__(self, prefix: str = "") -> None:
        """`prefix` starts each name that it makes up."""
        self.proto, self._prefix = onnx.GraphProto(name="dialogx"), prefix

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
        name = f"{self._prefix}constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *arguments: Any, name: str | None = None, **attributes: Any) -> str:
        name = name or f"{self._prefix}{kind}_{len(self.proto.node)}"
        return self.ops([name], kind, *arguments, **attributes)[0]

    def ops(self, outputs: int | list[str], kind: str, *arguments: Any, **attrs: Any) -> list[str]:
        """A node with several outputs: give their names or their number."""
        label = f"{self._prefix}{kind}_{len(self.proto.node)}"
        if isinstance(outputs, int):
            outputs = [f"{label}_{index}" for index in range(outputs)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in arguments]
        self.proto.node.append(helper.make_node(kind, inputs, outputs, name=label, **attrs))
        return outputs

    def cast(self, x: str, dtype: type) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def linear(self, x: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
        """`x @ weight.T + bias`, for a weight of shape [outputs, inputs]."""
        product = self.op("MatMul", x, np.ascontiguousarray(weight.T))
        return product if bias is None else self.op("Add", product, bias)

    def save(self, path: Path) -> None:
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)]
        model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=opsets)
        model.graph.CopyFrom(self.proto)
        save(model, path)


def save(model: Any, path: Path) -> None:
    """Weights go beside the graph under a relative name: no 2 GB limit, and the folder can move."""
    data = path.with_name(path.name + ".data")
    data.touch()  # with the user's umask: onnx would make it unreadable to a service account
    onnx.save(model, path, save_as_external_data=True, location=data.name)


def _value_info(name: str, dtype: type, shape: tuple[int | str, ...]) -> Any:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )
