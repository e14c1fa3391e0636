"""Turns a listing of files into a data set, through a cache: parsing and sampling meshes is slow."""

import hashlib
import os
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...engine.files.atomic import atomic_write
from ...engine.files.reading import read
from .dataset import Array, Dataset, Split, joined, standardized
from .trees import Entry, Listing

_CACHE_VERSION = 1


def _read_entry(entry: Entry, count: int) -> tuple[Split, str | None]:
    seed = zlib.crc32(os.fsencode(entry.path.name))
    scan = read(entry.path, sample=count, seed=seed)
    points, parts = np.asarray(scan.points), None
    if points.ndim == 3:
        raise ValueError(f"{entry.path} holds a batch, {list(points.shape)}; in a class's folder, a file is one cloud")
    valid = np.isfinite(points).all(1)  # an organised scan marks its missing returns with NaN
    try:
        if entry.parts is not None:
            parts = np.loadtxt(entry.parts, np.int64, ndmin=1) - 1
            if parts.shape != valid.shape or parts.min() < 0:
                raise ValueError(f"{entry.parts} must hold a part number from 1 for each of the {len(valid)} points")
        split = standardized(
            points[None, valid], np.zeros(1), None if parts is None else parts[None, valid], count, np.array([seed])
        )
    except ValueError as error:
        raise ValueError(f"{entry.path}: {error}") from None
    return split, scan.up


def _cache_path(entries: list[Entry], count: int) -> Path:
    files = [path for entry in entries for path in (entry.path, entry.parts) if path is not None]
    facts = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    digest = hashlib.sha256(repr((_CACHE_VERSION, count, facts)).encode()).hexdigest()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pointmorph" / f"{digest[:32]}.npz"


def _read_all(entries: list[Entry], count: int) -> dict[str, Array]:
    cache = _cache_path(entries, count)
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), cache.open("rb") as file:
        return dict(np.load(file))
    splits, ups = zip(*(_read_entry(entry, count) for entry in entries), strict=True)
    whole = joined(list(splits))
    arrays = {"points": whole.points, "up": np.array(ups[0] or "" if len(set(ups)) == 1 else "")}
    if whole.parts is not None:
        arrays["parts"] = whole.parts
    # A cache that cannot be written costs only time.
    with suppress(OSError), atomic_write(cache, overwrite=True) as scratch:
        np.savez(scratch, allow_pickle=False, **arrays)
    return arrays


def load_listing(listing: Listing, count: int) -> Dataset:
    arrays = _read_all(listing.entries, count)
    target = np.array([listing.classes.index(entry.label) for entry in listing.entries])
    parts = arrays.get("parts")
    if parts is not None:  # each class numbers its parts from 0; number them across the classes
        sizes = [parts[target == label].max() + 1 for label in range(len(listing.classes))]
        parts = parts + np.cumsum([0, *sizes])[target, None]
    whole, test = Split(arrays["points"], target, parts), np.array([entry.test for entry in listing.entries])
    up = listing.up or str(arrays["up"]) or None
    if test.all() or not test.any():
        return Dataset(whole, None, listing.classes, up)
    return Dataset(whole[~test], whole[test], listing.classes, up)
