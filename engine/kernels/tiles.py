"""The scratch space of the smooth warps: a few hundred points at a time, one row for each quantity.

A tile stays in the first-level cache however many anchors or waves pass over it. Its rows are a constant
distance apart, so LLVM sees that they cannot overlap and vectorises loops that touch many of them.
"""

from typing import Any

from .affine import carried_normal
from .runtime import Array, kernel
from .vectors import offset_at, plus, store, triple, vector_at

TILE = 256
_STRIDE = TILE + 16  # not a power of two, or the rows would compete for the same cache sets

# The first row of each quantity. Vectors take three rows, and the Jacobian nine.
POINT, MOVED, JACOBIAN, TOTAL, PEAK = 0, 3, 6, 15, 16
ANGLE = TOTAL  # the waves' row, in the place of one of the blend's
TILE_SIZE = 17 * _STRIDE


@kernel(inline=True)
def at(row: int, i: int) -> int:
    return row * _STRIDE + i


@kernel(inline=True)
def get(tile: Array, row: int, i: int) -> Any:
    return tile[at(row, i)], tile[at(row + 1, i)], tile[at(row + 2, i)]


@kernel(inline=True)
def put(tile: Array, row: int, i: int, vector: Any) -> None:
    tile[at(row, i)], tile[at(row + 1, i)], tile[at(row + 2, i)] = vector


@kernel("contract", inline=True)
def add(tile: Array, row: int, i: int, weight: Any, vector: Any) -> None:
    put(tile, row, i, plus(get(tile, row, i), weight, vector))


@kernel(inline=True)
def clear(tile: Array, first: int, last: int) -> None:
    """Zeroes rows `first` to `last - 1`."""
    for i in range(at(first, 0), at(last, 0)):
        tile[i] = 0


@kernel()
def load(tile: Array, cloud: Array, centre: Any, scale: Any) -> int:
    """Fills POINT from the start of a flat cloud, centred and scaled. Returns the number of points."""
    size = min(TILE, len(cloud) // 3)
    for i in range(size):
        x, y, z = offset_at(cloud, i, centre)
        put(tile, POINT, i, (x * scale, y * scale, z * scale))
    return size


@kernel()
def carry_normals(tile: Array, size: int, normals: Array, out: Array) -> None:
    """Maps the first `size` of some flat normals by JACOBIAN."""
    for i in range(min(size, TILE)):
        top, middle, bottom = get(tile, JACOBIAN, i), get(tile, JACOBIAN + 3, i), get(tile, JACOBIAN + 6, i)
        store(out, i, triple(out, carried_normal(top, middle, bottom, triple(tile, vector_at(normals, i)))))
