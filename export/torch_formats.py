"""Writers of TorchScript and `.pt2` files, and the capture that ONNX starts from."""

import io
import zipfile
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim, ExportedProgram

from .examples import example_inputs
from .flat import FlatPipeline
from .signature import ANY_CLASSES, METADATA_KEY, Signature


def capture(flat: FlatPipeline, signature: Signature) -> ExportedProgram:
    """The pipeline's tensor definition as a graph with dynamic B, N and C."""
    names: dict[int | str, str] = {"B": "B", "N": "N", "C": "C", ANY_CLASSES: "K"}
    axes = {size: Dim(name, min=signature.min_points if name == "N" else 1) for size, name in names.items()}
    shapes = tuple(
        {position: axes[size] for position, size in enumerate(spec.shape) if size in axes}
        for spec in signature.inputs.values()
    )
    inputs = tuple(torch.from_numpy(array) for array in example_inputs(signature, 7, 37, 11).values())
    return torch.export.export(flat, inputs, dynamic_shapes=(shapes,), strict=False)


def write_pt2(flat: FlatPipeline, signature: Signature, path: Path) -> None:
    program = capture(flat, signature)
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)  # it would publish the exporting machine's paths
    torch.export.save(program, path, extra_files={METADATA_KEY: signature.to_json()})


def _forward_source(signature: Signature) -> str:
    """TorchScript has no `*args`, and checks no shapes by itself, so its `forward` is written out."""
    names = ", ".join(signature.inputs)
    sizes = {
        "B": "points.size(0)",
        "N": "points.size(1)",
        "C": "features.size(-1)",
        str(ANY_CLASSES): "target.size(-1)",
    }
    lines = [f"def forward(self, {names}):"]
    for name, (dtype, shape) in signature.inputs.items():
        wanted = ", ".join(sizes.get(str(size), str(size)) for size in shape)
        lines += [
            f"    if {name}.dim() != {len(shape)} or {name}.size() != [{wanted}] or {name}.dtype != self.{dtype}:",
            f"        raise Exception('{name} must be {dtype} [{', '.join(map(str, shape))}]')",
        ]
    outputs = ", ".join(f"outputs[{position}]" for position in range(len(signature.outputs)))
    return "\n".join([*lines, f"    outputs = self.flat.run([{names}])", f"    return {outputs}\n"])


class _Shell(nn.Module):
    """Holds a FlatPipeline for a `forward` that is defined once it is scripted."""

    def __init__(self, flat: FlatPipeline) -> None:
        super().__init__()
        self.flat = flat
        self.float32, self.float64, self.int64 = torch.float32, torch.float64, torch.int64


def write_torchscript(flat: FlatPipeline, signature: Signature, path: Path) -> None:
    # A class for each export, as TorchScript keeps a `forward` with the class.
    module = torch.jit.script(type("Augment", (_Shell,), {})(flat))
    module.define(_forward_source(signature))
    saved = io.BytesIO()
    torch.jit.save(module, saved, _extra_files={METADATA_KEY: signature.to_json()})
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):  # it would publish the exporting machine's paths
                target.writestr(zipfile.ZipInfo(entry.filename), source.read(entry))
