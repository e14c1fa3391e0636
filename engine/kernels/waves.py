"""The kernel of the displacement by a sum of plane waves."""

import math

import numpy as np

from .lanes import sin_turns
from .runtime import Array, fitted, flat, kernel, over_rows
from .tiles import JACOBIAN, MOVED, POINT, TILE, TILE_SIZE, add, at, carry_normals, clear, get, load
from .vectors import centroid, dot, plus, store, triple, vector_at


@kernel("contract")
def _waves(
    first: int,
    last: int,
    points: Array,
    normals: Array | None,
    frequency: Array,
    phase: Array,
    amplitude: Array,
    out: Array,
    out_normals: Array | None,
) -> None:
    tile, angles = np.empty(TILE_SIZE), np.empty(TILE)
    for row in range(first, last):
        centre = centroid(points[row])
        for start in range(0, points.shape[1], 3 * TILE):
            source, target = points[row, start:], out[row, start:]
            size = min(load(tile, source, centre, 1.0), TILE)
            clear(tile, MOVED, MOVED + 3 if normals is None else JACOBIAN + 9)
            for wave in range(phase.shape[1]):
                cycles, push = triple(tile, frequency[row, wave]), triple(tile, amplitude[row, wave])
                offset = phase[row, wave]
                for i in range(size):  # short loops overlap their iterations better than one long one
                    turns = dot(cycles, get(tile, POINT, i)) + offset
                    angles[i] = turns - np.rint(turns)
                for i in range(size):
                    add(tile, MOVED, i, sin_turns(angles[i]), push)
                for i in range(0 if normals is None else size):
                    slope = 2 * math.pi * sin_turns(0.25 - abs(angles[i]))
                    add(tile, JACOBIAN, i, slope * push[0], cycles)
                    add(tile, JACOBIAN + 3, i, slope * push[1], cycles)
                    add(tile, JACOBIAN + 6, i, slope * push[2], cycles)
            for i in range(size):
                store(target, i, triple(out, plus(vector_at(source, i), 1.0, get(tile, MOVED, i))))
            if normals is not None and out_normals is not None:
                for diagonal in range(JACOBIAN, JACOBIAN + 9, 4):
                    for i in range(size):
                        tile[at(diagonal, i)] += 1
                carry_normals(tile, size, normals[row, start:], out_normals[row, start:])


def waves(
    points: Array, normals: Array | None, frequency: Array, phase: Array, amplitude: Array
) -> tuple[Array, Array | None]:
    (rows, count), width = points.shape[:2], phase.shape[1]
    out = np.empty(points.shape, points.dtype)
    out_normals = None if normals is None else np.empty(points.shape, points.dtype)
    over_rows(
        _waves,
        rows,
        count * width,
        flat(points),
        None if normals is None else flat(fitted(normals, points.shape, points.dtype)),
        fitted(frequency, (rows, width, 3)),
        fitted(phase, (rows, width)),
        fitted(amplitude, (rows, width, 3)),
        flat(out),
        None if out_normals is None else flat(out_normals),
    )
    return out, out_normals
