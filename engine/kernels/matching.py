"""The kernel of the one-to-one matching. A side of the pairs is int32 [4, N]: three lines of cells, and their rows."""

from typing import Any

import numpy as np

from .boxes import CURVE_CELLS, z_order
from .grid import cell_at, snap
from .lanes import integer_dot, trailing_zeros
from .runtime import Array, fitted, flat, kernel, over_rows

CURVE_STEP = 64
"""The side of a cell of the curve. The sum of two grids spans half of the curve, which leaves room to shift it."""


@kernel()
def _curve_order(first: Array, second: Array, shift: Array) -> Array:
    """The order of `first + second + shift` along the Z curve."""
    cells = np.empty((3, first.shape[1]), np.uint32)
    for axis in range(3):
        for i in range(cells.shape[1]):
            cells[axis, i] = np.uint32(first[axis, i] + second[axis, i] + shift[axis]) // CURVE_STEP % CURVE_CELLS
    return z_order(cells)


@kernel()
def _reordered(side: Array, order: Array) -> Array:
    out = np.empty_like(side)
    for i in range(len(order)):
        for line in range(4):
            out[line, i] = side[line, order[i]]
    return out


@kernel(inline=True)
def _gap(side: Array, i: Any, j: Any) -> Any:
    (x, y, z), (u, v, w) = cell_at(side, i), cell_at(side, j)
    return np.int32(x - u), np.int32(y - v), np.int32(z - w)


@kernel(inline=True)
def _swap(side: Array, i: Any, j: Any) -> None:
    for line in range(4):
        side[line, i], side[line, j] = side[line, j], side[line, i]


@kernel()
def _exchange(first: Array, second: Array, stride: int, crossed: Array, found: Array) -> None:
    """Testing all pairs at this stride vectorises, and is cheaper than testing only the half that take part."""
    count = max(first.shape[1] - stride, 0)
    for position in range(count):
        i, j = np.uint64(position), np.uint64(position + stride)
        crossed[i] = integer_dot(_gap(first, i, j), _gap(second, i, j)) < 0
    crossed[count : count + 8] = False
    words, total = crossed.view(np.uint64), 0
    for word in range((count + 7) // 8):  # few are crossed, so look at eight at a time
        found[np.uint64(total)] = word
        total += words[word] != 0
    for word in found[:total]:
        flags = words[word]
        while flags:
            at = np.uint32(8 * word + trailing_zeros(flags) // np.uint64(8))
            flags &= flags - np.uint64(1)
            if at // np.uint32(stride) % 2 == 0:
                _swap(second, at, np.uint64(at + stride))


@kernel()
def _side(cloud: Array) -> Array:
    side = np.empty((4, len(cloud) // 3), np.int32)
    snap(cloud, side)
    side[3] = np.arange(side.shape[1])
    return side


@kernel()
def _matching(start: int, last: int, points: Array, others: Array, plan: Array, out: Array) -> None:
    count = out.shape[1]
    crossed, found = np.empty(count // 8 * 8 + 16, np.uint8), np.empty(count // 8 + 2, np.uint32)
    for row in range(start, last):
        first, second = _side(points[row]), _side(others[row])
        for sweep in plan:
            order = _curve_order(first, second, sweep)
            first, second = _reordered(first, order), _reordered(second, order)
            for stride in sweep[3:]:
                _exchange(first, second, stride % ((count + 1) // 2) + 1, crossed, found)
        for i in range(count):
            out[row, first[3, i]] = second[3, i]


def matching(points: Array, others: Array, plan: Array) -> Array:
    rows, count = points.shape[:2]
    out, others = np.empty((rows, count), np.int64), fitted(others, points.shape, points.dtype)
    plan = fitted(plan, (max(len(plan), 1), max(plan.shape[1], 3)), np.int32)
    over_rows(_matching, rows, plan.size * count, flat(points), flat(others), plan, out)
    return out
