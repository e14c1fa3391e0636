"""Writes a cloud or mesh in any supported format, and refuses to lose any part of it unasked. Needs no torch."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..checks import check_field_shapes, check_points_shape
from .atomic import atomic_write
from .errors import loss, naming
from .formats import format_of, suffix_of
from .scan import Scan


def write(path: str | os.PathLike[str], cloud: Any, *, overwrite: bool = False) -> Scan:
    """Writes a `Scan`, a `Cloud` or points in the format of the name's suffix, whole or not at all.

    Returns:
        What was written. Only PCD holds a grid, so in another format its invalid points are dropped and counted.

    Raises:
        ValueError: naming the parts that the format cannot hold.
    """
    path = Path(path)
    suffix = suffix_of(path)
    scan = _as_scan(cloud)
    with atomic_write(path, overwrite=overwrite) as scratch, scratch.open("w+b") as file, naming(path):
        return encode(file, scan, suffix)


def encode(file: BinaryIO, scan: Scan, suffix: str) -> Scan:
    """Like `write`, for a stream that can seek."""
    format = format_of(suffix)
    held = format.held(scan, suffix)
    if scan.points.ndim == 3 and "batch" not in held:
        raise ValueError(
            f"a {suffix} file holds one cloud, not a batch of {len(scan.points):,}; write .h5, .npz or .npy"
        )
    if lost := [part for part in scan.parts() if part not in held]:
        raise loss(f"a {suffix} file cannot hold", lost, "Write another format", is_mesh=scan.faces is not None)
    if not (scan.grid and "grid" in held):
        scan = scan.valid()
    if not len(scan.points):
        raise ValueError("there are no valid points to write")
    format.write(file, scan, suffix)
    return scan


def _as_scan(cloud: Any) -> Scan:
    if not isinstance(cloud, Scan):
        parts = cloud._asdict() if hasattr(cloud, "_asdict") else {"points": cloud}
        arrays = {name: as_numpy(part) for name, part in parts.items() if part is not None and name != "index"}
        extras = {"target": arrays.pop("target")} if "target" in arrays else {}
        cloud = Scan(arrays.pop("points"), arrays.pop("normals", None), arrays, extras=extras)
    shape = cloud.points.shape
    check_points_shape(shape)
    if cloud.points.dtype.kind != "f":
        raise ValueError(f"points must be floating-point, got {cloud.points.dtype}")
    check_field_shapes(shape, {} if cloud.normals is None else {"normals": cloud.normals.shape})
    for name, values in cloud.fields.items():
        if values.shape[: len(shape) - 1] != shape[:-1]:
            raise ValueError(f"the field {name!r} has shape {list(values.shape)}, but the points {list(shape)}")
    if cloud.grid and cloud.grid[0] * cloud.grid[1] != shape[0]:
        raise ValueError(f"a grid of {cloud.grid[0]} × {cloud.grid[1]} does not fit {shape[0]:,} points")
    if (faces := cloud.faces) is None:
        return cloud
    if (needed := faces.sizes.sum(dtype=np.int64)) != len(faces.corners):
        raise ValueError(f"the faces' sizes add up to {needed:,}, but there are {len(faces.corners):,} corners")
    faces.check_corners(shape[-2])
    return cloud if len(faces) else cloud.without("faces")


def as_numpy(values: Any) -> Any:
    """An array, or a tensor on any device, as an array. NumPy has no bfloat16, which float32 holds exactly."""
    if not hasattr(values, "detach"):
        return np.asarray(values)
    return (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy(force=True)
