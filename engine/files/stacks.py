"""HDF5 and NPY files as named arrays that are read and written a slice at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

_SUFFIXES = {".h5": "hdf5", ".hdf5": "hdf5", ".hdf": "hdf5", ".npy": "npy"}
NPY_NAME = "data"


def file_format(path: Path) -> str:
    """The format that the name's suffix stands for."""
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{path}: the name must end in one of {', '.join(_SUFFIXES)}")
    return _SUFFIXES[path.suffix.lower()]


class Source(NamedTuple):
    """An open file."""

    path: Path
    arrays: dict[str, Any]
    root: Any = None  # of an HDF5 file


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    kind = file_format(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    try:
        opened: Any = h5py.File(path) if kind == "hdf5" else np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a readable {kind.upper()} file: {error}") from None
    if kind == "npy":
        yield Source(path, {NPY_NAME: opened})
        return
    with opened:
        yield Source(path, datasets_in(opened), opened)


def datasets_in(root: Any) -> dict[str, Any]:
    return {name: item for name, item in _members(root) if isinstance(item, h5py.Dataset)}


def _members(root: Any) -> list[tuple[str, Any]]:
    """Every group, data set and link under `root`, parents first. Soft and external links are not followed."""
    names: list[str] = []
    root.visit_links(names.append)
    links = [(name, root.get(name, getlink=True)) for name in names]
    return [(name, root[name] if isinstance(link, h5py.HardLink) else link) for name, link in links]


@contextmanager
def open_sink(
    path: Path, source: Source, layouts: dict[str, tuple[tuple[int, ...], Any]], notes: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Creates a file like `source`, and yields an empty array for each (shape, type) in `layouts`.

    All else is copied: other data sets, groups, links and attributes. HDF5 also records `notes`.
    """
    if file_format(path) == "npy":
        name, (shape, dtype) = next(iter(layouts.items()))
        if others := [other for other in source.arrays if other != name]:
            raise ValueError(f"an NPY file holds one array, and would lose {', '.join(others)}; write to .h5")
        array = np.lib.format.open_memmap(path, mode="w+", dtype=dtype, shape=shape)
        yield {name: array}
        array.flush()
        return
    with h5py.File(path, "w") as file:
        for name, item in _members(source.root) if source.root else source.arrays.items():
            if name in layouts:
                _copy_attributes(item, file.create_dataset(name, *layouts[name], **_filters(item, layouts[name][0])))
            elif isinstance(item, h5py.Group):
                _copy_attributes(item, file.create_group(name))
            elif isinstance(item, h5py.HLObject):
                file.copy(item, name)
            else:
                file[name] = item
        _copy_attributes(source.root, file)
        file.attrs.update(notes)
        yield {name: file[name] for name in layouts}


def _copy_attributes(source: Any, target: Any) -> None:
    for key, value in getattr(source, "attrs", {}).items():
        target.attrs.create(key, value, dtype=source.attrs.get_id(key).dtype)


def _filters(dataset: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """The source's lossless compression, over chunks of whole clouds so that a batch touches few."""
    if getattr(dataset, "compression", None) not in ("gzip", "lzf") or 0 in shape:
        return {}
    rows = min(shape[0], max(1, 2**16 // int(np.prod(shape[1:]))))
    chunks = (rows, *(min(size, 2**20) for size in shape[1:]))
    return {key: getattr(dataset, key) for key in ("compression", "compression_opts", "shuffle")} | {"chunks": chunks}
