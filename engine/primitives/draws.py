"""Random draws that are a pure function of (seed, stream, index), so a graph can hold them.

`seeds` is int64 [B], and each draw has one row for each seed. Draws with different `stream` numbers are
independent; an operator numbers its draws 0, 1, 2 and so on. The hash uses only addition, multiplication and
remainders of integers below 2**63, which every runtime computes exactly.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import constants, seeding
from ..kernels import draws as kernels
from .dispatch import primitive
from .orders import columns, cycled, lowest
from .placement import placed


def _key(seeds: Tensor, recipe: tuple[int, int, int]) -> Tensor:
    modulus, multiplier, offset = recipe
    return (seeds % modulus * multiplier + offset) % modulus


def _hash(seeds: Tensor, count: int, stream: int) -> Tensor:
    """Three quadratic rounds. Their moduli alternate, so the whole is a polynomial in neither ring."""
    column = seeds.unsqueeze(1)
    offset = stream * constants.STREAM_STEP % constants.KEY_1[0]
    strides = torch.arange(count, device=seeds.device) * constants.COUNTER_STEP % constants.COUNTER_PERIOD
    y = _key(column, constants.KEY_0) + strides
    a = (y * y + (_key(column, constants.KEY_1) + offset)) % constants.PRIME
    b = (a * (a + _key(column, constants.KEY_2)) + y) % constants.WORD
    return (b * b + a) % constants.PRIME


def _unit(seeds: Tensor, count: int, stream: int) -> Tensor:
    return (_hash(seeds, count, stream).double() + 0.5) / constants.WORD


def _stirred(state: Tensor, places: int) -> Tensor:
    """`state ^ state >> places`, as if it were unsigned."""
    return state ^ (state >> places) & (2 ** (64 - places) - 1)


@primitive(lambda seed, count: seeding.seeds(int(seed), count), differentiable=False)
def row_seeds(seed: Tensor, count: int) -> Tensor:
    """`seeding.seeds` of an int64 `seed` with no axes, on its device. It relies on overflow, so no graph exports it."""
    gamma, first, second = (number - 2**64 for number in seeding.SPLITMIX)  # the same bits, as an int64
    state = _stirred(_stirred(_stirred(seed + gamma, 30) * first, 27) * second, 31)
    return ((state >> 2) & (2**62 - 1)) + torch.arange(count, device=seed.device)


@primitive(kernels.bits)
def bits(seeds: Tensor, count: int, stream: int) -> Tensor:
    """int32 [B, count], uniform in [0, 2**31 - 1)."""
    return _hash(seeds, count, stream).int()


@primitive(kernels.split)
def split(seeds: Tensor, count: int) -> Tensor:
    """int64 [count, B]: independent seeds for `count` inner operators."""
    words = _hash(seeds, 2 * count, constants.SPLIT_STREAM)
    return (words[:, 0::2] * constants.WORD + words[:, 1::2]).t()


@primitive(kernels.uniform)
def uniform(seeds: Tensor, count: int, stream: int) -> Tensor:
    """float64 [B, count], uniform between 0 and 1, and never either."""
    return _unit(seeds, count, stream)


@primitive(kernels.between)
def between(seeds: Tensor, bounds: Tensor, stream: int) -> Tensor:
    """float64 [B, ...], uniform between `bounds[0]` and `bounds[1]`, and differentiable in them."""
    low, high = placed(bounds, seeds.device).double().unbind(0)
    return low + _unit(seeds, low.numel(), stream).unflatten(1, low.shape) * (high - low)


@primitive(kernels.integers)
def integers(seeds: Tensor, count: int, limit: int, stream: int) -> Tensor:
    """int64 [B, count], uniform in [0, limit)."""
    return (_unit(seeds, count, stream) * limit).long()


def choice_table(weights: Sequence[float], rows: Sequence[Sequence[float]]) -> Tensor:
    """The table for `choice`: each row that can occur, behind its cumulative probability."""
    table = torch.tensor([[w, *row] for w, row in zip(weights, rows, strict=True) if w > 0], dtype=torch.float64)
    table[:, 0] = table[:, 0].cumsum(0) / table[:, 0].sum()
    return table


@primitive(kernels.choice)
def choice(seeds: Tensor, table: Tensor, count: int, stream: int) -> Tensor:
    """float64 [B, count, K]: rows drawn from a `choice_table`."""
    table = placed(table, seeds.device)
    chosen = (table[:-1, 0] <= _unit(seeds, count, stream).unsqueeze(2)).float().sum(2)
    return torch.embedding(table[:, 1:], chosen.long())


def _gaussian(seeds: Tensor, count: int, stream: int, dtype: torch.dtype) -> Tensor:
    """Two values from each word, by Box and Muller: the word sets the length, and a lattice multiple the angle."""
    words = _hash(seeds, (count + 1) // 2, stream)
    length = torch.sqrt(-2 * torch.log((words.to(dtype) + 1) / constants.WORD))
    angle = (words * constants.LATTICE % constants.WORD).to(dtype) * (2 * math.pi / constants.WORD)
    values = torch.cat([length * angle.cos(), length * angle.sin()], 1)
    return columns(values, torch.arange(count, device=seeds.device))


@primitive(kernels.normal)
def normal(seeds: Tensor, count: int, spread: Tensor, stream: int, double: bool) -> Tensor:
    """[B, count] from N(0, spread[0]**2), clipped to within spread[1]; float64 if `double`, else float32."""
    dtype = torch.float64 if double else torch.float32
    std, clip = placed(spread, seeds.device).to(dtype).unbind(0)
    return torch.minimum(torch.maximum(std * _gaussian(seeds, count, stream, dtype), -clip), clip)


@primitive(kernels.normal_between)
def normal_between(seeds: Tensor, bounds: Tensor, std: float, stream: int) -> Tensor:
    """float64 [B, K], normal about the middle of `bounds`, [2, K], and clipped to them."""
    low, high = placed(bounds, seeds.device).double().unbind(0)
    values = (low + high) / 2 + std * _gaussian(seeds, low.size(0), stream, torch.float64)
    return torch.minimum(torch.maximum(values, low), high)


@primitive(kernels.directions)
def directions(seeds: Tensor, count: int, stream: int) -> Tensor:
    """float64 [B, count, 3], uniform over the unit sphere."""
    height, half_turns = (2 * _unit(seeds, 2 * count, stream) - 1).unflatten(1, [count, 2]).unbind(2)
    ring, angle = (1 - height * height).sqrt(), math.pi * half_turns
    return torch.stack([ring * angle.cos(), ring * angle.sin(), height], 2)


@primitive(kernels.permutation)
def permutation(seeds: Tensor, size: int, count: int, stream: int) -> Tensor:
    """int64 [B, count]: the start of a random order of `size` things, which begins again if it runs out."""
    # The index makes every key distinct, so any sort gives the same order.
    keys = bits(seeds, size, stream).long() * constants.WORD + torch.arange(size, device=seeds.device)
    return cycled(lowest(keys, count, constants.WORD * constants.WORD)[1], size, count)
