"""Turns the `seed` that a caller gives into one seed for each cloud. Needs no torch."""

import hashlib
import json
import operator
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST, _MOST = -(2**63), 2**63 - 1
_MASK = 2**64 - 1

SPLITMIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
"""SplitMix64's increment and its two multipliers."""


def seeds(seed: int, count: int, *, start: int = 0) -> NDArray[np.int64]:
    """The seeds of rows `start` to `start + count - 1` of a batch that is called with `seed`.

    Row i gets `(h >> 2) + i`, where h is the first output of SplitMix64 started at `seed`. So a row does
    not depend on the size of its batch, and neighbouring values of `seed` give unrelated rows.
    """
    seed = operator.index(seed)
    if not _LEAST <= seed <= _MOST:
        raise ValueError(f"seed must fit in an int64, got {seed}")
    if count < 0 or start < 0:
        raise ValueError(f"count and start must not be negative, got {count} and {start}")
    state = (seed + SPLITMIX[0]) & _MASK
    state = ((state ^ state >> 30) * SPLITMIX[1]) & _MASK
    state = ((state ^ state >> 27) * SPLITMIX[2]) & _MASK
    first = ((state ^ state >> 31) >> 2) + start
    return np.arange(first, first + count, dtype=np.int64)


def file_seed(seed: int, relative_path: str, copy: int = 0) -> int:
    """The seed that a run over many files gives one copy of the file at `relative_path`, written with slashes."""
    key = json.dumps([operator.index(seed), unicodedata.normalize("NFC", relative_path), operator.index(copy)])
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "little", signed=True)


def sample_seeds(seed: int, epoch: int, ids: Any) -> NDArray[np.int64]:
    """A seed for each sample in `ids`, which are integers from 0, that depends on the run's seed and the epoch too.

    In one epoch, sample i gets row i of a batch; each epoch's batch has an unrelated seed of its own.
    """
    ids = np.asarray(ids)
    if ids.size and (ids.dtype.kind not in "iu" or not 0 <= ids.min() <= ids.max() < 2**62):
        raise ValueError(f"sample ids must be integers from 0 to 2**62 - 1, got {ids.dtype} {ids.ravel()[:3]}")
    return seeds(seeds(seed, 1, start=epoch)[0], 1)[0] + ids.astype(np.int64)


def resolve_seeds(seed: Any, count: int) -> NDArray[np.int64]:
    """One seed for each of `count` clouds: an integer goes through `seeds`, an array is used as given."""
    if type(seed) is int:
        return seeds(seed, count)
    given = np.asarray(seed)
    kind = given.dtype.kind
    check_seeds(given, kind == "i" or (kind == "u" and int(given.max(initial=0)) <= _MOST), count)
    return given.astype(np.int64) if given.ndim else seeds(int(given), count)


def check_seeds(given: Any, integral: bool, count: int) -> None:
    """Raises unless an array or tensor is `integral`, and is one seed or one for each of `count` clouds."""
    if not integral:
        raise TypeError(f"seed must be an integer or an array of integers that fit in int64, got {given.dtype}")
    if given.ndim and given.shape != (count,):
        raise ValueError(f"seed must hold one value for each cloud, shape [{count}], got {list(given.shape)}")
