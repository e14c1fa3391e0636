"""Loops and helpers over a flat cloud: x, y and z of each point in turn. One point is a tuple, in registers."""

from typing import Any

from .lanes import larger, like, scratch, smaller
from .runtime import Array, kernel
from .strips import STRIP, repeated, store_strip, strip_at, strip_sum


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


@kernel("reassoc", "contract", inline=True)
def summed(total: Any, weight: Any, vector: Any) -> Any:
    """`plus` for a running total, whose terms may be added in any order so that the loop vectorises."""
    return total[0] + weight * vector[0], total[1] + weight * vector[1], total[2] + weight * vector[2]


@kernel(inline=True)
def place(cloud: Array, origin: Any, scale: Any, shift: Any, out: Array) -> Any:
    """Writes `(cloud - origin) * scale + shift` to `out`, which may be `cloud`. It rounds as torch does.

    Returns the sum of the squares of `cloud - origin`, which costs nothing if it is not used.
    """
    whole = len(cloud) // STRIP * STRIP
    origins, scales, shifts = repeated(origin), repeated(scale), repeated(shift)
    squares = origins - origins
    for start in range(0, whole, STRIP):
        offsets = strip_at(cloud, start, origin[0]) - origins
        squares = squares + offsets * offsets
        store_strip(out, start, offsets * scales + shifts)
    total = strip_sum(squares)
    for i in range(whole // 3, len(cloud) // 3):
        x, y, z = offset_at(cloud, i, origin)
        total += x * x + y * y + z * z
        store(out, i, (x * scale[0] + shift[0], y * scale[1] + shift[1], z * scale[2] + shift[2]))
    return total


@kernel()
def centroid(cloud: Array) -> Any:
    """In float64. Summing offsets from the first point makes identical points give exactly that point."""
    whole, origin, total = len(cloud) // STRIP * STRIP, triple(0.0, cloud), (0.0, 0.0, 0.0)
    origins, strip, sums = repeated(origin), repeated(total), scratch(0.0)
    for start in range(0, whole, STRIP):
        strip = strip + (strip_at(cloud, start, 0.0) - origins)
    store_strip(sums, 0, strip)
    for i in range(len(cloud) // 3 - whole // 3):
        store(sums, i, plus(vector_at(sums, i), 1.0, offset_at(cloud, whole // 3 + i, origin)))
    for i in range(STRIP // 3):
        total = plus(total, 1.0, vector_at(sums, i))
    return plus(origin, 3 / len(cloud), total)


@kernel(inline=True)
def _widened(low: Any, high: Any, point: Any) -> Any:
    x, y, z = point
    low = smaller(low[0], x), smaller(low[1], y), smaller(low[2], z)
    return low, (larger(high[0], x), larger(high[1], y), larger(high[2], z))


@kernel()
def extent(cloud: Array) -> Any:
    """The low and the high corner of the bounding box."""
    whole, low = len(cloud) // STRIP * STRIP, triple(cloud, cloud)
    high, lows, highs, corners = low, repeated(low), repeated(low), scratch(low[0])
    for start in range(0, whole, STRIP):
        strip = strip_at(cloud, start, low[0])
        lows, highs = min(lows, strip), max(highs, strip)
    store_strip(corners, 0, lows)
    store_strip(corners, STRIP, highs)
    for i in range(2 * STRIP // 3):
        low, high = _widened(low, high, vector_at(corners, i))
    for i in range(whole // 3, len(cloud) // 3):
        low, high = _widened(low, high, vector_at(cloud, i))
    return low, high
