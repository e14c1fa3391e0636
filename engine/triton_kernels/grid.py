"""Kernels that put points on the integer grid, and measure there. Every step rounds as the definition's does."""

import torch
import triton.language as tl
from torch import Tensor

from .. import constants
from .runtime import (
    TILE,
    Block,
    Pointer,
    Vector,
    fitted,
    inline,
    kernel,
    parts_of,
    program_number,
    sizes_of,
    tile_of,
    tiles,
)
from .vectors import dot, largest, load, load_one, minus, offset_of, reciprocal, scaled, store

_GRID, _SMALLEST_SQUARE = tl.constexpr(constants.GRID), tl.constexpr(constants.SMALLEST_SQUARE)
_FAR = tl.constexpr(2**31 - 1)


@inline
def _rounded(value: Block) -> Block:
    """The nearest int32, with ties to even; 0 for NaN and for anything far off the grid, as a bad cloud has."""
    shifter: tl.constexpr = 1.5 * 2**52 if value.dtype == tl.float64 else 1.5 * 2**23  # a sum with it has no fraction
    return tl.where(tl.abs(value) <= 4 * _GRID, value + shifter - shifter, 0).to(tl.int32)


@inline
def cell_of(point: Vector, grid: Vector) -> Vector:
    x, y, z = scaled(minus(point, grid[0]), grid[1])
    return _rounded(x), _rounded(y), _rounded(z)


@inline
def square_distance(a: Vector, b: Vector) -> Block:
    offset = minus(a, b)
    return dot(offset, offset)


@inline
def padded_points(cloud: Pointer, index: Block, count: Block) -> Vector:
    """The points `index`, where the nearest one stands in for any that is out of range. It widens no box."""
    return load_one(cloud + offset_of(tl.minimum(tl.maximum(index, 0), count - 1)), 1, cloud.dtype.element_ty)


@inline
def _least(point: Vector) -> Vector:
    return tl.min(point[0]), tl.min(point[1]), tl.min(point[2])


@inline
def _greatest(point: Vector) -> Vector:
    return tl.max(point[0]), tl.max(point[1]), tl.max(point[2])


@inline
def grid_over(lows: Vector, highs: Vector) -> tuple[Vector, Block]:
    """The corner of the grid over some boxes or points, and how many cells make a unit of length."""
    low = _least(lows)
    side = largest(minus(_greatest(highs), low))
    return low, reciprocal(tl.maximum(side, tl.full((), _SMALLEST_SQUARE, side.dtype)) * (1 / _GRID))


@kernel()
def _box_parts(
    base: tl.int64, points: Pointer, boxes: Pointer, count: tl.int32, parts: tl.int32, BLOCK: tl.constexpr
) -> None:
    program = program_number(base)
    cloud, first = points + program // parts * count * 3, (program % parts).to(tl.int32) * BLOCK
    low = padded_points(cloud, first + tl.arange(0, BLOCK), count)
    high = low
    first += parts * BLOCK
    while first < count:
        x, y, z = padded_points(cloud, first + tl.arange(0, BLOCK), count)
        low = tl.minimum(low[0], x), tl.minimum(low[1], y), tl.minimum(low[2], z)
        high = tl.maximum(high[0], x), tl.maximum(high[1], y), tl.maximum(high[2], z)
        first += parts * BLOCK
    store(boxes + program * 6, _least(low), None)
    store(boxes + program * 6 + 3, _greatest(high), None)


@kernel()
def _snap(
    base: tl.int64, points: Pointer, boxes: Pointer, cells: Pointer, scales: Pointer,
    count: tl.int32, parts: tl.int32, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, index = tile_of(base, count, BLOCK)
    point = padded_points(points + row * count * 3, index, count)
    if boxes is None:
        grid = grid_over(point, point)
    else:
        box = boxes + (row * parts + tl.minimum(tl.arange(0, BLOCK), parts - 1)) * 6
        grid = grid_over(load_one(box, 1, point[0].dtype), load_one(box + 3, 1, point[0].dtype))
    store(cells + (row * count + index) * 3, cell_of(point, grid), index < count)
    tl.store(scales + row, grid[1], program_number(base) % tl.cdiv(count, BLOCK) == 0)


def snap(points: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's cell, int32 [B, N, 3], and how many cells make a unit of length, [B]."""
    (rows, count), points = sizes_of(points), points.contiguous()
    parts, boxes = min(parts_of(count), TILE), None
    if count > TILE:
        boxes = points.new_empty((rows, parts, 6))
        _box_parts(rows * parts, points, boxes, count, parts, TILE)
    cells, scales = torch.empty_like(points, dtype=torch.int32), points.new_empty(rows)
    _snap(rows * tiles(count, TILE), points, boxes, cells, scales, count, parts, TILE)
    return cells, scales


@kernel()
def _distances(
    base: tl.int64, cells: Pointer, out: Pointer, count: tl.int32, centres: Pointer, width: tl.int32,
    BOX: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, index = tile_of(base, count, BLOCK)
    cloud = cells + row * count * 3
    cell, nearest, taken = load(cloud + offset_of(index), index < count), tl.full((BLOCK,), _FAR, tl.int32), 0
    while taken < width:
        centre = padded_points(cloud, tl.load(centres + row * width + taken), count)
        nearest = tl.minimum(nearest, largest(minus(cell, centre)) if BOX else square_distance(cell, centre))
        taken += 1
    tl.store(out + row * count + index, nearest, index < count)


def distances(points: Tensor, centres: Tensor, box: bool) -> Tensor:
    (rows, count), width = sizes_of(points), centres.size(1)
    centres, out = fitted(centres, rows, width).contiguous(), points.new_empty((rows, count), dtype=torch.int32)
    _distances(rows * tiles(count, TILE), snap(points)[0], out, count, centres, width, box, TILE)
    return out


@kernel()
def _heights(
    base: tl.int64, cells: Pointer, out: Pointer, count: tl.int32, directions: Pointer, BLOCK: tl.constexpr
) -> None:
    row, index = tile_of(base, count, BLOCK)
    x, y, z = load_one(directions + row * 3, 1, directions.dtype.element_ty)
    direction = _rounded(x * _GRID), _rounded(y * _GRID), _rounded(z * _GRID)
    at = row * count + index
    tl.store(out + at, dot(load(cells + at * 3, index < count), direction), index < count)


def heights(points: Tensor, direction: Tensor) -> Tensor:
    rows, count = sizes_of(points)
    direction, out = fitted(direction, rows, 3).contiguous(), points.new_empty((rows, count), dtype=torch.int32)
    _heights(rows * tiles(count, TILE), snap(points)[0], out, count, direction, TILE)
    return out
