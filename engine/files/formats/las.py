"""LAS and LAZ, through laspy, with the header, scale, extra dimensions and coordinate system kept."""

import copy
import multiprocessing
import struct
from typing import Any, BinaryIO

import laspy
import lazrs
import numpy as np

from ..columns import COLOURS, exactly, numeric_fields, plain_type, single_columns
from ..records import check_room, read_records, remaining
from ..request import Request
from ..scan import Array, Header, Scan
from .las_checks import check_chunks, check_counts

_STORED_AXES = ("X", "Y", "Z")
_NORMAL_NAMES = (("NormalX", "NormalY", "NormalZ"), ("normal_x", "normal_y", "normal_z"), ("nx", "ny", "nz"))
_PROJECTION = "LASF_Projection"
_BLOCK_BYTES = 2**27  # unpacked at a time, so that a wrong count fails before it costs much memory
_CACHED_ROWS = 2**13
_STEPS = 2**31 - 2
_NAME_BYTES = 32


def _backend() -> Any:
    """lazrs's threads do not survive a fork, and a worker that waited for them would hang."""
    return laspy.LazBackend.Lazrs if multiprocessing.parent_process() else laspy.LazBackend.LazrsParallel


def read(file: BinaryIO, request: Request) -> Scan:
    size = remaining(file)
    check_counts(file, size)
    try:
        reader = laspy.LasReader(file, closefd=False, laz_backend=_backend())
        header = reader.header
        records = _read_records(file, reader, size, request)
    except (
        laspy.LaspyException,
        lazrs.LazrsError,
        struct.error,
        LookupError,
        TypeError,
        ArithmeticError,
        MemoryError,
    ) as error:
        raise ValueError(f"the file is damaged or cut short: {type(error).__name__}: {error}") from None

    fields = _fields(records, header.point_format)
    spelled = next((names for names in _NORMAL_NAMES if set(names) <= set(fields)), None)
    normals = np.stack([fields.pop(name) for name in spelled], 1) if spelled else None
    if normals is not None and normals.dtype.kind != "f":
        normals = normals.astype(np.float32)
    crs = [record for record in (*header.vlrs, *(header.evlrs or ())) if record.user_id == _PROJECTION]
    points = _coordinates(records, header)
    return Scan(
        points, normals, fields, up="z", extras={"crs": crs} if crs else {}, header=Header("las", native=header)
    )


def _read_records(file: BinaryIO, reader: Any, size: int, request: Request) -> Array:
    header = reader.header
    count, width = header.point_count, header.point_format.size
    if count == 0:
        raise ValueError("there are no points")
    if not header.are_points_compressed:
        end = (
            header.start_of_first_evlr
            if header.number_of_evlrs
            else header.start_of_waveform_data_packet_record or size
        )
        room = min(end, size) - header.offset_to_point_data
        check_room(count * width, room, f"{count:,} points")
        if room // width > count:
            raise ValueError(f"the header is wrong: it counts {count:,} points, but there are {room // width:,}")
        file.seek(header.offset_to_point_data)
        return read_records(file, header.point_format.dtype(), count, "points")
    request.check_size(count * width)
    check_chunks(file, header, size)
    blocks = [block.array for block in reader.chunk_iterator(max(1, _BLOCK_BYTES // width))]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _coordinates(records: Array, header: Any) -> Array:
    points = np.empty((len(records), 3))
    stored = records.view(np.dtype({"names": ["xyz"], "formats": ["V12"], "itemsize": records.itemsize}))["xyz"]
    scales, offsets = (np.tile(values, _CACHED_ROWS) for values in (header.scales, header.offsets))
    with np.errstate(all="ignore"):
        for first in range(0, len(records), _CACHED_ROWS):
            block = points[first : first + _CACHED_ROWS].ravel()
            np.multiply(stored[first : first + _CACHED_ROWS].copy().view("<i4"), scales[: len(block)], out=block)
            block += offsets[: len(block)]
    return points


def _fields(records: Array, point_format: Any) -> dict[str, Array]:
    """Every dimension but the coordinates. Bit fields are unpacked, and scaled extra dimensions scaled."""
    packed = laspy.point.dims.COMPOSED_FIELDS[point_format.id]
    fields: dict[str, Array] = {}
    for name in (records.dtype.names or ())[len(_STORED_AXES) :]:
        if name in packed:
            flags = records[name].copy()
            fields |= {bits.name: (flags & bits.mask) // (bits.mask & -bits.mask) for bits in packed[name]}
        elif (dimension := point_format.dimension_by_name(name)).is_scaled:
            fields[name] = records[name] * dimension.scales + dimension.offsets
        else:
            fields[name] = records[name]
    return fields


def held(scan: Scan, suffix: str) -> set[str]:
    names = {name for name in numeric_fields(scan.fields) if len(name.encode()) <= _NAME_BYTES}
    return {"normals", *names, *(["crs"] if scan.header.format == "las" else [])}


def _fine_step(extent: float) -> float:
    return float(10.0 ** np.floor(np.log10(extent) - 7))


def _new_header(scan: Scan) -> Any:
    """LAS 1.4, with steps of at most a millimetre and a ten-millionth of the cloud's extent."""
    header = laspy.LasHeader(version="1.4", point_format=7 if set(COLOURS) <= set(scan.fields) else 6)
    extent = float(np.ptp(scan.points, axis=0).max()) or 1.0
    header.scales = np.full(3, min(1e-3, _fine_step(extent)))
    header.generating_software = "pointmorph"
    return header


def _refine(header: Any, extent: float) -> None:
    """Where a cloud has shrunk over ten times, its steps shrink with it, by a power of ten."""
    with np.errstate(all="ignore"):
        shrinkage = np.max(header.maxs - header.mins) / np.float64(extent)
    if 10 < shrinkage < np.inf:
        finest = np.minimum(header.scales, _fine_step(extent))  # for the old bounds may be wrong
        header.scales = np.maximum(header.scales / 10.0 ** np.ceil(np.log10(shrinkage)), finest)


def _place(header: Any, points: Array) -> None:
    """Suits the scale to the points, and moves the offset by whole steps only if they would not fit round it."""
    low, high = (np.array([limit(axis) for axis in points.T], np.float64) for limit in (np.min, np.max))
    _refine(header, (high - low).max())
    if (
        not (np.isfinite(header.scales) & (header.scales > 0)).all()
        or ((high - low) / header.scales > 2 * _STEPS - 2).any()
    ):
        raise ValueError(
            f"the points span {(high - low).max():g}, too far for LAS at a scale of {header.scales.min():g}"
        )
    outside = np.maximum(high - header.offsets, header.offsets - low) / header.scales > _STEPS
    header.offsets = np.where(outside, np.round((low + high) / 2 / header.scales) * header.scales, header.offsets)


def _fits(values: Array, dimension: Any) -> bool:
    if dimension.is_scaled or not dimension.is_standard:
        return dimension.is_scaled or (
            values.shape[1:] == dimension.dtype.shape and exactly(values, dimension.dtype.base) is not None
        )
    stored = exactly(values, dimension.dtype or np.uint8)
    return stored is not None and values.ndim == 1 and (dimension.dtype is not None or stored.max() <= dimension.max)


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    header = copy.deepcopy(scan.native("las")) or _new_header(scan)
    for records in (header.vlrs, header.evlrs or []):
        # The index of a cloud-optimised file would be wrong for the new points.
        unwanted = ("copc", *(() if "crs" in scan.extras else (_PROJECTION,)))
        records[:] = [record for record in records if record.user_id not in unwanted]
    known = {each.name: each for each in header.point_format.dimensions if each.name not in _STORED_AXES}
    columns = {name: plain_type(values) for name, values in scan.fields.items()}
    columns |= {
        name: columns[name] * np.uint16(257) for name in COLOURS if name in columns and columns[name].dtype == np.uint8
    }
    if scan.normals is not None:
        names = next((names for names in _NORMAL_NAMES if set(names) <= set(known)), _NORMAL_NAMES[0])
        columns |= zip(names, plain_type(scan.normals).T, strict=True)

    # What no dimension can hold exactly, such as an intensity between 0 and 1, gets an extra one of its own type.
    fitting = {name: values for name, values in columns.items() if name in known and _fits(values, known[name])}
    if unused := [name for name in header.point_format.extra_dimension_names if name not in fitting]:
        header.remove_extra_dims(unused)
    taken = {*header.point_format.dimension_names, "x", "y", "z"}
    added = single_columns(
        {
            f"{name}_original" if name in taken else name: values
            for name, values in columns.items()
            if name not in fitting
        }
    )
    if added:
        header.add_extra_dims([laspy.ExtraBytesParams(name, values.dtype) for name, values in added.items()])
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            _place(header, scan.points)
    except FloatingPointError:
        raise ValueError(f"LAS cannot hold these coordinates at the header's scales, {header.scales}") from None

    with laspy.LasWriter(file, header, do_compress=suffix == ".laz", laz_backend=_backend(), closefd=False) as writer:
        step = max(1, _BLOCK_BYTES // 4 // header.point_format.size)
        for first in range(0, len(scan.points), step):
            block = scan.points[first : first + step]
            records = laspy.ScaleAwarePointRecord.zeros(len(block), header=header)
            for name, values, scale, offset in zip(_STORED_AXES, block.T, header.scales, header.offsets, strict=True):
                records[name] = np.rint((values.astype(np.float64) - offset) / scale)
            for name, values in (fitting | added).items():
                is_bits = name in fitting and known[name].dtype is None
                records[name] = values[first : first + step].astype(np.uint8 if is_bits else values.dtype, copy=False)
            with np.errstate(invalid="ignore"):  # laspy notes each extra dimension's range, even one that holds NaN
                writer.write_points(records)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
