"""Fills an array on disk from its first row to its last. HDF5's gzip chunks are compressed on all cores."""

import zlib
from collections import deque
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np
from isal import isal_zlib

from .scan import Array

_WAITING_CHUNKS = 64


class Appender:
    def __init__(self, array: Any) -> None:
        self._array, self._row = array, 0

    def append(self, rows: Array) -> None:
        self._array[self._row : self._row + len(rows)] = rows
        self._row += len(rows)

    def finish(self) -> None:
        """Writes whatever is still held back."""


class GzipAppender(Appender):
    """The HDF5 library compresses on one thread, so this hands it finished chunks."""

    def __init__(self, dataset: Any, pool: Executor) -> None:
        super().__init__(dataset)
        self._pool, self._level, self._shuffle = pool, dataset.compression_opts, dataset.shuffle
        self._chunk, self._filled = np.zeros(dataset.chunks, dataset.dtype), 0
        self._waiting: deque[tuple[int, Future[bytes]]] = deque()

    @staticmethod
    def suits(dataset: Any) -> bool:
        whole_rows = dataset.compression == "gzip" and dataset.chunks[1:] == dataset.shape[1:]
        return bool(whole_rows and dataset.dtype.kind in "fiu")

    def append(self, rows: Array) -> None:
        while len(rows):
            taken, rows = rows[: len(self._chunk) - self._filled], rows[len(self._chunk) - self._filled :]
            self._chunk[self._filled : self._filled + len(taken)] = taken
            self._filled += len(taken)
            if self._filled == len(self._chunk):
                self._submit(_WAITING_CHUNKS)

    def finish(self) -> None:
        self._submit(0)

    def _submit(self, may_wait: int) -> None:
        if self._filled:
            self._waiting.append((self._row, self._pool.submit(self._compressed, self._chunk)))
            self._row += self._filled
            self._chunk, self._filled = np.zeros_like(self._chunk), 0
        while len(self._waiting) > may_wait:
            row, chunk = self._waiting.popleft()
            self._array.id.write_direct_chunk((row, *[0] * (self._chunk.ndim - 1)), chunk.result())

    def _compressed(self, chunk: Array) -> bytes:
        raw = chunk.view(np.uint8).reshape(-1, chunk.itemsize)
        data = np.ascontiguousarray(raw.T if self._shuffle else raw).data
        # On coordinates, ISA-L packs as tightly as zlib's usual levels, at over ten times the speed.
        return isal_zlib.compress(data, 2) if 1 <= self._level <= 6 else zlib.compress(data, self._level)
