"""Kernels that mark some of a cloud's points, and act on the marked ones."""

import numpy as np

from .grid import FAR, approach, cell_at, snap
from .lanes import copy_run
from .rows import as_words
from .runtime import Array, checked_row, fitted, flat, kernel, over_rows
from .selection import list_marked, mark_lowest_of


@kernel()
def _mark_lowest(first: int, last: int, scores: Array, count: Array, out: Array) -> None:
    for row in range(first, last):
        mark_lowest_of(scores[row], int(np.rint(count[row])), out[row])


def mark_lowest(scores: Array, count: Array) -> Array:
    rows, size = scores.shape
    out = np.empty((rows, size), np.bool_)
    over_rows(_mark_lowest, rows, 2 * size, fitted(scores, scores.shape, np.int32), fitted(count, (rows,)), out)
    return out


@kernel()
def _mark_ball(first: int, last: int, points: Array, centre: Array, radius: Array, out: Array) -> None:
    size = out.shape[1]
    cells, squares = np.empty((3, size), np.int32), np.empty(size, np.int32)
    for row in range(first, last):
        reach = snap(points[row], cells) * radius[row]
        squares[:] = FAR
        approach(cells, squares, 0, size, cell_at(cells, checked_row(centre[row, 0], size)))
        for i in range(size):
            out[row, i] = squares[i] <= reach * reach


def mark_ball(points: Array, centre: Array, radius: Array) -> Array:
    rows, size = points.shape[:2]
    out = np.empty((rows, size), np.bool_)
    over_rows(
        _mark_ball, rows, 2 * size, flat(points), fitted(centre, (rows, 1), np.int64), fitted(radius, (rows,)), out
    )
    return out


@kernel()
def _tally(first: int, last: int, marks: Array, out: Array) -> None:
    for row in range(first, last):
        total = 0
        for i in range(marks.shape[1]):
            total += marks[row, i]
            out[row, i] = total


def tally(marks: Array) -> Array:
    out = np.empty(marks.shape, np.int64)
    over_rows(_tally, len(marks), marks.shape[1], fitted(marks, marks.shape, np.bool_), out)
    return out


@kernel()
def _marked_rows(first: int, last: int, marks: Array, places: Array, out: Array) -> None:
    found = np.empty(marks.shape[1] + 1, np.int64)
    for row in range(first, last):
        count = list_marked(marks[row], found)
        if count == 0:
            found[0], count = 0, 1
        for i in range(places.shape[1]):
            place = places[row, i]
            out[row, i] = found[np.uint64(place if 0 <= place < count else place % count)]


def marked_rows(marks: Array, places: Array) -> Array:
    rows, size = marks.shape
    out = np.empty((rows, places.shape[1]), np.int64)
    over_rows(
        _marked_rows, rows, 2 * size, fitted(marks, marks.shape, np.bool_), fitted(places, out.shape, np.int64), out
    )
    return out


@kernel()
def _splice(first: int, last: int, field: Array, donor: Array, index: Array, marks: Array, out: Array) -> None:
    size, width = donor.shape[1:]
    found = np.empty(size, np.int64)
    for row in range(first, last):
        copy_run(field[row], 0, size * width, out[row], 0)
        for place in range(list_marked(marks[row], found)):
            at = np.uint64(found[place])
            source = np.uint64(checked_row(index[row, at], size))
            for column in range(width):
                out[row, at, column] = donor[row, source, column]


def splice(field: Array, donor: Array, index: Array, marks: Array) -> Array:
    out, shape = np.empty(field.shape, field.dtype), field.shape[:2]
    if out.size:
        sources = [as_words(fitted(source, out.shape, out.dtype)) for source in (field, donor)]
        choices = fitted(index, shape, np.int64), fitted(marks, shape, np.bool_)
        over_rows(_splice, len(out), out[0].size, *sources, *choices, as_words(out))
    return out


@kernel()
def _carve(first: int, last: int, points: Array, places: Array, holes: Array, out: Array) -> None:
    size = out.shape[1]
    cells, scores = np.empty((3, size), np.int32), np.empty(size, np.int32)
    left, rows = np.empty(size, np.bool_), np.zeros(size, np.int32)
    for row in range(first, last):
        snap(points[row], cells)
        gone, lots, count = out[row], holes[row], 0
        gone[:] = False
        for hole in range(places.shape[1]):
            before, count = count, 0
            for i in range(len(lots)):
                count += lots[i] <= hole
            if count == before or before >= size:
                continue
            np.logical_not(gone, left)
            centre = rows[places[row, hole] % list_marked(left, rows)]
            scores[:] = FAR
            approach(cells, scores, 0, size, cell_at(cells, centre))
            for i in range(size):
                scores[i] |= -np.int32(gone[i])
            mark_lowest_of(scores, count, gone)


def carve(points: Array, places: Array, holes: Array) -> Array:
    rows, size = points.shape[:2]
    out, places = np.empty((rows, size), np.bool_), fitted(places, (rows, places.shape[1]), np.int64)
    over_rows(_carve, rows, 10 * size, flat(points), places, fitted(holes, (rows, holes.shape[1]), np.int64), out)
    return out


def marked_share(marks: Array) -> Array:
    share: Array = marks.sum(1, np.uint32) / marks.shape[1]
    return share
