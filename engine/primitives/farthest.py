"""Exact farthest-point sampling on the integer grid."""

import torch
from torch import Tensor

from ..kernels import farthest as kernels
from .dispatch import is_exporting, primitive
from .grid import snap, square_distance
from .orders import cycled


def _advance(
    x: Tensor, y: Tensor, z: Tensor, nearest: Tensor | None, latest: Tensor, taken: Tensor
) -> tuple[Tensor, Tensor]:
    """Gives point `latest` the distance `taken`. Returns each point's distance, and the first farthest point."""
    square = square_distance(x, y, z, latest)
    if nearest is not None:
        square = torch.minimum(nearest, square)
    square = square.scatter(1, latest, taken)
    return square, square.argmax(1, keepdim=True)


@torch.jit.unused
def _as_loop(x: Tensor, y: Tensor, z: Tensor, start: Tensor, taken: Tensor, count: int) -> Tensor:
    """The same steps as one loop node, where an exporter would unroll a Python loop."""
    first = torch.zeros_like(start)

    def unfinished(step: Tensor, *_: Tensor) -> Tensor:
        return step < count

    def body(step: Tensor, nearest: Tensor, latest: Tensor, chosen: Tensor) -> tuple[Tensor, ...]:
        nearest, latest = _advance(x, y, z, nearest, latest, taken)
        return step + 1, nearest, latest, chosen.scatter(1, first + step, latest)

    far = torch.full(x.shape, torch.iinfo(torch.int32).max, dtype=torch.int32, device=x.device)
    state = (start.new_ones(()), far, start.clone(), start.repeat(1, count))
    chosen: Tensor = torch.while_loop(unfinished, body, state)[3]
    return chosen


def _in_order(points: Tensor, start: Tensor, count: int) -> Tensor:
    x, y, z = snap(points).unbind(1)
    taken = torch.full_like(start, -1, dtype=torch.int32)  # below an unused duplicate's 0, so no index repeats
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a block with this exact test)
        if count > 8 and is_exporting():
            return _as_loop(x.contiguous(), y.contiguous(), z.contiguous(), start, taken, count)
    chosen = [start]
    nearest: Tensor | None = None
    for _ in range(count - 1):
        nearest, latest = _advance(x, y, z, nearest, chosen[-1], taken)
        chosen.append(latest)
    return torch.cat(chosen, 1)


def _outline(points: Tensor, start: Tensor, count: int) -> Tensor:
    return points.new_empty((points.size(0), count), dtype=torch.int64)


@primitive(kernels.farthest_points, differentiable=False, outline=_outline)
def farthest_points(points: Tensor, start: Tensor, count: int) -> Tensor:
    """int64 [B, count]: from point `start`, [B, 1], each next point is the farthest from all before it.

    Ties go to the lowest index. Once every point is taken, the order begins again.
    """
    return cycled(_in_order(points, start, count), points.size(1), count)
