"""How kernels are compiled, given their arguments, and spread over threads."""

import operator
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from . import helpers

Array = NDArray[Any]
_P = ParamSpec("_P")
_R = TypeVar("_R")

_NANOSECONDS_TO_WAKE = 12_000
_NANOSECONDS_PER_THREAD = 30_000  # less work than this does not pay for another thread

launches: ContextVar[list[partial[Any]] | None] = ContextVar("launches", default=None)
"""Where a `Tape` that is recording collects the loops."""


def kernel(*liberties: str, inline: bool = False) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Compiles a function with Numba: cached on disk, and without the GIL.

    Arithmetic is exact IEEE unless `liberties` names LLVM fast-math flags, such as "contract",
    which allows fused multiply-adds.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        options = {"nogil": True, "error_model": "numpy", "fastmath": set(liberties), "forceinline": inline}
        try:
            compiled = numba.njit(function, cache=True, **options)
        except RuntimeError:  # no folder can be written, as in a read-only container
            compiled = numba.njit(function, **options)
        return cast(Callable[_P, _R], compiled)

    return decorate


def fitted(array: Array, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """`array` broadcast to `shape`, contiguous and of `dtype`. Kernels check no bounds, so this must."""
    if array.shape == shape and array.dtype == dtype and array.flags.c_contiguous:
        return array
    out = np.empty(shape, dtype)
    try:
        launch(operator.setitem, out, ..., array)
    except ValueError:
        raise ValueError(f"parameters of shape {list(array.shape)} do not fit {list(shape)}") from None
    return out


def flat(vectors: Array) -> Array:
    """[B, N, 3] as [B, 3N]. A stride that is known at compile time lets loops vectorise."""
    rows, count, width = vectors.shape
    if width != 3 or count == 0:
        raise ValueError(f"expected shape [B, N, 3] with N at least 1, got {list(vectors.shape)}")
    return vectors.reshape(rows, 3 * count)


@kernel(inline=True)
def flat_row(vectors: Array, row: int) -> Array:
    """A row of `flat(vectors)`, for the kernels so short that a reshape in Python would show."""
    if vectors.shape[2] != 3:
        raise ValueError("expected shape [B, N, 3]")
    return vectors[row].reshape(-1)


@kernel(inline=True)
def checked_row(index: int, count: int) -> int:
    """`index`, once it is known to lie among `count` points."""
    if not 0 <= index < count:
        raise IndexError("a point index is out of range")
    return index


def launch(loop: Callable[..., None], *args: Any) -> None:
    """Calls `loop(*args)`. A `Tape` can repeat it, so a kernel must leave all writing of its results to its loops."""
    if (steps := launches.get()) is not None:
        steps.append(partial(loop, *args))
    loop(*args)


def over_rows(loop: Callable[..., None], rows: int, row_nanoseconds: int, *args: Any) -> None:
    """Calls `loop(first, last, *args)` over `rows` clouds, on up to `torch.get_num_threads()` threads.

    A cloud is never divided, so its result cannot depend on the number of threads.
    """
    if rows < 2 or rows * row_nanoseconds < 2 * _NANOSECONDS_PER_THREAD:
        launch(loop, 0, rows, *args)
    else:
        launch(_on_threads, loop, rows, row_nanoseconds, *args)


def _on_threads(loop: Callable[..., None], rows: int, row_nanoseconds: int, *args: Any) -> None:
    threads = min(rows * row_nanoseconds // _NANOSECONDS_PER_THREAD, rows, torch.get_num_threads())
    if threads < 2:
        loop(0, rows, *args)
        return
    # This thread takes a little more, so the others are done in spite of waking late, and it need not sleep.
    shared = rows - min(_NANOSECONDS_TO_WAKE // row_nanoseconds, rows - threads)
    edges = [shared * part // threads for part in range(threads)]
    helpers.share([partial(loop, first, last, *args) for first, last in pairwise([*edges, rows])])
