"""Kernels of farthest-point sampling. One program takes all the steps of one cloud, in one launch.

A small cloud stays in registers. A large one is sorted into buckets of nearby points, and a step visits only the
buckets that the newest point can reach, so the result is exact however the points fall into buckets.
"""

import torch
import triton.language as tl
from torch import Tensor

from .grid import cell_of, grid_over, padded_points, snap, square_distance
from .runtime import (
    TILE,
    Block,
    Pointer,
    Vector,
    block_for,
    cycled,
    fitted,
    inline,
    kernel,
    program_number,
    sizes_of,
    tiles,
)
from .vectors import dot, load, load_one

MOST_HELD = 8192
MOST_BUCKETS = 1024

_FAR = tl.constexpr(2**31 - 1)
_CODES = 1024


@kernel()
def _held(
    base: tl.int64, points: Pointer, starts: Pointer, out: Pointer, size: tl.int32, count: tl.int32,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, index = program_number(base), tl.arange(0, BLOCK)
    cloud = points + row * size * 3
    point = padded_points(cloud, index, size)
    grid = grid_over(point, point)
    cell, nearest = cell_of(point, grid), tl.where(index < size, _FAR, -1)
    latest, step = _start(starts + row, size), 1
    tl.store(out + row * count, latest)
    while step < count:
        square = square_distance(cell, cell_of(padded_points(cloud, latest, size), grid))
        nearest = tl.where(index == latest, -1, tl.minimum(nearest, square))
        # Each of these 32-bit reductions is one instruction within a warp, which an argmax is not.
        latest = tl.min(tl.where(nearest == tl.max(nearest), index, size - 1))
        tl.store(out + row * count + step, latest)
        step += 1


@inline
def _start(at: Pointer, size: Block) -> Block:
    return tl.minimum(tl.maximum(tl.load(at), 0), size - 1).to(tl.int32)


@kernel()
def _morton_codes(base: tl.int64, cells: Pointer, out: Pointer, total: tl.int64, BLOCK: tl.constexpr) -> None:
    """Interleaves the ten high bits of each coordinate, so that cells with close codes are mostly close."""
    index = program_number(base) * BLOCK + tl.arange(0, BLOCK)
    cell, code = load(cells + index * 3, index < total), tl.zeros((BLOCK,), tl.int32)
    for axis in tl.static_range(3):
        coarse = tl.minimum(cell[axis] >> 4, 1023)
        for bit in tl.static_range(10):
            code |= (coarse >> bit & 1) << 3 * bit + axis
    tl.store(out + index, code, index < total)


@inline
def _visit(bucket: Vector, span: Block, latest: Block, newest: Vector, BLOCK: tl.constexpr) -> Block:
    """Brings a bucket up to date. Returns the highest of its keys, which order by distance and then by low index."""
    cells, rows, distances = bucket
    best, first = tl.full((), -1, tl.int64), 0
    while first < span:
        at = first + tl.arange(0, BLOCK)
        index = tl.load(rows + at)
        square = square_distance(load_one(cells + at * 3, 1, tl.int32), newest)
        nearest = tl.where(index == latest, -1, tl.minimum(tl.load(distances + at), square))
        tl.store(distances + at, nearest)
        best = tl.maximum(best, tl.max(nearest.to(tl.int64) << 32 | _FAR - index))
        first += BLOCK
    return best


@inline
def _square_gap(low: Vector, high: Vector, cell: Vector) -> Block:
    """The squared distance of `cell` from each box."""
    gap = (
        tl.maximum(tl.maximum(low[0] - cell[0], cell[0] - high[0]), 0),
        tl.maximum(tl.maximum(low[1] - cell[1], cell[1] - high[1]), 0),
        tl.maximum(tl.maximum(low[2] - cell[2], cell[2] - high[2]), 0),
    )
    return dot(gap, gap)


@kernel()
def _bucketed(
    base: tl.int64, cells: Pointer, starts: Pointer, out: Pointer, size: tl.int32, count: tl.int32,
    ordered: Pointer, rows: Pointer, distances: Pointer, lows: Pointer, highs: Pointer,
    buckets: tl.int32, span: tl.int32, BUCKETS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, each = program_number(base), tl.arange(0, BUCKETS)
    box, exists = (row * buckets + each) * 3, each < buckets
    low, high = load(lows + box, exists), load(highs + box, exists)
    best = tl.where(exists, _FAR, -1).to(tl.int64) << 32
    latest, step = _start(starts + row, size), 1
    tl.store(out + row * count, latest)
    while step < count:
        newest = padded_points(cells + row * size * 3, latest, size)
        pending = tl.where(exists & (_square_gap(low, high, newest) <= best >> 32), each, BUCKETS)
        bucket = tl.min(pending)
        while bucket < BUCKETS:
            at = (row * buckets + bucket) * span
            key = _visit((ordered + at * 3, rows + at, distances + at), span, latest, newest, BLOCK)
            best = tl.where(each == bucket, key, best)
            bucket = tl.min(tl.where(pending > bucket, pending, BUCKETS))
        tl.debug_barrier()  # the next step reads the distances that this one wrote
        latest = _point_of(tl.max(best), size)
        tl.store(out + row * count + step, latest)
        step += 1


@inline
def _point_of(key: Block, size: Block) -> Block:
    """The point that `key` stands for."""
    return tl.minimum(-(key & _FAR) + _FAR, size - 1).to(tl.int32)


def _in_buckets(points: Tensor, start: Tensor, out: Tensor) -> None:
    (rows, size), cells = sizes_of(points), snap(points)[0]
    codes = cells.new_empty((rows, size))
    _morton_codes(tiles(rows * size, _CODES), cells, codes, rows * size, _CODES)
    span = tiles(size, MOST_BUCKETS * TILE) * TILE
    buckets, order = tiles(size, span), codes.argsort(1)
    # Copies of a point fill the last bucket. They share its index, so they are taken when it is.
    order = torch.cat([order, order[:, -1:].expand(-1, buckets * span - size)], 1)
    ordered = cells.gather(1, order.unsqueeze(2).expand(-1, -1, 3)).contiguous()
    boxes = [ends.contiguous() for ends in ordered.view(rows, buckets, span, 3).aminmax(dim=2)]
    state = ordered, order.int().contiguous(), cells.new_full(order.shape, _FAR.value)
    _bucketed(rows, cells, start, out, size, out.size(1), *state, *boxes, buckets, span, MOST_BUCKETS, TILE, warps=8)


def farthest_points(points: Tensor, start: Tensor, count: int) -> Tensor:
    rows, size = sizes_of(points)
    start, out = fitted(start, rows, 1).contiguous(), points.new_empty((rows, min(count, size)), dtype=torch.int64)
    if out.numel() and size <= MOST_HELD:
        block = block_for(size)
        _held(rows, points.contiguous(), start, out, size, out.size(1), block, warps=min(block // 256, 16))
    elif out.numel():
        _in_buckets(points, start, out)
    return cycled(out, count)
