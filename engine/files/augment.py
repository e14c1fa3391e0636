"""Takes a scan, or a file, through a pipeline or an exported graph, keeping all that it holds. Needs no torch."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..repeats import first_copies
from ..seeding import seeds
from .atomic import atomic_write
from .errors import loss, naming
from .formats import SUFFIXES, suffix_of
from .meshes import carried_faces, check_links, welded
from .reading import read
from .scan import Array, Scan, valid_rows
from .streaming import can_stream, stream_file
from .transform import Moved, Transform, check_fit_for_files, follow, move_with_gaps
from .writing import encode


@dataclass(frozen=True)
class Options:
    """How files are read, and what is left out of them.

    Attributes:
        up: the data's vertical axis, if not the one that the format fixes or else the pipeline has.
        sample: how many points to draw from the surface of a mesh, in place of its vertices.
        columns: names for the columns of a `.bin`, text or NumPy file.
        dataset: the array of points in an HDF5 or NPZ file.
        drop: parts to leave out, by the names that `Scan.parts` gives.
        compact: whether to remove the repeats with which dropout, crop and sampling fill a lone cloud.
    """

    up: str | None = None
    sample: int | None = None
    columns: tuple[str, ...] = ()
    dataset: str | None = None
    drop: tuple[str, ...] = ()
    compact: bool = False

    def read(self, path: Path, seed: int) -> Scan:
        scan = read(path, sample=self.sample, seed=seed, columns=self.columns, dataset=self.dataset)
        return replace(scan.without(self.drop), up=self.up or scan.up)


class Summary(NamedTuple):
    """What was written for one input."""

    paths: list[Path]
    clouds: int
    points: int  # of one cloud
    dropped: int  # invalid points, of one cloud
    normals: str | None = None  # where they were found, if a file of arrays had them


def augment_scan(transform: Transform, scan: Scan, row_seeds: Array, *, compact: bool = False) -> Scan:
    """`scan` after `transform`, about the scan's own vertical axis if it has one. There is a seed for each cloud."""
    check_fit_for_files(transform)
    transform = transform.with_up(scan.up) if scan.up else transform
    if scan.points.ndim == 3:
        if compact:
            raise ValueError("only a lone cloud can be made compact: the clouds of a batch would differ in size")
        beside = scan.fields | scan.extras
        moved = move_with_gaps(
            transform, scan.points, scan.normals, row_seeds, indexed=bool(scan.fields or scan.links), beside=beside
        )
        check_links(scan.links, moved)
        fields = {name: follow(name, values, moved) for name, values in scan.fields.items()}
        return replace(scan, points=moved.points, normals=moved.normals, fields=fields)

    given = welded(scan) if scan.header.format == "stl" and scan.faces else scan.valid()
    indexed = compact or bool(given.fields or given.faces or given.links or scan.grid)
    normals = None if given.normals is None else given.normals[None]
    beside = {
        name: values[None] for name, values in (given.fields | given.extras).items() if isinstance(values, np.ndarray)
    }
    moved = move_with_gaps(transform, given.points[None], normals, row_seeds, indexed=indexed, beside=beside)
    faces = carried_faces(given, transform, row_seeds, moved, beside)
    normals = None if moved.normals is None else moved.normals[0]
    if moved.index is None and scan.grid and (valid := valid_rows(scan.points)) is not None:
        return replace(
            scan, points=_put(scan.points, valid, moved.points[0]), normals=_put(scan.normals, valid, normals)
        )
    # LAS has no -1, and its class 0 means "never classified".
    fields = {
        name: follow(name, values[None], moved, labels=scan.header.format != "las")[0]
        for name, values in given.fields.items()
    }
    grid = given.grid if moved.index is None else None
    result = replace(given, points=moved.points[0], normals=normals, fields=fields, faces=faces, grid=grid)
    return _without_repeats(result, moved) if compact else result


def _put(original: Array | None, rows: Array, values: Array | None) -> Any:
    if original is None:
        return None
    result = original.copy()
    result[rows] = values
    return result


def _without_repeats(scan: Scan, moved: Moved) -> Scan:
    if moved.index is None:
        return scan
    rows = first_copies(moved.index[0], scan.points)
    faces = scan.faces and replace(scan.faces, corners=np.searchsorted(rows, scan.faces.corners))
    return replace(scan.at(rows), faces=faces)


def numbered(path: Path, number: int, count: int) -> Path:
    """`path` for one of `count` copies: as it is for a single one, and else like `scan_0.ply`."""
    ending = len(suffix_of(path))
    return path if count == 1 else path.with_name(f"{path.name[:-ending]}_{number}{path.name[-ending:]}")


def augment_file(
    transform: Transform,
    source: Path,
    target: Path,
    *,
    seed: int,
    copies: int = 1,
    options: Options | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Summary:
    """Writes `copies` of the file's clouds, one set after another, as `pipeline(clouds, seed)` would give them.

    They go into one file if its format holds a batch, and otherwise into numbered files.

    Args:
        threads: how many may compress HDF5; by default one for each core.
    """
    check_fit_for_files(transform)
    suffix, options = suffix_of(target), options or Options()
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such file or folder")
    if copies < 1:
        raise ValueError(f"copies must be at least 1, got {copies}")
    files = 1 if SUFFIXES.get(suffix) == "arrays" else copies
    targets = [numbered(target, number, files) for number in range(files)]
    for path in targets:
        if path.exists() and path.samefile(source):
            raise ValueError(f"{path} is the input; write to another file")
    transform = transform.with_up(options.up) if options.up else transform

    with ExitStack() as stack:
        scratches = [stack.enter_context(atomic_write(path, overwrite=overwrite)) for path in targets]
        if can_stream(source, target) and not (options.columns or options.compact):
            streamed = stream_file(
                transform,
                source,
                scratches[0],
                seed=seed,
                copies=copies,
                dataset=options.dataset,
                drop=options.drop,
                threads=threads,
                progress=progress,
            )
            return Summary(targets, *streamed)
        scan = options.read(source, seed)
        scan = _repeated(scan, copies) if files < copies else scan
        clouds = len(scan.points) if scan.points.ndim == 3 else 1
        for number, scratch in enumerate(scratches):
            with naming(source):
                result = augment_scan(transform, scan, seeds(seed, clouds, start=number), compact=options.compact)
            with naming(targets[number]), scratch.open("w+b") as file:
                result = encode(file, result, suffix)
            progress(number + 1, files)
    return Summary(targets, files * clouds, result.points.shape[-2], result.dropped)


def _repeated(scan: Scan, copies: int) -> Scan:
    """A batch of `copies` sets of the scan's clouds."""
    if scan.faces:
        raise loss("a batch of copies cannot hold", ["faces"], "Write a mesh format", is_mesh=True)
    if scan.links:
        raise loss("a batch of copies cannot hold", list(scan.links), "Write the copies to a folder")
    scan, lone = scan.valid(), scan.points.ndim == 2

    def repeat(values: Array) -> Array:
        return np.concatenate([values[None] if lone else values] * copies)

    per_cloud = {name for name, values in scan.extras.items() if not lone and values.shape[:1] == scan.points.shape[:1]}
    return replace(
        scan,
        points=repeat(scan.points),
        normals=None if scan.normals is None else repeat(scan.normals),
        fields={name: repeat(values) for name, values in scan.fields.items()},
        extras=scan.extras | {name: repeat(scan.extras[name]) for name in per_cloud},
        grid=None,
    )
