"""The kernel of PointWOLF's weighted blend of local affine maps."""

import math
from typing import Any

import numpy as np

from .lanes import exp2, larger, like
from .runtime import Array, checked_row, fitted, flat, kernel, over_rows
from .sphere import inverse, sphere_of
from .tiles import (
    JACOBIAN,
    MOVED,
    PEAK,
    POINT,
    TILE,
    TILE_SIZE,
    TOTAL,
    add,
    at,
    carry_normals,
    clear,
    get,
    load,
    put,
)
from .vectors import dot, offset_at, place, plus, store, triple

# The rows of an anchor's record. A weight is 2 ** sum(DECAY * (p - ANCHOR) ** 2).
_ANCHOR, _DECAY, _IMAGE, _MATRIX = 0, 1, 2, 3
_SAFE_DECAY = -15.0  # within the unit sphere, a gentler decay keeps every weight above 2**-60


@kernel("contract", inline=True)
def log_weight(point: Any, anchor: Any, decay: Any) -> Any:
    """The weight's logarithm, the point's offset from the anchor, and half the logarithm's gradient."""
    offset = point[0] - anchor[0], point[1] - anchor[1], point[2] - anchor[2]
    slope = decay[0] * offset[0], decay[1] * offset[1], decay[2] * offset[2]
    return dot(slope, offset), offset, slope


@kernel("contract", inline=True)
def unpack(tile: Array, record: Array) -> Any:
    rows = triple(tile, record[_MATRIX]), triple(tile, record[_MATRIX + 1]), triple(tile, record[_MATRIX + 2])
    return triple(tile, record[_ANCHOR]), triple(tile, record[_DECAY]), triple(tile, record[_IMAGE]), rows


@kernel("contract", inline=True)
def mapped(rows: Any, offset: Any, image: Any) -> Any:
    return plus(plus(plus(image, offset[0], rows[0]), offset[1], rows[1]), offset[2], rows[2])


@kernel("contract")
def _find_peaks(tile: Array, size: int, records: Array) -> None:
    """PEAK becomes each point's largest log-weight, which keeps a narrow kernel from underflowing."""
    for j in range(len(records)):
        anchor, decay, _, _ = unpack(tile, records[j])
        for i in range(size):
            logit = log_weight(get(tile, POINT, i), anchor, decay)[0]
            tile[at(PEAK, i)] = logit if j == 0 else larger(tile[at(PEAK, i)], logit)


@kernel("contract")
def blend_tile(tile: Array, size: int, records: Array, narrow: bool) -> None:
    """MOVED becomes the blended points, and TOTAL the reciprocal of the weights' sum."""
    if narrow:
        _find_peaks(tile, size, records)
    else:
        clear(tile, PEAK, PEAK + 1)
    clear(tile, MOVED, MOVED + 3)
    clear(tile, TOTAL, TOTAL + 1)
    for j in range(len(records)):
        anchor, decay, image, columns = unpack(tile, records[j])
        for i in range(min(size, TILE)):
            logit, offset, _ = log_weight(get(tile, POINT, i), anchor, decay)
            weight = exp2(logit - tile[at(PEAK, i)])
            tile[at(TOTAL, i)] += weight
            add(tile, MOVED, i, weight, mapped(columns, offset, image))
    for i in range(min(size, TILE)):
        tile[at(TOTAL, i)] = share = like(tile, 1) / tile[at(TOTAL, i)]
        x, y, z = get(tile, MOVED, i)
        put(tile, MOVED, i, (x * share, y * share, z * share))


@kernel("contract")
def _differentiate(tile: Array, size: int, records: Array) -> None:
    """JACOBIAN becomes sum_j w_j (A_j + (T_j(p) - p') grad(log w_j)^T)."""
    clear(tile, JACOBIAN, JACOBIAN + 9)
    for j in range(len(records)):
        anchor, decay, image, columns = unpack(tile, records[j])
        for i in range(min(size, TILE)):
            logit, offset, slope = log_weight(get(tile, POINT, i), anchor, decay)
            weight = exp2(logit - tile[at(PEAK, i)]) * tile[at(TOTAL, i)]
            pull = plus(mapped(columns, offset, image), like(tile, -1), get(tile, MOVED, i))
            gain = like(tile, 2 * math.log(2))
            add(tile, JACOBIAN, i, weight, plus((columns[0][0], columns[1][0], columns[2][0]), gain * pull[0], slope))
            add(
                tile,
                JACOBIAN + 3,
                i,
                weight,
                plus((columns[0][1], columns[1][1], columns[2][1]), gain * pull[1], slope),
            )
            add(
                tile,
                JACOBIAN + 6,
                i,
                weight,
                plus((columns[0][2], columns[1][2], columns[2][2]), gain * pull[2], slope),
            )


@kernel(inline=True)
def new_records(count: int) -> Array:
    return np.empty((count, _MATRIX + 3, 3))


@kernel()
def fill_records(
    cloud: Array, centre: Any, scale: Any, anchors: Array, matrix: Array, shift: Array, falloff: Array, records: Array
) -> bool:
    """Fills one cloud's records. Returns whether its weights could underflow."""
    narrow = False
    for j in range(len(records)):
        offset = offset_at(cloud, checked_row(anchors[j], len(cloud) // 3), centre)
        for axis in range(3):
            records[j, _ANCHOR, axis] = offset[axis] * scale
            records[j, _DECAY, axis] = falloff[j % len(falloff), axis] * (-0.5 / math.log(2))
            records[j, _IMAGE, axis] = records[j, _ANCHOR, axis] + shift[j, axis]
            for other in range(3):
                records[j, _MATRIX + axis, other] = matrix[j, other, axis]
            narrow |= records[j, _DECAY, axis] < _SAFE_DECAY
    return narrow


@kernel(inline=True)
def _store_moved(tile: Array, size: int, out: Array) -> None:
    for i in range(min(size, TILE)):
        store(out, i, triple(out, get(tile, MOVED, i)))


@kernel()
def _blend(
    first: int,
    last: int,
    points: Array,
    normals: Array | None,
    anchors: Array,
    matrix: Array,
    shift: Array,
    falloff: Array,
    normalize: bool,
    model: Any,
    out: Array,
    out_normals: Array | None,
) -> None:
    tile, records = np.empty(TILE_SIZE, type(model)), new_records(anchors.shape[1])
    for row in range(first, last):
        cloud, target = points[row], out[row]
        centre, radius = sphere_of(cloud, model)
        scale = inverse(radius)
        narrow = fill_records(cloud, centre, scale, anchors[row], matrix[row], shift[row], falloff[row], records)
        for start in range(0, len(cloud), 3 * TILE):
            size = load(tile, cloud[start:], centre, scale)
            blend_tile(tile, size, records, narrow)
            _store_moved(tile, size, target[start:])
            if normals is not None and out_normals is not None:
                _differentiate(tile, size, records)
                carry_normals(tile, size, normals[row, start:], out_normals[row, start:])
        origin, size_now = triple(out, (0, 0, 0)), like(out, 1)
        if normalize:
            origin, size_now = sphere_of(target, like(out, 0))
        factor = like(out, radius * inverse(size_now))
        place(target, origin, (factor, factor, factor), triple(out, centre), target)


def fitted_maps(rows: int, anchors: Array, matrix: Array, shift: Array, falloff: Array) -> tuple[Array, ...]:
    width = anchors.shape[1]
    return (
        fitted(anchors, (rows, width), np.int64),
        fitted(matrix, (rows, width, 3, 3)),
        fitted(shift, (rows, width, 3)),
        fitted(falloff, (rows, 1 if falloff.shape[1] == 1 else width, 3)),
    )


def blend(
    points: Array,
    normals: Array | None,
    anchors: Array,
    matrix: Array,
    shift: Array,
    falloff: Array,
    normalize: bool,
    double: bool,
) -> tuple[Array, Array | None]:
    (rows, count), width = points.shape[:2], anchors.shape[1]
    out = np.empty(points.shape, points.dtype)
    out_normals = None if normals is None else np.empty(points.shape, points.dtype)
    over_rows(
        _blend,
        rows,
        count * (width + 3),
        flat(points),
        None if normals is None else flat(fitted(normals, points.shape, points.dtype)),
        *fitted_maps(rows, anchors, matrix, shift, falloff),
        normalize,
        0.0 if double else points.dtype.type(0),
        flat(out),
        None if out_normals is None else flat(out_normals),
    )
    return out, out_normals
