"""Measures on an integer grid, for choices that must agree in every runtime.

Sums of floats round differently from one runtime to the next, and a near-tie then falls the other way.
Snapping takes only single, correctly rounded operations, and what follows is exact.
"""

import torch
from torch import Tensor

from .. import constants
from ..kernels import grid as kernels
from .affine import planes_of
from .dispatch import primitive


def snap_with_scale(points: Tensor) -> tuple[Tensor, Tensor]:
    """`snap`, and how many cells make a unit of length, [B, 1, 1]."""
    planes = planes_of(points.detach())
    low = planes.amin(2, keepdim=True)
    side = (planes.amax(2, keepdim=True) - low).amax(1, keepdim=True).clamp(min=constants.SMALLEST_SQUARE)
    scale = (side / constants.GRID).reciprocal()
    return ((planes - low) * scale).round().int(), scale


def snap(points: Tensor) -> Tensor:
    """int32 [B, 3, N]: each point's cell, with GRID cells along the bounding box's longest side."""
    return snap_with_scale(points)[0]


def square_distance(x: Tensor, y: Tensor, z: Tensor, index: Tensor) -> Tensor:
    """The squared distance of cells (x, y, z), each [B, N], from the one at `index`, [B, 1]."""
    dx, dy, dz = x - x.gather(1, index), y - y.gather(1, index), z - z.gather(1, index)
    return dx * dx + dy * dy + dz * dz


def _box_distance(x: Tensor, y: Tensor, z: Tensor, index: Tensor) -> Tensor:
    dx, dy, dz = x - x.gather(1, index), y - y.gather(1, index), z - z.gather(1, index)
    return torch.maximum(torch.maximum(dx.abs(), dy.abs()), dz.abs())


@primitive(kernels.distances, differentiable=False)
def distances(points: Tensor, centres: Tensor, box: bool) -> Tensor:
    """int32 [B, N]: how far each point is from the nearest of the points `centres`, [B, K], in cells.

    The distance is Euclidean and squared, or with `box` the largest along any axis.
    """
    x, y, z = snap(points).unbind(1)
    each = [_box_distance(x, y, z, at) if box else square_distance(x, y, z, at) for at in centres.split(1, 1)]
    nearest = each[0]
    for other in each[1:]:
        nearest = torch.minimum(nearest, other)
    return nearest


@primitive(kernels.heights, differentiable=False)
def heights(points: Tensor, direction: Tensor) -> Tensor:
    """int32 [B, N]: how far each point lies along `direction`, [B, 3], a vector no longer than 2."""
    x, y, z = snap(points).unbind(1)
    a, b, c = (direction.detach() * constants.GRID).round().int().split(1, -1)
    return x * a + y * b + z * c
