"""Marking some of a cloud's points, and acting on the marked ones. Marks are bool [B, N]."""

import torch
from torch import Tensor

from ..kernels import masks as kernels
from .dispatch import primitive
from .grid import snap, snap_with_scale, square_distance
from .rows import among_lowest, marked_first, take


@primitive(kernels.mark_lowest, differentiable=False)
def mark_lowest(scores: Tensor, count: Tensor) -> Tensor:
    """Marks the points with the lowest int32 `scores`: `count`, [B], of them, rounded. Ties go to the lowest index."""
    return among_lowest(scores, count.detach().double().round().unsqueeze(1), scores.size(1))


@primitive(kernels.mark_ball, differentiable=False)
def mark_ball(points: Tensor, centre: Tensor, radius: Tensor) -> Tensor:
    """Marks the points within `radius`, [B], of the point `centre`, [B, 1], as measured on the integer grid."""
    cells, scale = snap_with_scale(points)
    x, y, z = cells.unbind(1)
    reach = scale[:, 0].double() * radius.detach().double().unsqueeze(1)
    return square_distance(x, y, z, centre).double() <= reach * reach


@primitive(kernels.tally)
def tally(marks: Tensor) -> Tensor:
    """int64 [B, N]: how many points are marked, up to and including each."""
    return marks.long().cumsum(1)


@primitive(kernels.marked_share)
def marked_share(marks: Tensor) -> Tensor:
    """float64 [B]: the share of the points that are marked."""
    return marks.double().sum(1) / marks.size(1)


@primitive(kernels.marked_rows)
def marked_rows(marks: Tensor, places: Tensor) -> Tensor:
    """int64 [B, K]: the rows at `places`, [B, K], in the list of marked points, which begins again if it runs out.

    Where nothing is marked, they are 0.
    """
    listed, count = marked_first(marks)
    return listed.gather(1, places.long() % count.clamp(min=1))


@primitive(kernels.carve, differentiable=False)
def carve(points: Tensor, places: Tensor, holes: Tensor) -> Tensor:
    """Marks K holes in turn, each the nearest unmarked points to the unmarked one at its place in `places`, [B, K].

    Hole k takes as many points as `holes`, int64 [B, M], has entries equal to k.
    """
    x, y, z = snap(points).unbind(1)
    gone = x < x
    for hole in range(places.size(1)):
        left = (~gone).int()
        ranks = left.cumsum(1, dtype=torch.int32)
        place = places[:, hole : hole + 1] % ranks[:, -1].unsqueeze(1).clamp(min=1)
        centre = (ranks > place).float().argmax(1, keepdim=True)
        count = (holes <= hole).double().sum(1, keepdim=True)
        gone = among_lowest((square_distance(x, y, z, centre) + 1) * left, count, holes.size(1))
    return gone


@primitive(kernels.splice)
def splice(field: Tensor, donor: Tensor, index: Tensor, marks: Tensor) -> Tensor:
    """A per-point `field` in which each marked point has the value of row `index`, [B, N], of `donor`."""
    rows = torch.arange(field.size(1), device=field.device)
    return take(torch.cat([field, donor], 1), rows + marks * (index + (field.size(1) - rows)))
