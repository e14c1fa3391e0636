"""HDF5 and NPY files as named arrays that are read and written a slice at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import h5py
import numpy as np

from ..cores import core_count
from .appending import Appender, GzipAppender
from .errors import loss
from .numpy_files import NpyRows

STACK_SUFFIXES = {".h5": "HDF5", ".hdf5": "HDF5", ".hdf": "HDF5", ".npy": "NPY"}
NPY_NAME = "data"
NOTE = "pointmorph"
"""The HDF5 attribute that records the seed and the pipeline."""

_CHUNK_CACHE_BYTES = 2**26  # for each data set, so that a chunk that spans batches is unpacked once


class Source(NamedTuple):
    """An open file."""

    arrays: dict[str, Any]
    root: Any = None  # of an HDF5 file


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    kind = STACK_SUFFIXES[path.suffix.lower()]
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    try:
        opened: Any = h5py.File(path, rdcc_nbytes=_CHUNK_CACHE_BYTES) if kind == "HDF5" else NpyRows(path)
    except (OSError, ValueError, EOFError, SyntaxError, TokenError) as error:
        raise ValueError(f"{path} is not a readable {kind} file: {error}") from None
    if kind == "NPY":
        yield Source({NPY_NAME: opened})
        return
    with opened:
        yield Source(datasets_in(opened), opened)


def datasets_in(root: Any) -> dict[str, Any]:
    return {name: item for name, item in members(root) if isinstance(item, h5py.Dataset)}


def members(root: Any) -> list[tuple[str, Any]]:
    """Every group, data set and link under `root`, parents first. Soft and external links are not followed."""
    names: list[str] = []
    root.visit_links(names.append)
    links = [(name, root.get(name, getlink=True)) for name in names]
    return [(name, root[name] if isinstance(link, h5py.HardLink) else link) for name, link in links]


@contextmanager
def open_sink(
    path: Path,
    source: Source,
    layouts: dict[str, tuple[tuple[int, ...], Any]],
    note: str,
    threads: int | None,
) -> Iterator[dict[str, Appender]]:
    """Creates a file like `source`, and yields an empty array to fill for each (shape, type) in `layouts`.

    All else is copied: the source's other arrays, groups, links and attributes. HDF5 also records `note`.
    """
    if STACK_SUFFIXES[path.suffix] == "NPY":
        name, (shape, dtype) = next(iter(layouts.items()))
        if others := [other for other in source.arrays if other != name]:
            raise loss("an NPY file holds one array, and would lose", others, "Write .h5 or .npz")
        array = np.lib.format.open_memmap(path, mode="w+", dtype=dtype, shape=shape)
        yield {name: Appender(array)}
        array.flush()
        return
    with h5py.File(path, "w") as file, ThreadPoolExecutor(threads or core_count()) as pool:
        sink = {}
        for name, item in members(source.root) if source.root else source.arrays.items():
            if name in layouts:
                storage = storage_options(compression_of(item), layouts[name][0])
                dataset = file.create_dataset(name, *layouts[name], **storage)
                _copy_attributes(item, dataset)
                sink[name] = GzipAppender(dataset, pool) if GzipAppender.suits(dataset) else Appender(dataset)
            elif isinstance(item, h5py.Group):
                _copy_attributes(item, file.create_group(name))
            elif not isinstance(item, h5py.HLObject):
                file[name] = item
            elif name in source.arrays or not isinstance(item, h5py.Dataset):
                file.copy(item, name)
        _copy_attributes(source.root, file)
        file.attrs[NOTE] = note
        yield sink
        for appender in sink.values():
            appender.finish()


def _copy_attributes(source: Any, target: Any) -> None:
    for key, value in getattr(source, "attrs", {}).items():
        target.attrs.create(key, value, dtype=source.attrs.get_id(key).dtype)


def compression_of(dataset: Any) -> dict[str, Any]:
    """An array's lossless compression, if it has any, as h5py's options."""
    if getattr(dataset, "compression", None) not in ("gzip", "lzf"):
        return {}
    return {key: getattr(dataset, key) for key in ("compression", "compression_opts", "shuffle")}


def storage_options(compression: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """`compression` over chunks of whole clouds, so that a batch touches few."""
    if not compression or not shape or 0 in shape:
        return {}
    rows = min(shape[0], max(1, 2**16 // int(np.prod(shape[1:]))))
    chunks = (rows, *(min(size, 2**20) for size in shape[1:]))
    return compression | {"chunks": chunks}
