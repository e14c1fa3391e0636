"""Kernels of the neighbour searches.

Both keep a query's lowest keys: (distance, row) for the nearest points, and the row alone for those within a radius.
Points are sorted along a Z-order curve into the leaves of a binary tree of boxes, and a query skips each box that
cannot hold a lower key than it has. Where sorting would not pay, the points keep their order.
"""

from typing import Any

import numpy as np

from ..constants import GRID, WORD
from .boxes import bound, sort_in_z_order, square_gap
from .grid import FAR, cell_at, snap
from .lanes import square_length
from .runtime import Array, fitted, flat, kernel, over_rows

_SORTED_LEAF, _UNSORTED_LEAF = 32, 256
_NONE = 2**62  # above every key
_FIRST_ROW = 6  # below a box's six faces


@kernel(inline=True)
def _key(square: Any, row: Any, limit: int) -> int:
    if limit < 0:
        return int(square * WORD + row)
    return int(row) if square <= limit else _NONE


@kernel()
def _tree(cells: Array, rows: Array, leaves: int) -> Array:
    """The box and the lowest row of each node. Node n has the children 2n and 2n + 1."""
    boxes = np.empty((_FIRST_ROW + 1, 2 * leaves), np.int32)
    for leaf in range(leaves):
        first, last = leaf * len(rows) // leaves, (leaf + 1) * len(rows) // leaves
        bound(cells, first, last, boxes, leaves + leaf)
        boxes[_FIRST_ROW, leaves + leaf] = rows[first:last].min()
    for node in range(leaves - 1, 0, -1):
        for line in range(len(boxes)):
            left, right = boxes[line, 2 * node], boxes[line, 2 * node + 1]
            boxes[line, node] = max(left, right) if 3 <= line < _FIRST_ROW else min(left, right)
    return boxes


@kernel(inline=True)
def _keys(cells: Array, rows: Array, first: int, last: int, centre: Any, limit: int, keys: Array) -> Array:
    """The keys of the points `first` to `last - 1`, at the start of `keys`."""
    for place in range(last - first):
        i = np.uint64(first + place)
        square = square_length(cells[0, i] - centre[0], cells[1, i] - centre[1], cells[2, i] - centre[2])
        keys[place] = _key(square, rows[i], limit)
    return keys[: last - first]


@kernel(inline=True)
def _merge(keys: Array, best: Array, filled: int) -> int:
    """Inserts `keys` into the sorted `best`, of which `filled` places are taken. Returns how many are then."""
    end = len(best) - 1
    for place in range(len(keys)):
        key = keys[place]
        if key < best[np.uint64(end)]:
            slot = min(filled, end)
            filled = slot + 1
            while slot > 0 and best[np.uint64(slot - 1)] > key:
                best[np.uint64(slot)] = best[np.uint64(slot - 1)]
                slot -= 1
            best[np.uint64(slot)] = key
    return filled


@kernel()
def _sorting_pays(size: int, queries: int, count: int, limit: int) -> bool:
    """In their own order, the points are read until `count` lie within the radius, which is soon if it is large."""
    if limit < 0:
        return queries >= 64 and size > 96
    share = 3 * (limit + 1) / GRID**2  # roughly, for a surface
    return queries >= 64 and min(size, count / share) > 4000


@kernel()
def _search(first: int, last: int, both: Array, radius: float, out: Array) -> None:
    _, queries, count = out.shape
    size = both.shape[1] // 3 - queries
    snapped, keys = np.empty((3, size + queries), np.int32), np.empty(_UNSORTED_LEAF, np.int64)
    nodes, bounds, best = np.empty(64, np.int64), np.empty(64, np.int64), np.empty(min(count, size), np.int64)
    for row in range(first, last):
        reach = snap(both[row], snapped) * radius
        limit = -1 if radius < 0 else int(reach * reach) if reach * reach < FAR else int(FAR)
        cells, sorting, leaves = snapped[:, :size].copy(), _sorting_pays(size, queries, count, limit), 1
        rows = sort_in_z_order(cells) if sorting else np.arange(size).astype(np.int32)
        while leaves * (_SORTED_LEAF if sorting else _UNSORTED_LEAF) < size:
            leaves *= 2
        boxes = _tree(cells, rows, leaves)
        for query in range(queries):
            centre = cell_at(snapped, size + query)
            best[:] = _NONE
            nodes[0], bounds[0], depth, filled = 1, 0, 1, 0
            while depth > 0:
                depth -= 1
                node = nodes[depth]
                if bounds[depth] >= best[-1]:
                    continue
                if node >= leaves:
                    start, stop = (node - leaves) * size // leaves, (node - leaves + 1) * size // leaves
                    filled = _merge(_keys(cells, rows, start, stop, centre, limit, keys), best, filled)
                    continue
                left = _key(square_gap(boxes, 2 * node, centre), boxes[_FIRST_ROW, 2 * node], limit)
                right = _key(square_gap(boxes, 2 * node + 1, centre), boxes[_FIRST_ROW, 2 * node + 1], limit)
                nodes[depth], bounds[depth] = 2 * node + (left <= right), max(left, right)
                nodes[depth + 1], bounds[depth + 1] = 2 * node + (left > right), min(left, right)
                depth += 2
            for i in range(count):
                if i < filled:
                    out[row, query, i] = best[i] & WORD - 1
                else:
                    out[row, query, i] = out[row, query, i - size] if radius < 0 else best[0] & WORD - 1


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
