"""Exact farthest-point sampling on the integer grid."""

import torch
from torch import Tensor

from ..kernels import farthest as kernels
from .dispatch import primitive
from .draws import wrapped
from .grid import snap, square_distance


def _advance(x: Tensor, y: Tensor, z: Tensor, nearest: Tensor | None, latest: Tensor) -> tuple[Tensor, Tensor]:
    """Takes point `latest`. Returns each point's distance from those taken, and the first farthest one."""
    square = square_distance(x, y, z, latest)
    if nearest is not None:
        square = torch.minimum(nearest, square)
    square = square.scatter(1, latest, -1)  # below an unused duplicate's 0, so no index repeats
    return square, square.double().argmax(1, keepdim=True)  # onnxruntime has no integer ArgMax on CUDA


@torch.jit.unused
def _as_loop(x: Tensor, y: Tensor, z: Tensor, start: Tensor, count: int) -> Tensor:
    """The same steps as one loop node, where an exporter would unroll a Python loop."""
    columns = torch.arange(count, device=x.device)

    def unfinished(step: Tensor, *_: Tensor) -> Tensor:
        return step < count

    def body(step: Tensor, nearest: Tensor, latest: Tensor, chosen: Tensor) -> tuple[Tensor, ...]:
        nearest, latest = _advance(x, y, z, nearest, latest)
        return step + 1, nearest, latest, torch.where(columns == step, latest, chosen)

    far = torch.full(x.shape, torch.iinfo(torch.int32).max, dtype=torch.int32, device=x.device)
    state = (columns.new_ones(()), far, start.clone(), start.repeat(1, count))
    chosen: Tensor = torch.while_loop(unfinished, body, state)[3]
    return chosen


def _in_order(points: Tensor, start: Tensor, count: int) -> Tensor:
    x, y, z = snap(points).unbind(1)
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a block with this exact test)
        if count > 8 and torch.compiler.is_exporting():
            return _as_loop(x.contiguous(), y.contiguous(), z.contiguous(), start, count)
    chosen = [start]
    nearest: Tensor | None = None
    for _ in range(count - 1):
        nearest, latest = _advance(x, y, z, nearest, chosen[-1])
        chosen.append(latest)
    return torch.cat(chosen, 1)


def _outline(points: Tensor, start: Tensor, count: int) -> Tensor:
    return points.new_empty((points.size(0), count), dtype=torch.int64)


@primitive(kernels.farthest_points, differentiable=False, outline=_outline)
def farthest_points(points: Tensor, start: Tensor, count: int) -> Tensor:
    """int64 [B, count]: from point `start`, [B, 1], each next point is the farthest from all before it.

    Ties go to the lowest index. Once every point is taken, the order begins again.
    """
    return _in_order(points, start, count).index_select(1, wrapped(count, points.size(1), points.device))
