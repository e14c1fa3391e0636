"""Kernels of the random draws. A program fills a few rows of a short draw, or a stretch of one long row."""

import math
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from .. import constants
from ..primitives.placement import placed
from ..seeding import SPLITMIX
from .runtime import Block, Kernel, Pointer, fitted, inline, kernel, program_number, tiles
from .vectors import root, store

_PRIME, _WORD, _LATTICE = map(tl.constexpr, (constants.PRIME, constants.WORD, constants.LATTICE))
_COUNTER_STEP, _COUNTER_PERIOD = map(tl.constexpr, (constants.COUNTER_STEP, constants.COUNTER_PERIOD))
_MODULUS_0, _MULTIPLIER_0, _OFFSET_0 = map(tl.constexpr, constants.KEY_0)
_MODULUS_1, _MULTIPLIER_1, _OFFSET_1 = map(tl.constexpr, constants.KEY_1)
_MODULUS_2, _MULTIPLIER_2, _OFFSET_2 = map(tl.constexpr, constants.KEY_2)
_GAMMA, _MIX_1, _MIX_2 = map(tl.constexpr, SPLITMIX)
_PI = tl.constexpr(math.pi)
_LANES = 128


@inline
def _key(seed: Block, MODULUS: tl.constexpr, MULTIPLIER: tl.constexpr, OFFSET: tl.constexpr) -> Block:
    residue = seed % MODULUS  # as in C, it has the seed's sign
    return (tl.where(residue < 0, residue + MODULUS, residue) * MULTIPLIER + OFFSET) % MODULUS


@inline
def _hash(seed: Block, stream: Block, counter: Block) -> Block:
    y = _key(seed, _MODULUS_0, _MULTIPLIER_0, _OFFSET_0) + (counter * _COUNTER_STEP & _COUNTER_PERIOD - 1)
    a = (y * y + (_key(seed, _MODULUS_1, _MULTIPLIER_1, _OFFSET_1) + stream)) % _PRIME
    b = a * (a + _key(seed, _MODULUS_2, _MULTIPLIER_2, _OFFSET_2)) + y & _WORD - 1
    return (b * b + a) % _PRIME


@inline
def _unit(seed: Block, stream: Block, counter: Block) -> Block:
    return (_hash(seed, stream, counter).to(tl.float64) + 0.5) * (1 / _WORD)


@inline
def _gaussians(words: Block, dtype: tl.constexpr) -> tuple[Block, Block]:
    length = root(tl.log((words.to(dtype) + 1) * (1 / _WORD)) * -2)
    angle = (words * _LATTICE & _WORD - 1).to(dtype) * (2 * _PI / _WORD)
    return length * tl.cos(angle), length * tl.sin(angle)


@inline
def _share(
    base: Block, seeds: Pointer, rows: Block, count: Block, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tuple[Block, Block, Block, Block]:
    """This program's seeds and rows, [ROWS, 1], its counters, [1, COLUMNS], and which of their pairs exist."""
    program, stretches = program_number(base), (count + (COLUMNS - 1)) // COLUMNS
    row = program // stretches * ROWS + tl.arange(0, ROWS)[:, None]
    counter = program % stretches * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    return tl.load(seeds + row, row < rows, 0).to(tl.int64), row, counter, (row < rows) & (counter < count)


def _draw(program: Kernel, seeds: Tensor, count: int, stream: int, out: Tensor, *args: Any) -> Tensor:
    """Has `program` fill `out` from `count` counters of each seed."""
    (rows,) = seeds.shape
    columns = 8 if count <= 8 else 64 if count <= 256 else 1024
    height = max(1, _LANES // columns)
    offset = stream * constants.STREAM_STEP % constants.KEY_1[0]
    programs = tiles(rows, height) * tiles(count, columns)
    program(programs, seeds.contiguous(), out, rows, count, offset, *args, height, columns)
    return out


def _rows(seeds: Tensor, *shape: int, dtype: torch.dtype = torch.float64) -> Tensor:
    return seeds.new_empty((seeds.size(0), *shape), dtype=dtype)


@kernel()
def _bits(
    base: tl.int64, seeds: Pointer, out: Pointer, rows: tl.int64, count: tl.int64, stream: tl.int64,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    seed, row, counter, mask = _share(base, seeds, rows, count, ROWS, COLUMNS)
    tl.store(out + row * count + counter, _hash(seed, stream, counter), mask)


@kernel()
def _split(
    base: tl.int64, seeds: Pointer, out: Pointer, rows: tl.int64, count: tl.int64, stream: tl.int64,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    seed, row, counter, mask = _share(base, seeds, rows, count, ROWS, COLUMNS)
    high, low = _hash(seed, stream, 2 * counter), _hash(seed, stream, 2 * counter + 1)
    tl.store(out + counter * rows + row, high * _WORD + low, mask)


@kernel()
def _below(
    base: tl.int64, seeds: Pointer, out: Pointer, rows: tl.int64, count: tl.int64, stream: tl.int64,
    limit: tl.int64, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Uniform from 0 to `limit`. Storing it as an integer rounds it down."""
    seed, row, counter, mask = _share(base, seeds, rows, count, ROWS, COLUMNS)
    tl.store(out + row * count + counter, _unit(seed, stream, counter) * limit.to(tl.float64), mask)


@kernel()
def _between(
    base: tl.int64, seeds: Pointer, out: Pointer, rows: tl.int64, count: tl.int64, stream: tl.int64,
    bounds: Pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    seed, row, counter, mask = _share(base, seeds, rows, count, ROWS, COLUMNS)
    low, high = _ends(bounds, count, counter)
    tl.store(out + row * count + counter, low + _unit(seed, stream, counter) * (high - low), mask)


@kernel()
def _choice(
    base: tl.int64, seeds: Pointer, out: Pointer, rows: tl.int64, count: tl.int64, stream: tl.int64,
    table: Pointer, height: tl.int64, width: tl.int64, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Each lane fills one of the `width` entries of a chosen row."""
    seed, row, entry, mask = _share(base, seeds, rows, count, ROWS, COLUMNS)
    unit = _unit(seed, stream, entry // width)
    chosen, span = tl.zeros((ROWS, COLUMNS), tl.int64), height
    while span > 1:  # a binary search of the cumulative probabilities
        half = span // 2
        chosen += tl.where(tl.load(table + (chosen + half - 1) * (width + 1)) <= unit, half, 0)
        span -= half
    tl.store(out + row * count + entry, tl.load(table + chosen * (width + 1) + entry % width + 1), mask)


@kernel()
def _normal(
    base: tl.int64, seeds: Pointer, out: Pointer, rows: tl.int64, pairs: tl.int64, stream: tl.int64,
    count: tl.int64, spread: Pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    seed, row, counter, mask = _share(base, seeds, rows, pairs, ROWS, COLUMNS)
    std, clip = tl.load(spread).to(out.dtype.element_ty), tl.load(spread + 1).to(out.dtype.element_ty)
    values = _gaussians(_hash(seed, stream, counter), out.dtype.element_ty)
    for half in tl.static_range(2):
        column = counter + half * pairs
        value = tl.minimum(tl.maximum(std * values[half], -clip), clip)
        tl.store(out + row * count + column, value, mask & (column < count))


@kernel()
def _normal_between(
    base: tl.int64, seeds: Pointer, out: Pointer, rows: tl.int64, pairs: tl.int64, stream: tl.int64,
    count: tl.int64, bounds: Pointer, std: tl.float64, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    seed, row, counter, mask = _share(base, seeds, rows, pairs, ROWS, COLUMNS)
    values = _gaussians(_hash(seed, stream, counter), tl.float64)
    for half in tl.static_range(2):
        column = counter + half * pairs
        low, high = _ends(bounds, count, column)
        value = tl.minimum(tl.maximum((low + high) * 0.5 + values[half] * std, low), high)
        tl.store(out + row * count + column, value, mask & (column < count))


@kernel()
def _directions(
    base: tl.int64, seeds: Pointer, out: Pointer, rows: tl.int64, count: tl.int64, stream: tl.int64,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    seed, row, counter, mask = _share(base, seeds, rows, count, ROWS, COLUMNS)
    height = 2 * _unit(seed, stream, 2 * counter) - 1
    ring, angle = root(1 - height * height), (2 * _unit(seed, stream, 2 * counter + 1) - 1) * _PI
    store(out + (row * count + counter) * 3, (ring * tl.cos(angle), ring * tl.sin(angle), height), mask)


@inline
def _ends(bounds: Pointer, count: Block, column: Block) -> tuple[Block, Block]:
    low, high = tl.load(bounds + column, column < count, 0), tl.load(bounds + count + column, column < count, 0)
    return low.to(tl.float64), high.to(tl.float64)


@kernel()
def _row_seeds(base: tl.int64, seed: Pointer, out: Pointer, count: tl.int64, BLOCK: tl.constexpr) -> None:
    state = tl.load(seed).to(tl.int64).to(tl.uint64) + _GAMMA
    state = (state ^ state >> 30) * _MIX_1
    state = (state ^ state >> 27) * _MIX_2
    row = program_number(base) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + row, ((state ^ state >> 31) >> 2).to(tl.int64) + row, row < count)


def row_seeds(seed: Tensor, count: int) -> Tensor:
    out = seed.new_empty(count, dtype=torch.int64)
    _row_seeds(tiles(count, _LANES), seed, out, count, _LANES)
    return out


def bits(seeds: Tensor, count: int, stream: int) -> Tensor:
    return _draw(_bits, seeds, count, stream, _rows(seeds, count, dtype=torch.int32))


def split(seeds: Tensor, count: int) -> Tensor:
    out = seeds.new_empty((count, seeds.size(0)), dtype=torch.int64)
    return _draw(_split, seeds, count, constants.SPLIT_STREAM, out)


def uniform(seeds: Tensor, count: int, stream: int) -> Tensor:
    return _draw(_below, seeds, count, stream, _rows(seeds, count), 1)


def integers(seeds: Tensor, count: int, limit: int, stream: int) -> Tensor:
    return _draw(_below, seeds, count, stream, _rows(seeds, count, dtype=torch.int64), limit)


def _constant(seeds: Tensor, values: Tensor, *shape: int) -> Tensor:
    return fitted(placed(values, seeds.device), *shape).contiguous()


def between(seeds: Tensor, bounds: Tensor, stream: int) -> Tensor:
    shape = bounds.shape[1:]
    return _draw(_between, seeds, shape.numel(), stream, _rows(seeds, *shape), _constant(seeds, bounds, 2, *shape))


def choice(seeds: Tensor, table: Tensor, count: int, stream: int) -> Tensor:
    height, width = table.size(0), table.size(1) - 1
    if height == 0:
        raise ValueError("cannot choose from an empty table")
    out = _rows(seeds, count, width, dtype=table.dtype)
    return _draw(_choice, seeds, count * width, stream, out, _constant(seeds, table, *table.shape), height, width)


def normal(seeds: Tensor, count: int, spread: Tensor, stream: int, double: bool) -> Tensor:
    out = _rows(seeds, count, dtype=torch.float64 if double else torch.float32)
    return _draw(_normal, seeds, tiles(count, 2), stream, out, count, _constant(seeds, spread, 2))


def normal_between(seeds: Tensor, bounds: Tensor, std: float, stream: int) -> Tensor:
    count = bounds.size(1)
    bounds = _constant(seeds, bounds, 2, count)
    return _draw(_normal_between, seeds, tiles(count, 2), stream, _rows(seeds, count), count, bounds, float(std))


def directions(seeds: Tensor, count: int, stream: int) -> Tensor:
    return _draw(_directions, seeds, count, stream, _rows(seeds, count, 3))
