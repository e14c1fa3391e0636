"""The wrapper that all three formats export: a pipeline over flat tensors."""

import torch
from torch import Tensor, nn

from ..engine.cloud import Cloud
from ..engine.operator import Operator
from .signature import Signature


class FlatPipeline(nn.Module):
    """Takes `points`, `seed` and the fields in a signature's order; gives a tensor, or a tuple if there are fields."""

    def __init__(self, pipeline: Operator, signature: Signature) -> None:
        super().__init__()
        self.pipeline = pipeline
        self.input_names = list(signature.inputs)
        self.output_names = list(signature.outputs)

    @torch.jit.export
    def run(self, tensors: list[Tensor]) -> list[Tensor]:
        given = {name: tensors[position] for position, name in enumerate(self.input_names)}
        points = given["points"]
        index: Tensor | None = None
        if "index_out" in self.output_names:
            index = torch.arange(points.size(1), device=points.device).repeat(points.size(0), 1)
        cloud = Cloud(
            points, given.get("normals"), given.get("features"), given.get("labels"), given.get("target"), index
        )
        outputs: list[Tensor] = []
        cloud, extras = self.pipeline.forward_with_extras(cloud, given["seed"])
        for field in cloud:
            if field is not None:
                outputs.append(field.contiguous())
        return outputs + extras

    @torch.jit.unused
    def forward(self, *tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
        outputs = self.run(list(tensors))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)
