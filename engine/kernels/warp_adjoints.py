"""The backward passes of the smooth warps, as `adjoints` describes them. They leave normals to the definitions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import adjoints, affine, sphere
from . import blend as forward
from .adjoints import Gradients
from .blend import blend_tile, fill_records, log_weight, mapped, new_records, unpack
from .lanes import exp2, like, sin_turns
from .runtime import Array, fitted, flat, kernel, over_rows
from .sphere import sphere_of
from .tiles import ANGLE, JACOBIAN, MOVED, PEAK, POINT, TILE, TILE_SIZE, TOTAL, add, at, clear, get, load, put
from .vectors import dot, plus, store, summed, triple, vector_at
from .waves import fill_angles, fitted_waves, slope_at, suits_float32

# In the Jacobian's place: the gradient that arrives, the one that leaves, and room for a step between.
_GIVEN, _PASSED, _BETWEEN = JACOBIAN, JACOBIAN + 3, JACOBIAN + 6


@kernel(inline=True)
def _load_gradient(tile: Array, size: int, grad: Array) -> None:
    for i in range(min(size, TILE)):
        put(tile, _GIVEN, i, triple(tile, vector_at(grad, i)))
    clear(tile, _PASSED, _PASSED + 3)


@kernel(inline=True)
def _accumulate(sums: Array, vector: Any) -> None:
    store(sums, 0, plus(vector_at(sums, 0), 1.0, vector))


@kernel("contract")
def _pull_through(tile: Array, size: int, record: Array) -> None:
    """Adds one anchor's part to PASSED. BETWEEN becomes its weight, and the gradient of the weight's logarithm."""
    anchor, decay, image, columns = unpack(tile, record)
    for i in range(min(size, TILE)):
        logit, offset, _ = log_weight(get(tile, POINT, i), anchor, decay)
        tile[at(_BETWEEN, i)] = weight = exp2(logit - tile[at(PEAK, i)]) * tile[at(TOTAL, i)]
        gap = plus(mapped(columns, offset, image), like(tile, -1), get(tile, MOVED, i))
        tile[at(_BETWEEN + 1, i)] = weight * dot(get(tile, _GIVEN, i), gap)
    for i in range(min(size, TILE)):
        pull, slope = get(tile, _GIVEN, i), log_weight(get(tile, POINT, i), anchor, decay)[2]
        add(
            tile,
            _PASSED,
            i,
            tile[at(_BETWEEN, i)],
            (dot(columns[0], pull), dot(columns[1], pull), dot(columns[2], pull)),
        )
        add(tile, _PASSED, i, tile[at(_BETWEEN + 1, i)] * like(tile, 2 * math.log(2)), slope)


@kernel("contract")
def _sum_moments(tile: Array, size: int, record: Array, sums: Array) -> None:
    """Adds to `sums` the gradients of an anchor's matrix and shift, then two moments of its logarithms' gradient."""
    anchor = unpack(tile, record)[0]
    top = middle = bottom = total = first = second = triple(tile, (0, 0, 0))
    for i in range(min(size, TILE)):
        offset = plus(get(tile, POINT, i), like(tile, -1), anchor)
        (x, y, z), weight = get(tile, _GIVEN, i), tile[at(_BETWEEN, i)]
        top, middle = summed(top, weight * x, offset), summed(middle, weight * y, offset)
        bottom, total = summed(bottom, weight * z, offset), summed(total, weight, (x, y, z))
    for i in range(min(size, TILE)):
        x, y, z = plus(get(tile, POINT, i), like(tile, -1), anchor)
        first = summed(first, tile[at(_BETWEEN + 1, i)], (x, y, z))
        second = summed(second, tile[at(_BETWEEN + 1, i)], (x * x, y * y, z * z))
    for line, vector in enumerate((top, middle, bottom, total, first, second)):
        _accumulate(sums[line], vector)


@kernel()
def _blend(
    first: int,
    last: int,
    grad: Array,
    unit: Array,
    anchors: Array,
    matrix: Array,
    shift: Array,
    falloff: Array,
    out: Array,
    sums: Array,
) -> None:
    tile, records, origin = np.empty(TILE_SIZE, unit.dtype), new_records(anchors.shape[1]), triple(unit, (0, 0, 0))
    for row in range(first, last):
        cloud, target, one = unit[row], out[row], like(unit, 1)
        narrow = fill_records(cloud, origin, one, anchors[row], matrix[row], shift[row], falloff[row], records)
        for start in range(0, len(cloud), 3 * TILE):
            size, passed = load(tile, cloud[start:], origin, one), target[start:]
            blend_tile(tile, size, records, narrow)
            _load_gradient(tile, size, grad[row, start:])
            for j in range(len(records)):
                _pull_through(tile, size, records[j])
                _sum_moments(tile, size, records[j], sums[row, j])
            for i in range(min(size, TILE)):
                store(passed, i, get(tile, _PASSED, i))
        for j in range(len(records)):  # an anchor is also a point
            to_shift, moment, steepness = sums[row, j, 3], sums[row, j, 4], falloff[row, j % falloff.shape[1]]
            for axis in range(3):
                mapped_back = dot(matrix[row, j, :, axis], to_shift)
                target[3 * anchors[row, j] + axis] += to_shift[axis] - mapped_back + steepness[axis] * moment[axis]


def blend(
    wanted: Sequence[bool],
    grad: Array,
    to_normals: Array | None,
    points: Array,
    _: Array | None,
    anchors: Array,
    matrix: Array,
    shift: Array,
    falloff: Array,
    normalize: bool,
    double: bool,
) -> Gradients | None:
    """The blend is a chain: into the unit sphere, the warp, into the unit sphere again if asked, and back."""
    if to_normals is not None:
        return None
    points, grad = (fitted(array, points.shape, np.float64 if double else points.dtype) for array in (points, grad))
    unit, radius, centre = sphere.unit_sphere(points)
    warped = forward.blend(unit, None, anchors, matrix, shift, falloff, False, double)[0]
    result = sphere.unit_sphere(warped)[0] if normalize and wanted[0] else warped
    _, to_radius, to_centre = adjoints.scale_shift([False, True], grad, result, radius, centre)
    grad = affine.scale_shift(grad, radius, None)
    if normalize:
        (grad,) = adjoints.unit_sphere([True], grad, None, None, warped)

    (rows, count), width = points.shape[:2], anchors.shape[1]
    to_unit, sums = np.empty_like(unit), np.zeros((rows, width, 6, 3))
    maps = forward.fitted_maps(rows, anchors, matrix, shift, falloff)
    over_rows(_blend, rows, count * (3 * width + 3), flat(grad), flat(unit), *maps, flat(to_unit), sums)
    to_points = adjoints.unit_sphere([True], to_unit, to_radius, to_centre, points)[0] if wanted[0] else None
    return to_points, None, None, sums[:, :, :3], sums[:, :, 3], -0.5 * sums[:, :, 5]


@kernel("reassoc", "contract")
def _pull_through_wave(tile: Array, size: int, cycles: Any, push: Any, learning: bool, sums: Array) -> None:
    """Adds a wave's part to PASSED, and to `sums` the gradients of its phase and, if `learning`, its two vectors."""
    to_phase, to_cycles, to_push = like(tile, 0), triple(tile, (0, 0, 0)), triple(tile, (0, 0, 0))
    for i in range(min(size, TILE)):
        tile[at(_BETWEEN, i)] = slope = slope_at(tile, i) * dot(get(tile, _GIVEN, i), push)
        add(tile, _PASSED, i, slope, cycles)
        to_phase += slope
    for i in range(min(size, TILE) if learning else 0):
        to_cycles = summed(to_cycles, tile[at(_BETWEEN, i)], get(tile, POINT, i))
        to_push = summed(to_push, sin_turns(tile[at(ANGLE, i)]), get(tile, _GIVEN, i))
    _accumulate(sums[0], to_cycles)
    _accumulate(sums[1], to_push)
    sums[2, 0] += to_phase


@kernel()
def _pull_through_waves(
    tile: Array, grad: Array, cloud: Array, centre: Any, waves: Any, learning: bool, out: Array, sums: Array
) -> None:
    frequency, phase, amplitude = waves
    for start in range(0, len(cloud), 3 * TILE):
        size, target = load(tile, cloud[start:], centre, 1.0), out[start:]
        _load_gradient(tile, size, grad[start:])
        for wave in range(len(phase)):
            cycles = triple(tile, frequency[wave])
            fill_angles(tile, size, cycles, phase[wave])
            _pull_through_wave(tile, size, cycles, triple(tile, amplitude[wave]), learning, sums[wave])
        for i in range(min(size, TILE)):
            store(target, i, triple(out, plus(get(tile, _GIVEN, i), like(tile, 1), get(tile, _PASSED, i))))


@kernel()
def _waves(
    first: int, last: int, grad: Array, points: Array, waves: Any, learning: bool, out: Array, sums: Array
) -> None:
    own, double = np.empty(TILE_SIZE, points.dtype), np.empty(TILE_SIZE)
    for row in range(first, last):
        (centre, radius), its = sphere_of(points[row], 0.0), (waves[0][row], waves[1][row], waves[2][row])
        if suits_float32(radius, its[0], its[2]):
            _pull_through_waves(own, grad[row], points[row], centre, its, learning, out[row], sums[row])
        else:
            _pull_through_waves(double, grad[row], points[row], centre, its, learning, out[row], sums[row])


def waves(
    wanted: Sequence[bool],
    grad: Array,
    to_normals: Array | None,
    points: Array,
    _: Array | None,
    frequency: Array,
    phase: Array,
    amplitude: Array,
) -> Gradients | None:
    if to_normals is not None:
        return None
    (rows, count), width = points.shape[:2], phase.shape[1]
    out, sums = np.empty(points.shape, points.dtype), np.zeros((rows, width, 3, 3))
    given = fitted_waves(rows, frequency, phase, amplitude)
    over_rows(_waves, rows, 2 * count * width, flat(grad), flat(points), given, any(wanted[2:]), flat(out), sums)
    to_phase = sums[:, :, 2, 0]
    through_centroid = (to_phase[:, :, None] * given[0]).sum(1) / -count
    return affine.scale_shift(out, None, through_centroid), None, sums[:, :, 0], to_phase, sums[:, :, 1]
