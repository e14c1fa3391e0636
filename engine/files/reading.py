"""Reads a cloud or mesh from a file of any supported format. Needs no torch."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from ..checks import MAX_POINTS
from .errors import naming
from .formats import SUFFIXES, format_of, suffix_of
from .records import remaining
from .request import Request
from .scan import Scan, split_names
from .surface import sample_surface

READABLE_SUFFIXES = frozenset(SUFFIXES)


def read(
    path: str | os.PathLike[str],
    *,
    sample: int | None = None,
    seed: int = 0,
    columns: str | Iterable[str] | None = None,
    dataset: str | None = None,
) -> Scan:
    """All that a file holds, in its own types. The name's suffix gives the format.

    Invalid (NaN) points stay in place in an organised cloud. From any other they are dropped, and counted.

    Args:
        sample: for a mesh, gives this many points spread evenly over its surface, in place of its vertices.
        seed: chooses those points.
        columns: names for the columns of a `.bin`, text or NumPy file, such as "x,y,z,intensity".
        dataset: the array of points in an HDF5 or NPZ file, if its name is unusual.

    Raises:
        ValueError: naming the file and the cause, if it is damaged, ambiguous or empty.
    """
    path = Path(path)
    request = Request(suffix_of(path), split_names(columns) or None, dataset)
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    with naming(path), path.open("rb") as file:
        scan = decode(file, request)
        return scan if sample is None or scan.faces is None else sample_surface(scan, sample, seed)


def decode(file: BinaryIO, request: Request) -> Scan:
    """Like `read`, for a stream that can seek."""
    if not remaining(file):
        raise ValueError("the file is empty")
    scan = format_of(request.suffix).read(file, request)
    count = scan.points.shape[-2]
    if not 1 <= count <= MAX_POINTS:
        raise ValueError(f"a cloud may have at most {MAX_POINTS:,} points" if count else "there are no points")
    if scan.faces is not None:
        scan.faces.check_corners(count)
    scan = scan if scan.grid else scan.valid()
    if not len(scan.points):
        raise ValueError(f"all of its {count:,} points are invalid (NaN)")
    return scan
