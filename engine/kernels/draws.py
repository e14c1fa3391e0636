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
from .runtime import Array, fitted, kernel, launch, over_rows
from .selection import list_marked, mark_lowest_of
from .vectors import store

_TILE = 512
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
def _unit(word: Any) -> Any:
    return (word + 0.5) / WORD


@kernel(inline=True)
def _unit_at(keys: Any, counter: int) -> Any:
    return _unit(bits_at(keys, counter))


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
    launch(_split, seeds, out)
    return out


@kernel()
def fill_integers(keys: Any, start: int, limit: int, out: Array) -> None:
    fill_bits(keys, start, out)  # by itself, as the conversion below may not vectorise
    for i in range(len(out)):
        out[i] = _unit(out[i]) * limit


@kernel()
def _integers(seeds: Array, limit: int, stream: int, out: Array) -> None:
    for row in range(len(seeds)):
        fill_integers(keys_of(seeds[row], stream), 0, limit, out[row])


def integers(seeds: Array, count: int, limit: int, stream: int) -> Array:
    out = np.empty((len(seeds), count), np.int64)
    launch(_integers, seeds, limit, stream, out)
    return out


@kernel()
def _between(seeds: Array, bounds: Array, stream: int, out: Array) -> None:
    if len(bounds) != 2:
        raise ValueError("bounds that are not a low and a high do not fit")
    count = bounds.size // 2
    low, high = bounds.reshape(-1)[:count], bounds.reshape(-1)[count:]
    for row in range(len(seeds)):
        keys, drawn = keys_of(seeds[row], stream), out.reshape(-1)[row * count :]
        for i in range(count):
            drawn[i] = low[i] + _unit_at(keys, i) * (high[i] - low[i])


def between(seeds: Array, bounds: Array, stream: int) -> Array:
    out = np.empty(seeds.shape + bounds.shape[1:])
    launch(_between, seeds, np.ascontiguousarray(bounds, np.float64), stream, out)
    return out


@kernel()
def _uniform(seeds: Array, stream: int, out: Array) -> None:
    for row in range(len(seeds)):
        keys, drawn = keys_of(seeds[row], stream), out[row]
        for i in range(len(drawn)):
            drawn[i] = _unit_at(keys, i)


def uniform(seeds: Array, count: int, stream: int) -> Array:
    out = np.empty((len(seeds), count))
    launch(_uniform, seeds, stream, out)
    return out


@kernel()
def _choice(seeds: Array, table: Array, stream: int, out: Array) -> None:
    for row in range(len(seeds)):
        keys = keys_of(seeds[row], stream)
        for i in range(out.shape[1]):
            unit, chosen, span = _unit_at(keys, i), 0, len(table)
            while span > 1:  # a binary search with no branch to mispredict
                half = span // 2
                chosen += half * (table[chosen + half - 1, 0] <= unit)
                span -= half
            for column in range(out.shape[2]):
                out[row, i, column] = table[chosen, column + 1]


def choice(seeds: Array, table: Array, count: int, stream: int) -> Array:
    out = np.empty((len(seeds), count, table.shape[1] - 1), table.dtype)
    launch(_choice, seeds, table, stream, out)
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
    launch(_normal_between, seeds, fitted(bounds, (2, count)), std, stream, out)
    return out[:, :count]


@kernel()
def _directions(seeds: Array, stream: int, out: Array) -> None:
    words = np.empty(2 * out.shape[1], np.int32)
    for row in range(len(seeds)):
        fill_bits(keys_of(seeds[row], stream), 0, words)
        drawn = out[row].reshape(-1)
        for i in range(out.shape[1]):
            height = 2 * _unit(words[2 * i]) - 1
            ring, (sin, cos) = np.sqrt(1 - height * height), sincos(2 * _unit(words[2 * i + 1]) - 1)
            store(drawn, i, (ring * cos, ring * sin, height))


def directions(seeds: Array, count: int, stream: int) -> Array:
    out = np.empty((len(seeds), count, 3))
    launch(_directions, seeds, stream, out)
    return out


@kernel()
def _finish_sorting(keys: Array) -> None:
    """An insertion sort of keys that are nearly in order. The three largest so far wait in registers, where a new key
    finds its place with no branch. `keys` has room for three more at each end, and the result starts at the fourth.
    """
    keys[:3], keys[-3:] = -1, WORD * WORD
    low = middle = high = np.int64(-1)
    for i in range(3, len(keys)):
        key = keys[np.uint64(i)]
        key, high = min(key, high), max(key, high)
        key, middle = min(key, middle), max(key, middle)
        key, low = min(key, low), max(key, low)
        slot = i - 3
        while slot > 0 and keys[np.uint64(slot - 1)] > key:
            keys[np.uint64(slot)] = keys[np.uint64(slot - 1)]
            slot -= 1
        keys[np.uint64(slot)] = key


@kernel()
def _permutation(first: int, last: int, seeds: Array, size: int, stream: int, out: Array) -> None:
    """Sorts only the keys that are asked for, and in linear time, as uniform keys fall about one to a bin."""
    count = min(out.shape[1], size)
    values, marks, rows = np.empty(size, np.int32), np.empty(size, np.bool_), np.arange(size, dtype=np.uint32)
    starts, ranked = np.empty(count + 1, np.uint32), np.empty(count + 6, np.int64)
    for row in range(first, last):
        fill_bits(keys_of(seeds[row], stream), 0, values)
        scale = count
        if count < size:
            scale = count * WORD // (mark_lowest_of(values, count, marks) + 1)
            list_marked(marks, rows)
        starts[:] = 0
        for i in range(count):
            starts[np.uint64((values[rows[i]] * scale >> 31) + 1)] += 1
        total = 3
        for i in range(count):
            starts[i] = total = total + starts[i]
        for i in range(count):
            home = np.uint64(values[rows[i]] * scale >> 31)
            ranked[starts[home]] = values[rows[i]] * WORD + rows[i]
            starts[home] += 1
        _finish_sorting(ranked)
        order = out[row]
        for i in range(count):
            order[i] = ranked[i + 3] & WORD - 1
        for i in range(count, len(order)):
            order[i] = order[i - size]


def permutation(seeds: Array, size: int, count: int, stream: int) -> Array:
    if size < 1:
        raise ValueError("cannot draw from an empty cloud")
    out = np.empty((len(seeds), count), np.int64)
    over_rows(_permutation, len(seeds), 8 * size, seeds, size, stream, out)
    return out
