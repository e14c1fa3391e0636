"""The kernel of exact farthest-point sampling.

Few samples, or a small cloud, take a vectorised pass over all points for each sample. Otherwise points are
sorted along a Z-order curve into buckets, and those into groups. A sample visits only what it can bring nearer.
"""

from typing import Any

import numpy as np

from .boxes import bound, sort_in_z_order, square_gap
from .grid import FAR, approach, cell_at, snap
from .runtime import Array, checked_row, fitted, flat, kernel, over_rows

_BUCKET, _FAN = 128, 32  # points in a bucket, and buckets in a group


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
def _lowest_source(values: Array, sources: Array, first: int, last: int, top: Any) -> Any:
    """The lowest of `sources[first:last]` where `values` holds its maximum, `top`."""
    lowest = np.uint32(FAR)
    for i in range(first, last):
        lowest = min(lowest, _if_top(values[np.uint64(i)], top, sources[np.uint64(i)]))
    return lowest


@kernel()
def _level(cells: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """For each run of `size` cells: its box, and room for its gap, its largest distance and the row that has it."""
    runs = -(-cells.shape[1] // size)
    boxes = np.empty((6, runs), np.int32)
    for run in range(runs):
        bound(cells, run * size, (run + 1) * size, boxes, run)
    return boxes, np.full(runs, FAR), np.full(runs, FAR), np.full(runs, FAR)


@kernel(inline=True)
def _measure(boxes: Array, first: int, last: int, centre: Any, own: int, gaps: Array) -> None:
    for box in range(first, last):
        gaps[np.uint64(box)] = square_gap(boxes, np.uint64(box), centre)
    gaps[own] = -2  # the sample's own box always needs a new winner


@kernel(inline=True)
def _winner(tops: Array, winners: Array, first: int, last: int) -> Any:
    top = np.int32(-1)
    for box in range(first, last):
        top = max(top, tops[np.uint64(box)])
    return top, _lowest_source(tops, winners, first, last, top)


@kernel()
def _search_buckets(cells: Array, nearest: Array, chosen: Array) -> None:
    count = len(nearest)
    source = sort_in_z_order(cells)
    slots = np.empty(count, np.int32)
    for i in range(count):
        slots[source[i]] = i
    boxes, gaps, tops, winners = _level(cells, _BUCKET)
    group_boxes, group_gaps, group_tops, group_winners = _level(cells, _BUCKET * _FAN)

    for step in range(1, len(chosen)):
        slot = slots[chosen[step - 1]]
        centre = cell_at(cells, slot)
        nearest[slot] = -1
        _measure(group_boxes, 0, len(group_gaps), centre, slot // (_BUCKET * _FAN), group_gaps)
        for group in range(len(group_gaps)):
            if group_gaps[group] >= group_tops[group]:
                continue
            start, stop = group * _FAN, min((group + 1) * _FAN, len(gaps))
            _measure(boxes, start, stop, centre, slot // _BUCKET, gaps)
            for bucket in range(start, stop):
                if gaps[bucket] < tops[bucket]:
                    first, last = bucket * _BUCKET, min((bucket + 1) * _BUCKET, count)
                    tops[bucket] = top = approach(cells, nearest, first, last, centre)
                    winners[bucket] = _lowest_source(nearest, source, first, last, top)
            group_tops[group], group_winners[group] = _winner(tops, winners, start, stop)
        chosen[step] = _winner(group_tops, group_winners, 0, len(group_tops))[1]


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
