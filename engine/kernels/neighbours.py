"""Kernels of the neighbour searches."""

import numpy as np

from ..constants import WORD
from .grid import FAR, approach, cell_at, snap
from .runtime import Array, fitted, flat, kernel, over_rows


@kernel(inline=True)
def _nearest(squares: Array, best: Array) -> None:
    """Fills `best` with the lowest (distance, index) keys, in order."""
    best[:] = 2**62
    for i in range(len(squares)):
        key, slot = squares[i] * WORD + i, len(best) - 1
        if key < best[slot]:
            while slot > 0 and best[slot - 1] > key:
                best[slot] = best[slot - 1]
                slot -= 1
            best[slot] = key
    best &= WORD - 1


@kernel(inline=True)
def _first_within(squares: Array, limit: float, found: Array) -> None:
    filled = 0
    for i in range(len(squares)):
        if squares[i] <= limit:
            found[filled] = i
            filled += 1
            if filled == len(found):
                return
    found[filled:] = found[0] if filled else 0


@kernel()
def _search(first: int, last: int, both: Array, radius: float, out: Array) -> None:
    _, queries, count = out.shape
    size = both.shape[1] // 3 - queries
    cells, squares = np.empty((3, size + queries), np.int16), np.empty(size, np.int32)
    for row in range(first, last):
        reach = snap(both[row], cells) * radius
        for query in range(queries):
            squares[:] = FAR
            approach(cells, squares, 0, size, cell_at(cells, size + query))
            found = out[row, query]
            if radius >= 0:
                _first_within(squares, reach * reach, found)
                continue
            _nearest(squares, found[:size])
            for i in range(size, count):
                found[i] = found[i - size]


def within(points: Array, queries: Array, count: int, radius: float) -> Array:
    if count < 1:
        raise ValueError(f"count must be at least 1, got {count}")
    rows, size, width = len(points), flat(points).shape[1] // 3, queries.shape[1]
    both = np.concatenate([points, fitted(queries, (rows, width, 3), points.dtype)], 1)
    out = np.empty((rows, width, count), np.int64)
    over_rows(_search, rows, size * width, flat(both), float(radius), out)
    return out


def neighbours(points: Array, queries: Array, count: int) -> Array:
    return within(points, queries, count, -1)
