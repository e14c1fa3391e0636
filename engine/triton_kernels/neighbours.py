"""Kernels of the neighbour searches. One warp scans the cloud for one query, so no matrix of distances is stored."""

import torch
import triton.language as tl
from torch import Tensor

from .grid import snap, square_distance
from .runtime import TILE, Block, Pointer, Vector, cycled, fitted, inline, kernel, program_number, sizes_of
from .vectors import load, load_one, offset_of

SLOTS = 32
"""How many neighbours one scan finds. More take further scans."""

_EMPTY, _NOTHING = tl.constexpr(2**62), tl.constexpr(2**63 - 1)  # both are above every key


@inline
def _query(program: Block, cells: Pointer, size: Block, queries: Block) -> tuple[Pointer, Vector]:
    """This program's cloud, whose queries follow its points, and its query's cell."""
    cloud = cells + program // queries * (size + queries) * 3
    return cloud, load_one(cloud + (size + program % queries) * 3, 1, tl.int32)


@kernel()
def _nearest(
    base: tl.int64, cells: Pointer, out: Pointer, size: tl.int32, queries: tl.int64, count: tl.int32,
    SLOTS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """A key is a distance and then an index, so no two are equal. A scan keeps the lowest that exceed `floor`."""
    program, slot = program_number(base), tl.arange(0, SLOTS).to(tl.int64)
    cloud, query = _query(program, cells, size, queries)
    floor, done = tl.full((), -1, tl.int64), 0
    while done < count:
        wanted = slot < count - done
        best = tl.where(wanted, slot + _EMPTY, -1)
        worst, first = tl.max(best), 0
        while first < size:
            index = first + tl.arange(0, BLOCK)
            keys = square_distance(load(cloud + offset_of(index), index < size), query).to(tl.int64) << 32 | index
            keys = tl.where((index < size) & (keys > floor), keys, _NOTHING)
            key = tl.min(keys)
            while key < worst:
                best = tl.where(best == worst, key, best)
                worst, key = tl.max(best), tl.min(tl.where(keys > key, keys, _NOTHING))
            first += BLOCK
        rank = tl.sum((wanted[None, :] & (best[None, :] < best[:, None])).to(tl.int32), 1)
        tl.store(out + program * count + done + rank, best.to(tl.int32), wanted)
        floor = worst
        done += SLOTS


@kernel()
def _within(
    base: tl.int64, cells: Pointer, out: Pointer, size: tl.int32, queries: tl.int64, count: tl.int32,
    scales: Pointer, radius: tl.float64, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    program, lane = program_number(base), tl.arange(0, BLOCK)
    cloud, query = _query(program, cells, size, queries)
    reach = tl.load(scales + program // queries).to(tl.float64) * radius
    limit = tl.where(reach * reach < 2**30, reach * reach, 2**30).to(tl.int32)  # squares are whole, and below this
    group, filled, first, lowest = out + program * count, 0, 0, size
    while (first < size) & (filled < count):
        index = first + lane
        inside = (index < size) & (square_distance(load(cloud + offset_of(index), index < size), query) <= limit)
        slot = filled + tl.cumsum(inside.to(tl.int32)) - 1
        tl.store(group + slot, index, inside & (slot < count))
        lowest = tl.minimum(lowest, tl.min(tl.where(inside, index, size)))
        filled += tl.sum(inside.to(tl.int32))
        first += BLOCK
    while filled < count:
        tl.store(group + filled + lane, lowest % size, filled + lane < count)
        filled += BLOCK


def _prepare(points: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The cells of the points and then of the queries, the grid's scale, and room for the result."""
    if count < 1:
        raise ValueError(f"count must be at least 1, got {count}")
    rows, width = sizes_of(points)[0], queries.size(1)
    cells, scales = snap(torch.cat([points, fitted(queries, rows, width, 3).to(points.dtype)], 1))
    return cells, scales, points.new_empty((rows, width, count), dtype=torch.int64)


def neighbours(points: Tensor, queries: Tensor, count: int) -> Tensor:
    size = points.size(1)
    cells, _, out = _prepare(points, queries, min(count, size))
    rows, width, found = out.shape
    _nearest(rows * width, cells, out, size, width, found, SLOTS, TILE // 2, warps=1)
    return cycled(out, count)


def within(points: Tensor, queries: Tensor, count: int, radius: float) -> Tensor:
    cells, scales, out = _prepare(points, queries, count)
    rows, width, _ = out.shape
    _within(rows * width, cells, out, points.size(1), width, count, scales, float(radius), TILE // 4, warps=1)
    return out
