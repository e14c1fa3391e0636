"""Kernels of the random draws."""

from typing import Any

import numpy as np

from ..constants import (
    COUNTER_PERIOD,
    COUNTER_STEP,
    KEY_0,
    KEY_1,
    KEY_2,
    LATTICE,
    PRIME,
    SPLIT_STREAM,
    STREAM_STEP,
    WORD,
)
from .lanes import larger, like, log, sincos, smaller
from .runtime import Array, fitted, kernel, over_rows

_TILE = 512
_UNIT_INTERVAL = np.array([[0.0], [1.0]])
_PRIME, _SHIFT = np.uint64(PRIME), np.uint64(31)


@kernel(inline=True)
def _key(seed: int, recipe: tuple[int, int, int]) -> int:
    modulus, multiplier, offset = recipe
    return (seed % modulus * multiplier + offset) % modulus


@kernel()
def keys_of(seed: int, stream: int) -> Any:
    offset = stream * STREAM_STEP % KEY_1[0]
    return np.uint32(_key(seed, KEY_0)), np.uint32(_key(seed, KEY_1) + offset), np.uint32(_key(seed, KEY_2))


@kernel(inline=True)
def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    """(a * b + c) mod PRIME without a division: 2**31 is 1 mod PRIME, so the high part folds onto the low."""
    wide = np.uint64(a) * np.uint64(b) + np.uint64(c)
    folded = np.uint32((wide & _PRIME) + (wide >> _SHIFT))
    return min(folded, np.uint32(folded - _PRIME))


@kernel(inline=True)
def bits_at(keys: Any, counter: int) -> Any:
    y = np.uint32(keys[0] + np.uint32(counter * COUNTER_STEP & COUNTER_PERIOD - 1))
    a = _multiply_add(y, y, keys[1])
    b = np.uint32((a * (a + keys[2]) + y) & _PRIME)
    return np.int32(_multiply_add(b, b, a))


@kernel()
def fill_bits(keys: Any, start: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = bits_at(keys, start + i)


@kernel(inline=True)
def unit_at(keys: Any, counter: int) -> Any:
    return (bits_at(keys, counter) + 0.5) / WORD


@kernel()
def _bits(first: int, last: int, seeds: Array, stream: int, out: Array) -> None:
    for row in range(first, last):
        fill_bits(keys_of(seeds[row], stream), 0, out[row])


def bits(seeds: Array, count: int, stream: int) -> Array:
    out = np.empty((len(seeds), count), np.int32)
    over_rows(_bits, len(seeds), count, seeds, stream, out)
    return out


@kernel()
def _split(seeds: Array, out: Array) -> None:
    for row in range(len(seeds)):
        keys = keys_of(seeds[row], SPLIT_STREAM)
        for i in range(len(out)):
            out[i, row] = bits_at(keys, 2 * i) * WORD + bits_at(keys, 2 * i + 1)


def split(seeds: Array, count: int) -> Array:
    out = np.empty((count, len(seeds)), np.int64)
    _split(seeds, out)
    return out


@kernel()
def _integers(seeds: Array, limit: int, stream: int, out: Array) -> None:
    for row in range(len(seeds)):
        keys = keys_of(seeds[row], stream)
        for i in range(out.shape[1]):
            out[row, i] = int(unit_at(keys, i) * limit)


def integers(seeds: Array, count: int, limit: int, stream: int) -> Array:
    out = np.empty((len(seeds), count), np.int64)
    _integers(seeds, limit, stream, out)
    return out


@kernel()
def _between(seeds: Array, bounds: Array, stream: int, out: Array) -> None:
    count = len(bounds) // 2
    for row in range(len(seeds)):
        keys = keys_of(seeds[row], stream)
        drawn, low, high = out[row * count :], bounds[:count], bounds[count:]
        for i in range(count):
            drawn[i] = low[i] + unit_at(keys, i) * (high[i] - low[i])


def between(seeds: Array, bounds: Array, stream: int) -> Array:
    shape = bounds.shape[1:]
    out = np.empty((len(seeds), *shape))
    _between(seeds, fitted(bounds, (2, *shape)).ravel(), stream, out.ravel())
    return out


def uniform(seeds: Array, count: int, stream: int) -> Array:
    return between(seeds, _UNIT_INTERVAL.repeat(count, 1), stream)


@kernel()
def _choice(seeds: Array, table: Array, stream: int, out: Array) -> None:
    for row in range(len(seeds)):
        keys = keys_of(seeds[row], stream)
        for i in range(out.shape[1]):
            unit, chosen, span = unit_at(keys, i), 0, len(table)
            while span > 1:  # a binary search with no branch to mispredict
                half = span // 2
                chosen += half * (table[chosen + half - 1, 0] <= unit)
                span -= half
            for column in range(out.shape[2]):
                out[row, i, column] = table[chosen, column + 1]


def choice(seeds: Array, table: Array, count: int, stream: int) -> Array:
    out = np.empty((len(seeds), count, table.shape[1] - 1), table.dtype)
    _choice(seeds, table, stream, out)
    return out


@kernel("contract")
def _box_muller(words: Array, std: Any, clip: Any, cosines: Array, sines: Array) -> None:
    for i in range(len(cosines)):
        unit = (like(std, words[i]) + like(std, 1)) * like(std, 1 / WORD)
        cosines[i] = std * np.sqrt(like(std, -2) * log(unit))
    for i in range(len(cosines)):  # two short loops overlap their iterations better than one long one
        length = cosines[i]
        sin, cos = sincos(like(std, np.int32(words[i] * LATTICE & WORD - 1)) * like(std, 2 / WORD))
        cosines[i] = smaller(larger(length * cos, -clip), clip)
        sines[i] = smaller(larger(length * sin, -clip), clip)


@kernel()
def _normal(first: int, last: int, seeds: Array, spread: Array, stream: int, out: Array) -> None:
    pairs = out.shape[1] // 2
    words = np.empty(_TILE, np.int32)
    std, clip = like(out, spread[0]), like(out, spread[1])
    for row in range(first, last):
        keys = keys_of(seeds[row], stream)
        for start in range(0, pairs, _TILE):
            size = min(_TILE, pairs - start)
            fill_bits(keys, start, words[:size])
            _box_muller(words, std, clip, out[row, start : start + size], out[row, pairs + start :])


def normal(seeds: Array, count: int, spread: Array, stream: int, double: bool) -> Array:
    out = np.empty((len(seeds), count + count % 2), np.float64 if double else np.float32)
    over_rows(_normal, len(seeds), count, seeds, fitted(spread, (2,)), stream, out)
    return out[:, :count]


@kernel()
def _normal_between(seeds: Array, bounds: Array, std: float, stream: int, out: Array) -> None:
    _normal(0, len(seeds), seeds, np.array([std, np.inf]), stream, out)
    for row in range(len(seeds)):
        for i in range(bounds.shape[1]):
            low, high = bounds[0, i], bounds[1, i]
            out[row, i] = min(max((low + high) / 2 + out[row, i], low), high)


def normal_between(seeds: Array, bounds: Array, std: float, stream: int) -> Array:
    count = bounds.shape[1]
    out = np.empty((len(seeds), count + count % 2))
    _normal_between(seeds, fitted(bounds, (2, count)), std, stream, out)
    return out[:, :count]


@kernel()
def _directions(seeds: Array, stream: int, out: Array) -> None:
    for row in range(len(seeds)):
        keys = keys_of(seeds[row], stream)
        for i in range(out.shape[1]):
            height = 2 * unit_at(keys, 2 * i) - 1
            ring, (sin, cos) = np.sqrt(1 - height * height), sincos(2 * unit_at(keys, 2 * i + 1) - 1)
            out[row, i, 0], out[row, i, 1], out[row, i, 2] = ring * cos, ring * sin, height


def directions(seeds: Array, count: int, stream: int) -> Array:
    out = np.empty((len(seeds), count, 3))
    _directions(seeds, stream, out)
    return out


@kernel()
def _permutation(first: int, last: int, seeds: Array, size: int, stream: int, out: Array) -> None:
    """Sorts in linear time: uniform keys fall about one to a bin, and an insertion sort does the rest."""
    count = out.shape[1]
    values, starts = np.empty(size, np.int32), np.empty(size + 1, np.int32)
    for row in range(first, last):
        fill_bits(keys_of(seeds[row], stream), 0, values)
        starts[:] = 0
        for i in range(size):
            starts[np.uint64((values[i] * size >> 31) + 1)] += 1
        bins = 0
        while starts[bins] < min(count, size):  # later bins hold nothing that is asked for
            starts[bins + 1] += starts[bins]
            bins += 1
        ranked = np.empty(starts[bins], np.int64)
        for i in range(size):
            home = np.uint64(values[i] * size >> 31)
            if home < bins:
                ranked[np.uint64(starts[home])] = values[i] * WORD + i
                starts[home] += 1
        for i in range(1, len(ranked)):
            key, slot = ranked[i], i
            while slot > 0 and ranked[slot - 1] > key:
                ranked[slot] = ranked[slot - 1]
                slot -= 1
            ranked[slot] = key
        for i in range(count):
            out[row, i] = ranked[i] & (WORD - 1) if i < size else out[row, i - size]


def permutation(seeds: Array, size: int, count: int, stream: int) -> Array:
    if size < 1:
        raise ValueError("cannot draw from an empty cloud")
    out = np.empty((len(seeds), count), np.int64)
    over_rows(_permutation, len(seeds), 8 * size, seeds, size, stream, out)
    return out
