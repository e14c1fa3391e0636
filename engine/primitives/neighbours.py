"""Neighbour searches on the integer grid that holds both the points and the queries."""

import torch
from torch import Tensor

from .. import constants
from ..kernels import neighbours as kernels
from .dispatch import primitive
from .grid import snap_with_scale
from .orders import cycled, lowest


def _square_distances(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """int32 [B, M, N] in cells, and how many cells make a unit of length, [B, 1, 1]."""
    cells, scale = snap_with_scale(torch.cat([points, queries.to(points.dtype)], 1))
    size = points.size(1)
    sources = cells.index_select(2, torch.arange(size, device=points.device)).unsqueeze(2).unbind(1)
    centres = cells.index_select(2, torch.arange(queries.size(1), device=points.device) + size).unsqueeze(3).unbind(1)
    dx, dy, dz = sources[0] - centres[0], sources[1] - centres[1], sources[2] - centres[2]
    return dx * dx + dy * dy + dz * dz, scale


@primitive(kernels.neighbours, differentiable=False)
def neighbours(points: Tensor, queries: Tensor, count: int) -> Tensor:
    """int64 [B, M, count]: the rows of `points` nearest to each of `queries`, [B, M, 3], nearest first.

    Ties go to the lowest index. If the points run out, the order begins again.
    """
    size = points.size(1)
    keys = _square_distances(points, queries)[0].long() * constants.WORD + torch.arange(size, device=points.device)
    return cycled(lowest(keys, count, constants.WORD * constants.WORD)[1], size, count)


@primitive(kernels.within, differentiable=False)
def within(points: Tensor, queries: Tensor, count: int, radius: float) -> Tensor:
    """int64 [B, M, count]: the first rows of `points` within `radius` of each query, as PointNet++ groups them.

    Repeats of the first fill a group that is short, and row 0 one that is empty.
    """
    squares, scale = _square_distances(points, queries)
    reach = scale.double() * radius
    keys = (squares.double() > reach * reach).long() * constants.WORD + torch.arange(
        points.size(1), device=points.device
    )
    found = lowest(keys, count, constants.WORD)[0]
    return torch.where(found < constants.WORD, found, found[:, :, :1] % constants.WORD)
