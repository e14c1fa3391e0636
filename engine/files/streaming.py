"""Takes an HDF5 or NPY file through a pipeline a batch at a time, so that it may be larger than memory."""

import json
import math
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import check_values
from ..seeding import seeds
from .columns import AXES, NORMALS
from .errors import loss, naming
from .layout import Layout, find_layout
from .meshes import check_links
from .scan import Array, valid_rows
from .stacks import STACK_SUFFIXES, Source, open_sink, open_source
from .transform import Transform, follow, move_with_gaps

_BATCH_POINTS = 2**18


def can_stream(source: Path, target: Path) -> bool:
    if not {source.suffix.lower(), target.suffix.lower()} <= set(STACK_SUFFIXES):
        return False
    with open_source(source) as opened:  # an NPY file of records names its columns, like any table
        return opened.root is not None or not any(array.dtype.names for array in opened.arrays.values())


def stream_file(
    transform: Transform,
    source: Path,
    target: Path,
    *,
    seed: int,
    copies: int,
    dataset: str | None,
    drop: Collection[str],
    threads: int | None,
    progress: Callable[[int, int], None],
) -> tuple[int, int, int, str | None]:
    """Returns the numbers of clouds, of points in each and of invalid points, and where the normals were found."""
    with open_source(source) as opened, naming(source):
        found = _without_parts(find_layout(_without(opened, drop), dataset), drop)
        opened = found.source
        layout = _without_invalid_points(found)
        normals, total = None if "normals" in drop else layout.find_normals(), copies * layout.clouds
        if not normals and (split := layout.split_normals()):
            raise ValueError(
                f"normals in the separate arrays {', '.join(split)} cannot be streamed. "
                "Join them as `normals`, write .npz, or pass --drop normals"
            )
        leading = () if layout.lone and copies == 1 else (total,)
        batch = _augment_batch(transform, layout, normals, 0, seeds(seed, 1))
        count = batch[layout.points].shape[1]
        step = max(1, _BATCH_POINTS // max(layout.count, count))
        layouts = {name: (leading + array.shape[1:], array.dtype) for name, array in batch.items()}
        note = json.dumps({"seed": seed, "pipeline": transform.document()})
        with open_sink(target, opened, layouts, note, threads) as sink:
            for copy in range(copies):
                for first in range(0, layout.clouds, step):
                    row, size = copy * layout.clouds + first, min(step, layout.clouds - first)
                    if (row, size) != (0, 1):  # which is the batch at hand
                        batch = _augment_batch(transform, layout, normals, first, seeds(seed, size, start=row))
                    for name in layouts:
                        rows = batch.pop(name).astype(layouts[name][1], casting="equiv", copy=False)
                        sink[name].append(rows if leading else rows[0])
                    progress(row + size, total)
    place = normals and (f"columns {normals[1]} to {normals[1] + 2}" if normals[1] else repr(normals[0]))
    return total, count, found.count - layout.count, place


class _Columns:
    """Some columns of an array on disk."""

    def __init__(self, array: Any, kept: list[int]) -> None:
        self._array, self._kept = array, kept
        self.shape, self.ndim, self.dtype = (*array.shape[:-1], len(kept)), array.ndim, array.dtype

    def __getitem__(self, rows: Any) -> Array:
        return np.asarray(self._array[rows]).take(self._kept, -1)


def _without(source: Source, names: Collection[str | None]) -> Source:
    return source._replace(arrays={name: array for name, array in source.arrays.items() if name not in names})


def _without_parts(layout: Layout, drop: Collection[str]) -> Layout:
    """Leaves out the normals and columns that `drop` names as `Scan.parts` does."""
    normals = [layout.named_normals(), *layout.split_normals()] if "normals" in drop else []
    source = _without(layout.source, normals)
    if drop and (width := layout.row_shape(layout.points)[-1]) > 3:
        parts = ["normals" if name in NORMALS else name for name in layout.column_names()]
        if len(kept := [n for n, part in enumerate(parts) if part in AXES or part not in drop]) < width:
            source.arrays[layout.points] = _Columns(source.arrays[layout.points], kept)
    return replace(layout, source=source)


def _without_invalid_points(layout: Layout) -> Layout:
    """A lone cloud can lose its NaN points. In a batch, whose clouds are of one size, they are an error."""
    if not layout.lone or (valid := valid_rows(layout.read(layout.points, 0, 1)[0, :, :3])) is None:
        return layout
    if not valid.any():
        raise ValueError(f"all of its {layout.count:,} points are invalid (NaN)")
    if layout.links:
        raise loss("leaving out its invalid (NaN) points would lose", layout.links, "Mend the file")
    arrays = {name: layout.read(name, 0, 1)[0, valid] for name in layout.per_point}
    for array in arrays.values():
        array.flags.writeable = False  # like the file, so that each copy starts from the original
    return replace(layout, source=layout.source._replace(arrays=arrays), count=int(valid.sum()))


def _augment_batch(
    transform: Transform, layout: Layout, normals: tuple[str, int] | None, first: int, row_seeds: Array
) -> dict[str, Array]:
    last = first + len(row_seeds)
    arrays = {name: layout.read(name, first, last) for name in layout.per_point}
    per_cloud = {name: layout.read(name, first, last) for name in layout.per_cloud}
    places = [(layout.points, 0)] + ([normals] if normals else [])
    given = [arrays[name][..., column : column + 3] for name, column in places]
    check_values(layout.points, given[0][0] if layout.lone else given[0], first)
    links = layout.links
    indexed = bool(links) or sum(math.prod(array.shape[2:]) for array in arrays.values()) > 3 * len(places)
    moved = move_with_gaps(
        transform, given[0], given[1] if normals else None, row_seeds, indexed=indexed, beside=arrays | per_cloud
    )
    check_links(links, moved)

    batch = {}
    for name, array in arrays.items():
        results = [
            (column, result)
            for (place, column), result in zip(places, (moved.points, moved.normals), strict=False)
            if place == name
        ]
        if 3 * len(results) == math.prod(array.shape[2:]) > 0:
            parts: list[Any] = [result for _, result in results]
            batch[name] = np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts, -1), array.dtype)
            continue
        batch[name] = np.require(follow(name, array, moved), requirements="W")
        for column, result in results:
            batch[name][..., column : column + 3] = result
    return batch | per_cloud
