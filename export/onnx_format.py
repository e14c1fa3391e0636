"""The writer of ONNX files."""

import re
from pathlib import Path

import onnx_ir as ir
import onnx_ir.passes.common as passes
import torch

from ..engine.primitives.dispatch import for_onnx
from .flat import FlatPipeline
from .onnx_translations import TRANSLATIONS
from .signature import METADATA_KEY, Signature
from .torch_formats import capture

OPSET = 18


def _constant(name: str, values: list[int]) -> ir.Node:
    return ir.node("Constant", [], {"value_ints": values}, name=name, outputs=[ir.Value(name=name)])


def _reshape_before_use(value: ir.Value, shape: ir.Value, name: str) -> ir.Node:
    """A Reshape node, which costs no copy, through which all uses of `value` now go."""
    uses = list(value.uses())
    node = ir.node(
        "Reshape", [value, shape], name=name, outputs=[ir.Value(name=name, type=value.type, shape=value.shape)]
    )
    for user, position in uses:
        user.replace_input_with(position, node.outputs[0])
    return node


def _pin_transposes(graph: ir.Graph) -> None:
    """Stops onnxruntime from moving work back to the [B, N, 3] layout, where it is up to thirty times slower."""
    same = _constant("same_shape", [0, 0, 0])
    for node in list(graph):
        source = node.inputs[0] if node.op_type == "Transpose" else None
        shape = None if source is None else source.shape
        if shape is not None and len(shape) == 3 and shape[2] == 3 and not node.outputs[0].is_graph_output():
            graph.insert_after(node, _reshape_before_use(node.outputs[0], same.outputs[0], f"{node.name}_pinned"))
    if same.outputs[0].uses():
        graph.insert_before(graph[0], same)


def _guard_shapes(graph: ir.Graph, signature: Signature) -> None:
    """Makes an input that does not fit `points` an error that names it. ONNX would broadcast some."""
    points, *others = graph.inputs
    for value in others:
        # One guard for B, and one for B and N: together they also catch axes that are swapped.
        for shared in (1, 2) if "N" in signature.inputs[str(value.name)].shape else (1,):
            name = f"{value.name}_must_match_points_on_axis_{shared - 1}"
            leading = ir.node("Shape", [points], {"end": shared}, outputs=[ir.Value(name=f"{name}_leading")])
            rest = ir.node("Shape", [value], {"start": shared}, outputs=[ir.Value(name=f"{name}_rest")])
            sizes = [leading.outputs[0], rest.outputs[0]]
            wanted = ir.node("Concat", sizes, {"axis": 0}, outputs=[ir.Value(name=f"{name}_wanted")])
            guard = _reshape_before_use(value, wanted.outputs[0], name)
            rest.replace_input_with(0, value)
            graph.insert_before(graph[0], [leading, rest, wanted, guard])


def _name_axes(graph: ir.Graph, signature: Signature) -> None:
    """Calls the dynamic axes B, N and C, as the manual does, in place of the exporter's s26 and s0."""
    names = {
        str(axis): size
        for value, spec in zip(graph.inputs, signature.inputs.values(), strict=True)
        for axis, size in zip(value.shape or (), spec.shape, strict=True)
        if isinstance(size, str)
    }

    def named(axis: int | ir.SymbolicDim) -> int | str | None:
        if isinstance(axis, int):
            return axis
        return axis.value and re.sub(r"\w+", lambda word: names.get(word[0], word[0]), axis.value)

    for part in (graph, *graph.subgraphs()):
        for value in (*part.inputs, *(output for node in part for output in node.outputs)):
            if value.shape is not None:
                value.shape = ir.Shape(map(named, value.shape))


def write_onnx(flat: FlatPipeline, signature: Signature, path: Path) -> None:
    token = for_onnx.set(True)
    try:
        program = capture(flat, signature)
    finally:
        for_onnx.reset(token)
    exported = torch.onnx.export(
        program,
        input_names=list(signature.inputs),
        output_names=list(signature.outputs),
        opset_version=OPSET,
        custom_translation_table=TRANSLATIONS,
        dynamo=True,
        verbose=False,
    )
    assert exported is not None
    model = exported.model
    _pin_transposes(model.graph)
    _guard_shapes(model.graph, signature)
    _name_axes(model.graph, signature)
    passes.ClearMetadataAndDocStringPass()(model)  # stack traces would publish the exporting machine's paths
    model.metadata_props[METADATA_KEY] = signature.to_json()
    ir.save(model, path)
