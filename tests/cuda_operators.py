"""Which ONNX operators onnxruntime's CUDA provider has at opset 18, from its docs/OperatorKernels.md.

Only those that a graph of ours might hold are listed, with the types of their data input.
"""

import onnx
from onnx import TensorProto

FLOATS = {TensorProto.FLOAT, TensorProto.DOUBLE}
NUMBERS = FLOATS | {TensorProto.INT32, TensorProto.INT64}
ANY = NUMBERS | {TensorProto.BOOL}

_GROUPS = [
    (FLOATS, "ArgMax ArgMin BatchNormalization Cos Exp Floor Gemm LeakyRelu Log MatMul Reciprocal ReduceMean Relu"),
    (FLOATS, "Round Sigmoid Sin Softmax Sqrt Tanh"),
    (FLOATS | {TensorProto.INT64}, "Clip GatherND"),
    (NUMBERS, "Abs Add CumSum Div Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg Pow Range"),
    (NUMBERS, "ReduceMax ReduceMin ReduceSum Sign Sub Tile TopK Where"),
    (ANY, "Cast Concat ConstantOfShape Equal Expand Flatten Gather GatherElements Identity Reshape ScatterElements"),
    (ANY, "Shape Slice Split Squeeze Transpose Unsqueeze"),
    ({TensorProto.BOOL}, "And Not Or"),
]
ON_CUDA = {name: types for types, names in _GROUPS for name in names.split()}


def off_cuda(path):
    """The (operator, type) pairs in a file, loop bodies included, that would fall back to the CPU."""
    return set(_off_cuda(onnx.shape_inference.infer_shapes(onnx.load(path)).graph, {}))


def _off_cuda(graph, outer):
    types = outer | {value.name: value.type.tensor_type.elem_type for value in [*graph.input, *graph.value_info]}
    types |= {value.name: value.type.tensor_type.elem_type for value in graph.output}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Loop":
            yield from _off_cuda(onnx.helper.get_node_attr_value(node, "body"), types)
        elif node.op_type != "Constant":
            kind = types.get(node.input[node.op_type == "Where"], TensorProto.UNDEFINED)
            if kind not in ON_CUDA.get(node.op_type, ()):
                yield node.op_type, TensorProto.DataType.Name(kind)
