"""The kernel of the displacement by a sum of plane waves."""

import math
from typing import Any

import numpy as np

from .lanes import like, sin_turns
from .runtime import Array, fitted, flat, kernel, over_rows
from .sphere import sphere_of
from .tiles import ANGLE, JACOBIAN, MOVED, POINT, TILE, TILE_SIZE, add, at, carry_normals, clear, get, load
from .vectors import dot, plus, store, triple, vector_at

_MOST_CYCLES, _MOST_SWAY = 16, 3  # within these, float32 errs by about a millionth of the radius


@kernel()
def suits_float32(radius: float, frequency: Array, amplitude: Array) -> bool:
    """A phase's rounding grows with the cycles across the cloud, and moves a point by that share of the amplitude."""
    cycles = sway = 0.0
    for wave in range(len(frequency)):
        cycles = max(cycles, radius * np.sqrt(dot(frequency[wave], frequency[wave])))
        sway += np.sqrt(dot(amplitude[wave], amplitude[wave]))
    return cycles <= _MOST_CYCLES and sway * (cycles + 1) <= _MOST_SWAY * radius


@kernel("contract", inline=True)
def fill_angles(tile: Array, size: int, cycles: Any, phase: float) -> None:
    """ANGLE becomes a wave's phase at each point, in turns within a half of 0."""
    offset = like(tile, phase - np.rint(phase))
    for i in range(min(size, TILE)):  # short loops overlap their iterations better than one long one
        turns = dot(cycles, get(tile, POINT, i)) + offset
        tile[at(ANGLE, i)] = turns - np.rint(turns)


@kernel("contract", inline=True)
def slope_at(tile: Array, i: int) -> Any:
    """The derivative of a wave's sine by its ANGLE."""
    return like(tile, 2 * math.pi) * sin_turns(like(tile, 0.25) - abs(tile[at(ANGLE, i)]))


@kernel("contract")
def _displace(
    tile: Array,
    cloud: Array,
    centre: Any,
    normals: Array | None,
    frequency: Array,
    phase: Array,
    amplitude: Array,
    out: Array,
    out_normals: Array | None,
) -> None:
    """One cloud, in the precision of `tile`."""
    for start in range(0, len(cloud), 3 * TILE):
        source, target = cloud[start:], out[start:]
        size = min(load(tile, source, centre, 1.0), TILE)
        clear(tile, MOVED, MOVED + 3 if normals is None else JACOBIAN + 9)
        for wave in range(len(phase)):
            cycles, push = triple(tile, frequency[wave]), triple(tile, amplitude[wave])
            fill_angles(tile, size, cycles, phase[wave])
            for i in range(size):
                add(tile, MOVED, i, sin_turns(tile[at(ANGLE, i)]), push)
            for i in range(0 if normals is None else size):
                slope = slope_at(tile, i)
                add(tile, JACOBIAN, i, slope * push[0], cycles)
                add(tile, JACOBIAN + 3, i, slope * push[1], cycles)
                add(tile, JACOBIAN + 6, i, slope * push[2], cycles)
        for i in range(size):
            store(target, i, triple(out, plus(vector_at(source, i), like(tile, 1), get(tile, MOVED, i))))
        if normals is not None and out_normals is not None:
            for diagonal in range(JACOBIAN, JACOBIAN + 9, 4):
                for i in range(size):
                    tile[at(diagonal, i)] += 1
            carry_normals(tile, size, normals[start:], out_normals[start:])


@kernel()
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
    own, double = np.empty(TILE_SIZE, points.dtype), np.empty(TILE_SIZE)
    for row in range(first, last):
        centre, radius = sphere_of(points[row], 0.0)
        source = points[row], centre, _row_of(normals, row), frequency[row], phase[row], amplitude[row]
        if suits_float32(radius, frequency[row], amplitude[row]):
            _displace(own, *source, out[row], _row_of(out_normals, row))
        else:
            _displace(double, *source, out[row], _row_of(out_normals, row))


@kernel(inline=True)
def _row_of(values: Array | None, row: int) -> Array | None:
    if values is None:
        return None
    return values[row]


def fitted_waves(rows: int, frequency: Array, phase: Array, amplitude: Array) -> tuple[Array, Array, Array]:
    width = phase.shape[1]
    return fitted(frequency, (rows, width, 3)), fitted(phase, (rows, width)), fitted(amplitude, (rows, width, 3))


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
        *fitted_waves(rows, frequency, phase, amplitude),
        flat(out),
        None if out_normals is None else flat(out_normals),
    )
    return out, out_normals
