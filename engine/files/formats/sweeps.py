"""LiDAR sweeps as bare float32 rows: KITTI's four columns, nuScenes' five, or any that the caller names."""

from typing import BinaryIO

import numpy as np

from ..columns import AXES, NORMALS, exactly, from_columns, single_precision, to_columns
from ..records import read_records, remaining, write_records
from ..request import Request
from ..scan import Array, Scan
from . import NUSCENES

_KITTI = (*AXES, "intensity")
_NUSCENES = (*_KITTI, "ring")
_SAMPLED_ROWS = 4096


def read(file: BinaryIO, request: Request) -> Scan:
    size = remaining(file)
    values = read_records(file, np.dtype("<f4"), size // 4, "values")
    names = request.columns or (_NUSCENES if request.suffix == NUSCENES else _recognise(values, size))
    if size % (4 * len(names)):
        raise ValueError(
            f"the file is cut short or has other columns: {size:,} bytes are no whole number of rows of "
            f"{len(names)} float32 values ({', '.join(names)})"
        )
    return from_columns("sweeps", zip(names, values.reshape(-1, len(names)).T, strict=True), names, up="z")


def _recognise(values: Array, size: int) -> tuple[str, ...]:
    """The file does not say how wide it is, and one in five fits both widths, so its values must tell."""

    def whole_bytes(column: Array) -> bool:
        return exactly(column, np.uint8) is not None

    def fits(names: tuple[str, ...]) -> bool:
        if size == 0 or size % (4 * len(names)):
            return False
        rows = values.reshape(-1, len(names))[:_SAMPLED_ROWS]
        last = rows[:, -1]
        if names is _NUSCENES:
            return whole_bytes(last) and not whole_bytes(rows[:, 0])
        # At a wrong width, the last column would hold coordinates too.
        return any(test(last) and not test(rows[:, 0]) for test in (whole_bytes, lambda v: ((v >= 0) & (v <= 1)).all()))

    fitting = [names for names in (_KITTI, _NUSCENES) if fits(names)]
    if len(fitting) != 1:
        raise ValueError(
            f"the width of its rows is ambiguous, or it is cut short: its {size:,} bytes look like "
            f"{'both' if fitting else 'neither'} KITTI's 4 float32 values a point {'and' if fitting else 'nor'} "
            "nuScenes' 5. Name the columns, as in --columns x,y,z,intensity"
        )
    return fitting[0]


def held(scan: Scan, suffix: str) -> set[str]:
    own = scan.header.format == "sweeps" and suffix != NUSCENES
    names = scan.header.names if own else _NUSCENES if suffix == NUSCENES else _KITTI
    fields = {name: values for name, values in scan.fields.items() if name in names and values.ndim == 1}
    exact = {name for name, values in fields.items() if exactly(values, "f4") is not None}
    return exact | {"normals"} if set(NORMALS) <= set(names) else exact


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    """Columns that the layout has and the scan lacks are zero. Those that were dropped from a sweep are left out."""
    columns = to_columns(scan, "sweeps")
    own = scan.native("sweeps") or ()
    kept = [name for name in own if name in columns]
    names = _NUSCENES if suffix == NUSCENES else kept if len(kept) > 3 or len(own) == 3 else _KITTI
    if names is not kept:
        columns = dict(zip(AXES, scan.points.T, strict=True)) | scan.fields
    single_precision(scan.points)
    zeros = np.zeros(len(scan.points), np.float32)
    write_records(file, [columns.get(name, zeros).astype(np.float32, copy=False) for name in names])
