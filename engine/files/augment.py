"""Takes a file of clouds through a pipeline, a batch at a time, keeping all that the file holds."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cloud import Cloud
from ..operator import Operator
from ..pipeline_file import to_document
from ..seeding import seeds
from .atomic import atomic_write
from .layout import Layout, find_layout
from .stacks import file_format, open_sink, open_source

_BATCH_POINTS = 2**18


class Summary(NamedTuple):
    clouds: int
    points: int
    normals: str | None  # where the normals were found


def augment_file(
    pipeline: Operator,
    source: Path,
    target: Path,
    *,
    seed: int,
    copies: int = 1,
    dataset: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Summary:
    """Writes `copies` of the file's clouds, one set after another, as `pipeline(clouds, seed)` would give them."""
    file_format(target)
    if copies < 1:
        raise ValueError(f"copies must be at least 1, got {copies}")
    if target.exists() and source.exists() and target.samefile(source):
        raise ValueError(f"{target} is the input; write to another file")
    with open_source(source) as opened, atomic_write(target, overwrite=overwrite) as scratch:
        layout = find_layout(opened, dataset)
        normals, total = layout.find_normals(), copies * layout.clouds
        step = max(1, _BATCH_POINTS // max(layout.count, pipeline.output_count(layout.count)))
        leading = () if layout.lone and copies == 1 else (total,)
        sample = _augment_batch(pipeline, layout, normals, 0, seeds(seed, 1))
        layouts = {name: (leading + array.shape[1:], array.dtype) for name, array in sample.items()}
        notes = {"pointmorph": json.dumps({"seed": seed, "pipeline": to_document(pipeline, strict=False)})}
        with open_sink(scratch, opened, layouts, notes) as sink:
            for copy in range(copies):
                for first in range(0, layout.clouds, step):
                    row, size = copy * layout.clouds + first, min(step, layout.clouds - first)
                    batch = _augment_batch(pipeline, layout, normals, first, seeds(seed, size, start=row))
                    for name, array in batch.items():
                        sink[name][slice(row, row + size) if leading else ...] = array if leading else array[0]
                    progress(row + size, total)
    place = normals and (f"columns {normals[1]} to {normals[1] + 2}" if normals[1] else repr(normals[0]))
    return Summary(total, sample[layout.points].shape[1], place)


def _augment_batch(
    pipeline: Operator, layout: Layout, normals: tuple[str, int] | None, first: int, row_seeds: NDArray[np.int64]
) -> dict[str, NDArray[Any]]:
    last = first + len(row_seeds)
    arrays = {name: layout.read(name, first, last) for name in layout.per_point}
    vectors = [(layout.points, 0)] + ([normals] if normals else [])
    given: list[Any] = [layout.vectors(name, arrays[name], column, first) for name, column in vectors]
    probe: Any = np.zeros(given[0].shape[:2], np.uint8)  # unsigned labels widen if points can be added
    cloud: Any = pipeline(Cloud(*given)._replace(labels=probe), row_seeds)

    adds_points = cloud.labels.dtype != probe.dtype
    batch = {name: _follow(array, cloud.index, adds_points) for name, array in arrays.items()}
    for (name, column), result in zip(vectors, cloud, strict=False):
        batch[name][..., column : column + 3] = result
    return batch | {name: layout.read(name, first, last) for name in layout.per_cloud}


def _follow(field: NDArray[Any], index: NDArray[np.int64], adds_points: bool) -> NDArray[Any]:
    """A per-point field at the output's points. At a new point a label, one integer, is -1; all else is zero."""
    if index.shape[1] == field.shape[1] and (index == np.arange(index.shape[1])).all() and not adds_points:
        return field.copy()
    gathered: NDArray[Any] = field[np.arange(len(field))[:, None], index]
    is_label = field.dtype.kind in "iu" and field[0, 0].size == 1
    if is_label and adds_points and field.dtype.kind == "u":
        gathered = gathered.astype(f"i{min(2 * field.itemsize, 8)}")
    if (new := index < 0).any():
        gathered[new] = np.array(-1 if is_label else "" if field.dtype.kind in "OS" else 0)
    return gathered
