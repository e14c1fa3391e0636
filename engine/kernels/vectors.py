"""Loops and helpers over a flat cloud: x, y and z of each point in turn. One point is a tuple, in registers."""

from typing import Any

import numpy as np

from .lanes import SCRATCH, like, scratch
from .runtime import Array, kernel

# Work that treats each coordinate alone runs over strips of this many, beside a strip that repeats a vector.
# That saves separating x, y and z.
_STRIP = SCRATCH // 3


@kernel(inline=True)
def vector_at(cloud: Array, i: int) -> Any:
    return cloud[3 * i], cloud[3 * i + 1], cloud[3 * i + 2]


@kernel(inline=True)
def offset_at(cloud: Array, i: int, origin: Any) -> Any:
    """Point i less `origin`, in the wider of their two types."""
    x, y, z = vector_at(cloud, i)
    return x - origin[0], y - origin[1], z - origin[2]


@kernel(inline=True)
def store(cloud: Array, i: int, vector: Any) -> None:
    cloud[3 * i], cloud[3 * i + 1], cloud[3 * i + 2] = vector


@kernel(inline=True)
def triple(model: Any, values: Any) -> Any:
    """The first three of `values` in the type of `model`."""
    return like(model, values[0]), like(model, values[1]), like(model, values[2])


@kernel("contract", inline=True)
def dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel("contract", inline=True)
def plus(vector: Any, weight: Any, other: Any) -> Any:
    """vector + weight * other."""
    return vector[0] + weight * other[0], vector[1] + weight * other[1], vector[2] + weight * other[2]


@kernel(inline=True)
def _repeated(vectors: Any, strips: Array) -> Array:
    for number, vector in enumerate(vectors):
        for i in range(_STRIP // 3):
            store(strips, number * _STRIP // 3 + i, vector)
    return strips


@kernel(inline=True)
def _place_strip(cloud: Array, start: int, size: int, strips: Array, out: Array) -> None:
    for i in range(size):
        at = np.uint64(start + i)  # an unsigned index needs no test for wrapping round
        out[at] = (cloud[at] - strips[i]) * strips[_STRIP + i] + strips[2 * _STRIP + i]


@kernel(inline=True)
def _sum_strip(cloud: Array, start: int, size: int, strips: Array) -> None:
    for i in range(size):
        strips[_STRIP + i] += cloud[np.uint64(start + i)] - strips[i]


@kernel()
def place(cloud: Array, origin: Any, scale: Any, shift: Any, out: Array | None) -> None:
    """Writes `(cloud - origin) * scale + shift` to `out`, or to `cloud` itself. It rounds as torch does."""
    strips = _repeated((origin, scale, shift), scratch(origin[0]))
    target = cloud if out is None else out
    whole, rest = divmod(len(cloud), _STRIP)
    for strip in range(whole):
        _place_strip(cloud, strip * _STRIP, _STRIP, strips, target)  # of constant length, so it unrolls
    _place_strip(cloud, whole * _STRIP, rest, strips, target)


@kernel()
def centroid(cloud: Array) -> Any:
    """In float64. Summing offsets from the first point makes identical points give exactly that point."""
    origin = triple(0.0, cloud)
    strips = _repeated((origin, (0.0, 0.0, 0.0)), scratch(0.0))
    whole, rest = divmod(len(cloud), _STRIP)
    for strip in range(whole):
        _sum_strip(cloud, strip * _STRIP, _STRIP, strips)
    _sum_strip(cloud, whole * _STRIP, rest, strips)
    total = (0.0, 0.0, 0.0)
    for i in range(_STRIP // 3):
        total = plus(total, 1.0, vector_at(strips, _STRIP // 3 + i))
    return plus(origin, 3 / len(cloud), total)
