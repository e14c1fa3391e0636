"""Kernels that find a cloud's centroid and radius, and move it into the unit sphere."""

from typing import Any

import numpy as np

from ..constants import SMALLEST_SQUARE
from .lanes import larger, like
from .runtime import Array, flat, kernel, over_rows
from .vectors import centroid, dot, offset_at, place, store, triple


@kernel(inline=True)
def length_of(square: Any) -> Any:
    """The square root, or 0 for a cloud of no size."""
    return np.sqrt(square) if square > SMALLEST_SQUARE else like(square, 0)


@kernel()
def sphere_of(cloud: Array, model: Any) -> Any:
    """The centroid, summed in float64, and the radius about it, both in the type of `model`."""
    centre = triple(model, centroid(cloud))
    square = like(model, 0)
    for i in range(len(cloud) // 3):
        offset = offset_at(cloud, i, centre)
        square = larger(square, dot(offset, offset))
    return centre, length_of(square)


@kernel(inline=True)
def inverse(radius: Any) -> Any:
    """1 / radius, or 0 for a cloud of no size."""
    return like(radius, 1) / radius if radius > 0 else like(radius, 0)


@kernel()
def _unit_sphere(first: int, last: int, points: Array, out: Array, centres: Array, radii: Array) -> None:
    for row in range(first, last):
        centre, radius = sphere_of(points[row], 0.0)
        scale = inverse(radius)
        place(points[row], centre, (scale, scale, scale), (0.0, 0.0, 0.0), out[row])
        store(centres[row], 0, centre)
        store(radii[row], 0, (radius, radius, radius))


def unit_sphere(points: Array) -> tuple[Array, Array, Array]:
    rows = len(points)
    out, centres, radii = np.empty(points.shape, points.dtype), np.empty((rows, 3)), np.empty((rows, 3))
    over_rows(_unit_sphere, rows, 2 * points.shape[1], flat(points), flat(out), centres, radii)
    return out, radii, centres
