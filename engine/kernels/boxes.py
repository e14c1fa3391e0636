"""Ordering a cloud's cells so that runs of them fill small boxes, which a search can skip."""

from typing import Any

import numpy as np

from .lanes import square_length
from .runtime import Array, kernel

_DIGIT = 10  # bits of a Z-order code for each axis, and for each pass of the radix sort


@kernel(inline=True)
def _spread(cell: Any) -> Any:
    """The top ten bits of a cell, with two zeros after each."""
    bits = min(cell >> 4, 2**_DIGIT - 1)
    bits = (bits | bits << 16) & 0x030000FF
    bits = (bits | bits << 8) & 0x0300F00F
    bits = (bits | bits << 4) & 0x030C30C3
    return (bits | bits << 2) & 0x09249249


@kernel()
def sort_in_z_order(cells: Array) -> Array:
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
