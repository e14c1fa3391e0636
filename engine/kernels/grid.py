"""Kernels that put a cloud on the integer grid, and measure on it."""

from typing import Any

import numpy as np

from ..constants import GRID, SMALLEST_SQUARE
from .lanes import like, square_length
from .runtime import Array, checked_row, fitted, flat, kernel, over_rows
from .vectors import extent, offset_at, triple

FAR = np.int32(2**31 - 1)


@kernel(inline=True)
def _cell(position: Any) -> Any:
    return min(max(np.int32(np.rint(position)), np.int32(0)), np.int32(GRID))


@kernel()
def snap(cloud: Array, cells: Array) -> Any:
    """Writes the cells of a flat cloud's points into the three rows of `cells`. Returns the cells in a unit."""
    count = len(cloud) // 3
    low, high = extent(cloud)
    side = max(high[0] - low[0], high[1] - low[1], high[2] - low[2], like(cloud, SMALLEST_SQUARE))
    scale = like(cloud, 1) / (side * like(cloud, 1 / GRID))
    xs, ys, zs = cells[0], cells[1], cells[2]
    for i in range(count):
        x, y, z = offset_at(cloud, i, low)
        xs[i], ys[i], zs[i] = _cell(x * scale), _cell(y * scale), _cell(z * scale)
    return scale


@kernel(inline=True)
def cell_at(cells: Array, i: int) -> Any:
    return cells[0, i], cells[1, i], cells[2, i]


@kernel(inline=True)
def approach(cells: Array, nearest: Array, first: int, last: int, centre: Any) -> Any:
    """Lowers `nearest[first:last]` to the squared distance from `centre`; returns the largest left."""
    top = np.int32(-1)
    for position in range(first, last):
        i = np.uint64(position)  # an unsigned index needs no test for wrapping round
        square = square_length(cells[0, i] - centre[0], cells[1, i] - centre[1], cells[2, i] - centre[2])
        nearest[i] = square = min(nearest[i], square)
        top = max(top, square)
    return top


@kernel()
def _distances(first: int, last: int, points: Array, centres: Array, box: bool, out: Array) -> None:
    count = out.shape[1]
    cells = np.empty((3, count), np.int32)
    for row in range(first, last):
        snap(points[row], cells)
        nearest = out[row]
        nearest[:] = FAR
        for index in centres[row]:
            x, y, z = cell_at(cells, checked_row(index, count))
            if not box:
                approach(cells, nearest, 0, count, (x, y, z))
                continue
            for i in range(count):
                dx, dy, dz = np.int32(cells[0, i] - x), np.int32(cells[1, i] - y), np.int32(cells[2, i] - z)
                nearest[i] = min(nearest[i], max(abs(dx), abs(dy), abs(dz)))


def distances(points: Array, centres: Array, box: bool) -> Array:
    rows, count = points.shape[:2]
    out, centres = np.empty((rows, count), np.int32), fitted(centres, (rows, centres.shape[1]), np.int64)
    over_rows(_distances, rows, 2 * count, flat(points), centres, box, out)
    return out


@kernel()
def _heights(first: int, last: int, points: Array, direction: Array, out: Array) -> None:
    cells = np.empty((3, out.shape[1]), np.int32)
    for row in range(first, last):
        snap(points[row], cells)
        target, (x, y, z) = out[row], triple(out, np.rint(direction[row] * GRID))
        for i in range(len(target)):
            target[i] = cells[0, i] * x + cells[1, i] * y + cells[2, i] * z


def heights(points: Array, direction: Array) -> Array:
    rows, count = points.shape[:2]
    out = np.empty((rows, count), np.int32)
    over_rows(_heights, rows, 2 * count, flat(points), fitted(direction, (rows, 3)), out)
    return out
