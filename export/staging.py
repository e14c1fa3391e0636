"""Pinned host memory for copies to and from a GPU, which run beside its other work only from such memory."""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .devices import is_out_of_memory

STAGING_BYTES = 2**28
_ALIGNMENT = 256


class Staging:
    """Lends arrays out of one block, which is pinned once: pinning is slow, and unpinning stalls the GPU.

    An array's bytes are lent again only when it and every view of it have gone, so a reply is sent straight from
    here. Nothing waits for room. An array that finds none is an ordinary one, which copies more slowly.

    Args:
        pin: gives that many bytes of pinned memory.
    """

    def __init__(self, pin: Callable[[int], NDArray[np.uint8]], size: int = STAGING_BYTES) -> None:
        try:
            self._block = pin(size)
        except Exception as error:  # the runtimes share no narrower base class
            if not is_out_of_memory(error):
                raise
            self._block = np.empty(0, np.uint8)
        self._loans: dict[int, int] = {}  # where each starts, and where the next may
        self._lock = threading.Lock()

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if not size or (start := self._reserve(size)) is None:
            return np.empty(shape, dtype)
        # Made from a memoryview, this is the base of all its views. Those of a slice would refer to the block.
        loan = np.frombuffer(self._block.data[start : start + size], dtype)
        weakref.finalize(loan, self._loans.pop, start)  # without the lock, which the collecting thread may hold
        return loan.reshape(shape)

    def copy(self, array: NDArray[Any]) -> NDArray[Any]:
        staged = self.empty(array.shape, array.dtype)
        staged[...] = array
        return staged

    def _reserve(self, size: int) -> int | None:
        """The start of the first gap that is large enough."""
        with self._lock:
            start = 0
            for taken, end in sorted(self._loans.copy().items()):
                if start + size <= taken:
                    break
                start = end
            if start + size > len(self._block):
                return None
            self._loans[start] = start + size + -size % _ALIGNMENT
            return start
