"""Recording work on arrays as a flat list of calls, which can run again on the same memory with no Python between."""

import operator
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .runtime import Array, launches


class UnrecordableError(Exception):
    """The work did something that a tape cannot repeat."""


class Tape:
    """The steps that fill some arrays from others.

    Every array that a step reads must be an input, a constant or the result of an earlier step. A copy that the tape
    did not see being made would go stale, so one is refused as soon as it is used.
    """

    def __init__(self) -> None:
        self.steps: list[partial[Any]] = []
        self._owners: dict[int, Array] = {}

    @property
    def nbytes(self) -> int:
        return sum(owner.nbytes for owner in self._owners.values())

    def adopt(self, array: Array) -> None:
        """Declares that the memory of `array` will be up to date whenever the tape runs."""
        owner = _owner(array)
        self._owners[id(owner)] = owner

    def input(self, example: Array | None) -> Any:
        """A copy of `example`, for the caller to refill before each run."""
        if example is None:
            return None
        self.adopt(array := example.copy())
        return array

    def holds(self, array: Array) -> bool:
        return id(_owner(array)) in self._owners

    def watched(self, value: Any) -> Any:
        """An array as one whose arithmetic and primitives go on this tape. Anything else as it is."""
        if not isinstance(value, np.ndarray):
            return value
        view = value.view(Watched)
        view.tape = weakref.proxy(self)  # steps hold views of it, and no collector sees a cycle through those
        return view

    def plain(self, value: Any) -> Any:
        """The reverse of `watched`."""
        if not isinstance(value, Watched):
            return value
        if not self.holds(value):
            raise UnrecordableError
        return value.view(np.ndarray)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Within this block, each loop that is launched becomes a step."""
        token = launches.set(self.steps)
        try:
            yield
        finally:
            launches.reset(token)

    def add_kernel(self, kernel: Callable[..., Any], args: list[Any]) -> Any:
        """Runs a primitive's kernel. Arrays among `args` that are not watched are an operator's constants."""
        if isinstance(kernel, np.ufunc):
            return kernel(*args)
        for arg in args:
            if type(arg) is np.ndarray:
                self.adopt(arg)
        args, first = [self.plain(arg) for arg in args], len(self.steps)
        result = kernel(*args)
        loops, fresh = self.steps[first:], [array for array in _arrays_in(result) if not self.holds(array)]
        for array in fresh + [loop.args[0] for loop in loops if loop.func is operator.setitem]:
            self.adopt(array)
        # Its loops can stand for the kernel unless it made some of their arrays in another way.
        if fresh and not (loops and all(self.holds(array) for loop in loops for array in _arrays_in(loop.args))):
            self.steps[first:] = [partial(_refill, _arrays_in(result), kernel, args)]
        return tuple(map(self.watched, result)) if type(result) is tuple else self.watched(result)

    def add_ufunc(self, ufunc: np.ufunc, args: tuple[Any, ...]) -> Any:
        inputs = [self.plain(arg) for arg in args]
        if not isinstance(result := ufunc(*inputs), np.ndarray):
            raise UnrecordableError
        self.adopt(out := result)
        if ufunc.signature is None:  # NumPy is three times quicker to start on arrays of one shape, with one axis
            dtype = np.result_type(*inputs)
            arrays = [arg if isinstance(arg, np.ndarray) else np.array(arg, dtype) for arg in inputs]
            *inputs, out = [array.squeeze() for array in np.broadcast_arrays(*arrays, result)]
        self.steps.append(partial(ufunc, *inputs, out=out))
        return self.watched(result)


class Watched(np.ndarray):
    """An array that reports what is computed from it."""

    tape: Tape

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Watched):
            self.tape = source.tape

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise UnrecordableError
        return self.tape.add_ufunc(ufunc, args)


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _arrays_in(values: Any) -> list[Array]:
    return [value for value in (values if type(values) is tuple else [values]) if isinstance(value, np.ndarray)]


def _refill(outs: list[Array], kernel: Callable[..., Any], args: list[Any]) -> None:
    result = kernel(*args)
    if type(result) is not tuple:
        outs[0][...] = result
        return
    for out, array in zip(outs, _arrays_in(result), strict=True):
        out[...] = array
