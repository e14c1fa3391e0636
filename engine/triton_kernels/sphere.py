"""Kernels that find a cloud's centroid and radius, and move it into the unit sphere.

A cloud that fits one program is measured there, in registers. A larger one is measured first, by `measure`.
"""

import torch
import triton.language as tl
from torch import Tensor

from .. import constants
from . import runtime
from .runtime import TILE, Block, Pointer, Vector, block_for, inline, kernel, program_number, sizes_of, tile_of, tiles
from .vectors import cast, dot, load, load_one, minus, offset_of, plus, reciprocal, root, scaled, store

_SMALLEST_SQUARE = tl.constexpr(constants.SMALLEST_SQUARE)

MOST_HELD = 4096
"""The most points that one program keeps in its registers."""


@inline
def _total(point: Vector, origin: Vector, mask: Block) -> Vector:
    """The float64 sum of the points' offsets from `origin`, which is one of them, so identical points give 0."""
    x, y, z = minus(cast(point, tl.float64), origin)
    return tl.sum(tl.where(mask, x, 0)), tl.sum(tl.where(mask, y, 0)), tl.sum(tl.where(mask, z, 0))


@inline
def _mean(total: Vector, origin: Vector, count: Block, dtype: tl.constexpr) -> Vector:
    size = count.to(tl.float64)
    return cast(plus(origin, (total[0] / size, total[1] / size, total[2] / size)), dtype)


@inline
def _reach(point: Vector, centre: Vector, mask: Block) -> Block:
    offset = minus(point, centre)
    return tl.max(tl.where(mask, dot(offset, offset), 0))


@inline
def _sphere(centre: Vector, square: Block) -> tuple[Vector, Block, Block]:
    radius = root(tl.maximum(square, _SMALLEST_SQUARE))
    sized = square > _SMALLEST_SQUARE
    return centre, tl.where(sized, radius, 0), tl.where(sized, reciprocal(radius), 0)


@inline
def held_sphere(point: Vector, origin: Vector, mask: Block, count: Block) -> tuple[Vector, Block, Block]:
    """The centre, radius and reciprocal radius of a whole cloud, in the type of `point`."""
    centre = _mean(_total(point, origin, mask), origin, count, point[0].dtype)
    return _sphere(centre, _reach(point, centre, mask))


@inline
def measured_sphere(spheres: Pointer, row: Block) -> tuple[Vector, Block, Block]:
    """The same from what `measure` gave."""
    return _sphere(load_one(spheres + row * 4, 1, spheres.dtype.element_ty), tl.load(spheres + row * 4 + 3))


@inline
def sphere_of(
    cloud: Pointer, point: Vector, mask: Block, count: Block, spheres: Pointer, row: Block
) -> tuple[Vector, Block, Block]:
    """Whichever of the two applies to the points of `cloud`."""
    if spheres is None:
        sphere = held_sphere(point, load_one(cloud, 1, tl.float64), mask, count)
    else:
        sphere = measured_sphere(spheres, row)
    return sphere


@kernel()
def _sum_parts(
    base: tl.int64, points: Pointer, totals: Pointer, count: tl.int32, parts: tl.int32, BLOCK: tl.constexpr
) -> None:
    program = program_number(base)
    cloud, first = points + program // parts * count * 3, (program % parts).to(tl.int32) * BLOCK
    origin, zero = load_one(cloud, 1, tl.float64), tl.zeros((), tl.float64)
    total = zero, zero, zero
    while first < count:
        index = first + tl.arange(0, BLOCK)
        total = plus(total, _total(load(cloud + offset_of(index), index < count), origin, index < count))
        first += parts * BLOCK
    store(totals + program * 3, total, None)


@kernel()
def _reach_parts(
    base: tl.int64, points: Pointer, totals: Pointer, spheres: Pointer, count: tl.int32, parts: tl.int32,
    PARTS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    dtype: tl.constexpr = spheres.dtype.element_ty
    program, each = program_number(base), tl.arange(0, PARTS)
    row, part = program // parts, (program % parts).to(tl.int32)
    cloud, first = points + row * count * 3, part * BLOCK
    x, y, z = load(totals + (row * parts + each) * 3, each < parts)
    centre = _mean((tl.sum(x), tl.sum(y), tl.sum(z)), load_one(cloud, 1, tl.float64), count, dtype)
    square = tl.zeros((), dtype)
    while first < count:
        index = first + tl.arange(0, BLOCK)
        point = cast(load(cloud + offset_of(index), index < count), dtype)
        square = tl.maximum(square, _reach(point, centre, index < count))
        first += parts * BLOCK
    store(spheres + row * 4, centre, part == 0)
    tl.atomic_max(spheres + row * 4 + 3, square, sem="relaxed")  # unlike a sum, it is the same in any order


def measure(points: Tensor, dtype: torch.dtype) -> Tensor:
    """[B, 4] of `dtype`: the centroid of each cloud of contiguous `points`, and its squared radius."""
    rows, count = sizes_of(points)
    parts = runtime.parts_of(count)
    totals, spheres = points.new_empty((rows, parts, 3), dtype=torch.float64), points.new_zeros((rows, 4), dtype=dtype)
    _sum_parts(rows * parts, points, totals, count, parts, TILE)
    _reach_parts(rows * parts, points, totals, spheres, count, parts, runtime.MOST_PARTS, TILE)
    return spheres


@kernel()
def _unit_sphere(
    base: tl.int64, points: Pointer, out: Pointer, radii: Pointer, centres: Pointer, spheres: Pointer,
    count: tl.int32, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, index = tile_of(base, count, BLOCK)
    start, at, mask = row * count * 3, (row * count + index) * 3, index < count
    point = cast(load(points + at, mask), tl.float64)
    centre, radius, inverse = sphere_of(points + start, point, mask, count, spheres, row)
    store(out + at, scaled(minus(point, centre), inverse), mask)
    leads = program_number(base) % tl.cdiv(count, BLOCK) == 0
    store(radii + row * 3, (radius, radius, radius), leads)
    store(centres + row * 3, centre, leads)


def unit_sphere(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    (rows, count), points = sizes_of(points), points.contiguous()
    out = torch.empty_like(points)
    radii, centres = (points.new_empty((rows, 3), dtype=torch.float64) for _ in range(2))
    block, spheres = (block_for(count), None) if count <= MOST_HELD else (TILE, measure(points, torch.float64))
    _unit_sphere(rows * tiles(count, block), points, out, radii, centres, spheres, count, block, warps=block // 256)
    return out, radii, centres
