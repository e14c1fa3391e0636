"""Ordering a cloud's cells so that runs of them fill small boxes, which a search can skip."""

from typing import Any

import numpy as np

from ..constants import GRID
from .lanes import square_length
from .runtime import Array, kernel

CURVE_CELLS = 1024
"""Cells along each axis of the Z curve. A pass of the radix sort has as many bins."""

_SPREAD = np.array([int(f"{cell:b}", 8) for cell in range(CURVE_CELLS)], np.int32)  # bit k moves to bit 3k


@kernel()
def z_order(cells: Array) -> Array:
    """The order along the curve of its `cells`, uint32 [3, N], by a stable radix sort."""
    count = cells.shape[1]
    keys, spare = np.empty(count, np.uint64), np.empty(count, np.uint64)
    starts = np.zeros((3, CURVE_CELLS + 1), np.uint32)
    for i in range(count):
        code = 4 * _SPREAD[cells[0, i]] + 2 * _SPREAD[cells[1, i]] + _SPREAD[cells[2, i]]
        keys[i] = code << 32 | i
        for digit in range(3):
            starts[digit, np.uint64((code >> 10 * digit) % CURVE_CELLS + 1)] += 1
    for digit in range(3):
        start, total = starts[digit], np.uint32(0)
        for i in range(CURVE_CELLS):
            start[i] = total = total + start[i]
        for key in keys:
            home = (key >> np.uint64(32 + 10 * digit)) % np.uint64(CURVE_CELLS)
            spare[start[home]] = key
            start[home] += 1
        keys, spare = spare, keys
    return keys.astype(np.uint32)


@kernel()
def sort_in_z_order(cells: Array) -> Array:
    """Reorders `cells` of the grid so that neighbours lie together, and returns each one's former index."""
    count = cells.shape[1]
    spare = np.empty((3, count), np.uint32)
    for axis in range(3):
        for i in range(count):
            spare[axis, i] = min(cells[axis, i], GRID - 1) // (GRID // CURVE_CELLS)
    source = z_order(spare)
    for axis in range(3):
        for i in range(count):
            spare[axis, i] = cells[axis, source[i]]
        for i in range(count):
            cells[axis, i] = spare[axis, i]
    return source.view(np.int32)


@kernel()
def bound(cells: Array, first: int, last: int, boxes: Array, box: int) -> None:
    """Column `box` of `boxes` gets the low x, y and z of cells `first` to `last - 1`, and then the high ones."""
    for axis in range(3):
        members = cells[axis, first:last]
        boxes[axis, box], boxes[axis + 3, box] = members.min(), members.max()


@kernel(inline=True)
def _gap(boxes: Array, axis: int, box: Any, centre: Any) -> Any:
    below, above = boxes[axis, box] - centre[axis], centre[axis] - boxes[axis + 3, box]
    return max(np.int32(below), np.int32(above), np.int32(0))


@kernel(inline=True)
def square_gap(boxes: Array, box: Any, centre: Any) -> Any:
    """The squared distance from `centre` to a box."""
    return square_length(_gap(boxes, 0, box, centre), _gap(boxes, 1, box, centre), _gap(boxes, 2, box, centre))
