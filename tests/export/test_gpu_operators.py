"""The graphs for a GPU, against what each provider's documentation lists."""

import onnx
import pytest

FLOATS = {"float", "float16"}
NUMBERS = FLOATS | {"int32", "int64"}
ANY = NUMBERS | {"bool"}
# Only the operators that the graphs use. CUDA's are from ONNX Runtime's docs/OperatorKernels.md, at
# opset 20, and TensorRT's from docs/operators.md of onnx-tensorrt 10.15.
BOTH = {
    "Cast Concat Expand Gather Identity Reshape Shape Slice Split Squeeze Transpose Unsqueeze": ANY,
    "Add Div Equal Less Mul ScatterND Sub Tile TopK Where": NUMBERS,
    "Erf Gelu GRU LayerNormalization LogSoftmax MatMul Pow ReduceMean": FLOATS,
    "Sigmoid Softmax Sqrt Tanh": FLOATS,
    "ConstantOfShape": {"int64"},
}
SUPPORTED = {name: types for names, types in BOTH.items() for name in names.split()}


@pytest.mark.parametrize("bundle", ["cuda", "tensorrt"])
@pytest.mark.parametrize("part", ["encoder", "relevance", "decoder"])
def test_each_operator_and_type_is_supported(tiny, bundle, part):
    graph = onnx.shape_inference.infer_shapes(onnx.load(tiny / bundle / f"{part}.onnx")).graph
    values = *graph.input, *graph.value_info, *graph.output
    types = {each.name: each.type.tensor_type.elem_type for each in values}
    types |= {each.name: each.data_type for each in graph.initializer}
    nodes = [node for node in graph.node if node.op_type != "Constant"]  # these become weights
    assert {node.domain for node in nodes} == {""}
    used = {
        (n.op_type, onnx.TensorProto.DataType.Name(types[n.input[n.op_type == "Where"]]).lower())
        for n in nodes
    }
    assert [(op, kind) for op, kind in used if kind not in SUPPORTED.get(op, ())] == []
    if part != "relevance":
        assert ("MatMul", "float16") in used
        assert {op for op, kind in used if kind == "float16"} <= {
            "Cast", "Gather", "MatMul", "ScatterND", "Transpose",
        }  # fmt: skip


@pytest.mark.parametrize("bundle", ["cuda", "tensorrt"])
def test_a_decoder_step_needs_nothing_from_the_host(tiny, bundle):
    """Or CUDA could not replay it."""
    graph = onnx.load(tiny / bundle / "decoder.onnx").graph
    constants = {each.name for each in graph.initializer}
    for node in graph.node:
        assert node.op_type not in ("Shape", "Concat")
        if node.op_type in ("Reshape", "Slice", "Tile", "TopK", "Unsqueeze", "Split"):
            assert set(node.input[1:]) <= constants
        if node.op_type == "Split":
            assert len(node.input) == 1  # in equal parts
