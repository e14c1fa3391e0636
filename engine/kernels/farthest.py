"""The kernel of exact farthest-point sampling.

Few samples, or a small cloud, take a vectorised pass over all points for each sample. Otherwise points are
sorted along a Z-order curve into buckets, and a sample visits only the buckets that it can bring nearer.
"""

from typing import Any

import numpy as np

from .grid import FAR, approach, cell_at, snap
from .lanes import square_length
from .runtime import Array, checked_row, fitted, flat, kernel, over_rows

_DIGIT = 10  # bits of a Z-order code for each axis, and for each pass of the radix sort


@kernel(inline=True)
def _if_top(value: Any, top: Any, index: Any) -> Any:
    """`index` if `value` reaches `top`, else all ones. A branch here would stop a minimum vectorising."""
    return np.uint32(index | np.int32(value - top) >> 31)


@kernel(inline=True)
def _position(values: Array, top: Any) -> int:
    """The lowest index at which `values` holds its maximum, `top`."""
    lowest = np.uint32(FAR)
    for i in range(len(values)):
        lowest = min(lowest, _if_top(values[i], top, i))
    return int(lowest)


@kernel()
def _scan(cells: Array, nearest: Array, chosen: Array) -> None:
    for step in range(1, len(chosen)):
        latest = chosen[step - 1]
        nearest[latest] = -1  # below an unused duplicate's 0, so no index repeats
        chosen[step] = _position(nearest, approach(cells, nearest, 0, len(nearest), cell_at(cells, latest)))


@kernel(inline=True)
def _spread(cell: Any) -> Any:
    """The top ten bits of a cell, with two zeros after each."""
    bits = min(cell >> 4, 2**_DIGIT - 1)
    bits = (bits | bits << 16) & 0x030000FF
    bits = (bits | bits << 8) & 0x0300F00F
    bits = (bits | bits << 4) & 0x030C30C3
    return (bits | bits << 2) & 0x09249249


@kernel()
def _sort_in_z_order(cells: Array) -> Array:
    """Reorders `cells` so that neighbours lie together, and returns each one's former index."""
    count = cells.shape[1]
    keys, spare = np.empty(count, np.int64), np.empty(count, np.int64)
    for i in range(count):
        keys[i] = (_spread(cells[0, i]) | _spread(cells[1, i]) << 1 | _spread(cells[2, i]) << 2) << 32 | i
    for shift in range(32, 32 + 3 * _DIGIT, _DIGIT):
        starts = np.zeros(2**_DIGIT + 1, np.int64)
        for key in keys:
            starts[(key >> shift & 2**_DIGIT - 1) + 1] += 1
        for digit in range(2**_DIGIT):
            starts[digit + 1] += starts[digit]
        for key in keys:
            digit = key >> shift & 2**_DIGIT - 1
            spare[starts[digit]] = key
            starts[digit] += 1
        keys, spare = spare, keys
    source = keys.astype(np.int32)
    for axis in range(3):
        for i in range(count):
            spare[i] = cells[axis, source[i]]
        for i in range(count):
            cells[axis, i] = spare[i]
    return source


@kernel(inline=True)
def _lowest_source(values: Array, sources: Array, first: int, last: int, top: Any) -> Any:
    """The lowest of `sources[first:last]` where `values` holds its maximum, `top`."""
    lowest = np.uint32(FAR)
    for i in range(first, last):
        lowest = min(lowest, _if_top(values[np.uint64(i)], top, sources[np.uint64(i)]))
    return lowest


@kernel(inline=True)
def _gap(boxes: Array, axis: int, bucket: int, centre: Any) -> Any:
    below, above = boxes[axis, bucket] - centre[axis], centre[axis] - boxes[axis + 3, bucket]
    return max(np.int32(below), np.int32(above), np.int32(0))


@kernel()
def _search_buckets(cells: Array, nearest: Array, chosen: Array) -> None:
    count = len(nearest)
    source = _sort_in_z_order(cells)
    slots = np.empty(count, np.int32)
    for i in range(count):
        slots[source[i]] = i

    size = 64 * (1 + int(np.sqrt(count)) // 96)  # balances the test of every box against the visits
    buckets = -(-count // size)
    boxes = np.empty((6, buckets), np.int32)
    for bucket in range(buckets):
        for axis in range(3):
            members = cells[axis, bucket * size : (bucket + 1) * size]
            boxes[axis, bucket], boxes[axis + 3, bucket] = members.min(), members.max()
    tops, winners, gaps = np.full(buckets, FAR), np.full(buckets, FAR), np.full(buckets, FAR)

    for step in range(1, len(chosen)):
        slot = slots[chosen[step - 1]]
        centre = cell_at(cells, slot)
        nearest[slot] = -1
        for bucket in range(buckets):
            x, y, z = _gap(boxes, 0, bucket, centre), _gap(boxes, 1, bucket, centre), _gap(boxes, 2, bucket, centre)
            gaps[bucket] = square_length(x, y, z)
        gaps[slot // size] = -2  # the sample's own bucket always needs a new winner
        for bucket in range(buckets):
            if gaps[bucket] < tops[bucket]:
                first, last = bucket * size, min((bucket + 1) * size, count)
                tops[bucket] = top = approach(cells, nearest, first, last, centre)
                winners[bucket] = _lowest_source(nearest, source, first, last, top)
        top = np.int32(-1)
        for bucket in range(buckets):
            top = max(top, tops[bucket])
        chosen[step] = _lowest_source(tops, winners, 0, buckets, top)


@kernel()
def _farthest(first: int, last: int, points: Array, start: Array, out: Array) -> None:
    size, count = points.shape[1] // 3, out.shape[1]
    cells, nearest = np.empty((3, size), np.int32), np.empty(size, np.int32)
    for row in range(first, last):
        snap(points[row], cells)
        nearest[:] = FAR
        out[row, 0] = checked_row(start[row, 0], size)
        if count > 200 and size > 4000:
            _search_buckets(cells, nearest, out[row, :size])
        else:
            _scan(cells, nearest, out[row, :size])
        for i in range(size, count):
            out[row, i] = out[row, i - size]


def farthest_points(points: Array, start: Array, count: int) -> Array:
    if count < 1:
        raise ValueError(f"count must be at least 1, got {count}")
    rows, size = points.shape[:2]
    out = np.empty((rows, count), np.int64)
    over_rows(_farthest, rows, size * (count + 8) // 5, flat(points), fitted(start, (rows, 1), np.int64), out)
    return out
