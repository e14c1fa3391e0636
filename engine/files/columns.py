"""Between a scan and the named columns that most formats store."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .scan import Array, Header, Scan

AXES = ("x", "y", "z")
NORMALS = ("nx", "ny", "nz")
COLOURS = ("red", "green", "blue")

_SPELLINGS = {
    "x": "easting points0 posx positionx",
    "y": "northing points1 posy positiony",
    "z": "points2 posz positionz",
    "nx": "normalx normals0",
    "ny": "normaly normals1",
    "nz": "normalz normals2",
    "red": "",
    "green": "",
    "blue": "",
    "alpha": "",
    "intensity": "",
    "label": "",
}
_USUAL = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others.split())}
_HEIGHTS = ("elevation", "height", "altitude")
_CACHED_ROWS = 2**14
_PROBES, _NEIGHBOURS = 32, 6
_HARMLESS = 1e-5  # of a cloud's extent: what the runtimes agree to


def usual_names(spelled: Sequence[str], *, lower: bool = False) -> list[str]:
    """Our name for each column. Well-known ones are matched whatever their case, punctuation or unit."""
    keys = [re.sub(r"[(\[].*[)\]]$|[\s_:.]", "", name[:64].lower()) for name in spelled]
    usual = _USUAL if "z" in keys else _USUAL | dict.fromkeys(_HEIGHTS, "z")
    if {"r", "g", "b"} <= set(keys):
        usual = usual | dict(zip("rgba", (*COLOURS, "alpha"), strict=True))
    names: dict[str, str] = {}
    for key, name in zip(keys, spelled, strict=True):
        ours = usual.get(key, name.lower() if lower else name)
        if ours in names and (ours in AXES or name in names):
            raise ValueError(f"the columns {names[ours]!r} and {name!r} both stand for {ours}")
        names[name if ours in names else ours] = name
    return list(names)


def find_unit_columns(values: Array, points: Array) -> int | None:
    """The first of three neighbouring columns that hold unit vectors, one for each of `points`, if there are such.

    Zeros and ones alone are flags or one-hot classes, unless they stand at right angles to the surface.
    """
    values = values.astype(np.float64)
    for column in range(values.shape[-1] - 2):
        window = values[..., column : column + 3]
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(window, axis=-1)
        lengths = lengths[lengths > 0]  # tools write zeros or NaN where they found no normal
        if not lengths.size or np.mean(np.abs(lengths - 1) < 0.01) <= 0.99:
            continue
        if not ((window == 0) | (window == 1)).all() or _are_upright(window, points):
            return column
    return None


def _are_upright(vectors: Array, points: Array) -> bool:
    """Whether, in the first cloud, the nearest points with the same vector lie in the plane to which it is normal."""
    vectors, points = (values.reshape(-1, *values.shape[-2:])[0] for values in (vectors, points))
    usable = vectors.any(1) & np.isfinite(points).all(1)
    axes, points = vectors[usable].argmax(1), points[usable].astype(np.float64)
    probes = slice(None, None, len(points) // _PROBES + 1)
    with np.errstate(all="ignore"):
        offsets = points - points[probes, None]
        distances = np.linalg.norm(offsets, axis=-1)
        distances[(axes != axes[probes, None]) | (distances == 0)] = np.inf
        probe, nearest = np.arange(len(distances))[:, None], np.argsort(distances, axis=1)[:, :_NEIGHBOURS]
        slopes = np.abs(offsets[probe, nearest, axes[probes, None]]) / distances[probe, nearest]
    slopes = slopes[np.isfinite(distances[probe, nearest])]
    return slopes.size >= _PROBES and bool(np.mean(slopes < 0.25) > 0.9)


def numbered_columns(width: int) -> list[str]:
    return [*AXES, *(f"column{number + 1}" for number in range(3, width))]


def unnamed(rows: Array) -> list[str]:
    """Names for the columns of a table with no header, given some of its rows."""
    names = numbered_columns(rows.shape[-1])
    if (first := find_unit_columns(rows[..., 3:], rows[..., :3])) is not None:
        names[3 + first : 6 + first] = NORMALS
    return names


def from_columns(
    format: str, named: Iterable[tuple[str, Array]], native: Any = None, *, lower: bool = False, **others: Any
) -> Scan:
    """The scan of columns among which are x, y and z. Those that stay fields are not copied."""
    pairs = list(named)
    spelled = [name for name, _ in pairs]
    names = usual_names(spelled, lower=lower)
    columns = {name: values for name, (_, values) in zip(names, pairs, strict=True)}
    if missing := [axis for axis in AXES if axis not in columns]:
        raise ValueError(f"there is no column {' or '.join(missing)} among: {', '.join(spelled)[:200]}")
    points = _vectors([columns.pop(axis) for axis in AXES])
    normals = _vectors([columns.pop(name) for name in NORMALS]) if set(NORMALS) <= set(columns) else None
    columns = {name: in_native_order(values) for name, values in columns.items()}
    header = Header(format, dict(zip(names, spelled, strict=True)), native)
    return Scan(points, normals, columns, header=header, **others)


def _vectors(columns: list[Array]) -> Array:
    """Three columns as one contiguous float array."""
    first = columns[0]
    if any(column.dtype.kind not in "fiu" or column.shape != first.shape[:1] for column in columns):
        raise ValueError("a coordinate or a component of a normal must be one number")
    dtype = np.result_type(np.float32, *columns)
    rows = _side_by_side(columns)
    if rows is not None and rows.dtype == dtype and rows.flags.carray:
        return rows
    vectors = np.empty((len(first), 3), dtype)
    pairs = list(zip(vectors.T, columns, strict=True))
    if rows is not None and rows.dtype == dtype and dtype.itemsize <= 8:
        # NumPy copies unaligned values with a call for each, but casts them in a tight loop. So their bits go
        # from unsigned to signed integers, eight bytes at a time.
        pairs = list(zip(_words(vectors, "i"), _words(rows, "u"), strict=True))
    for start in range(0, len(first), _CACHED_ROWS):
        for target, source in pairs:
            target[start : start + _CACHED_ROWS] = source[start : start + _CACHED_ROWS]
    return vectors


def _words(rows: Array, kind: str) -> list[Array]:
    """The bytes of each row as columns of integers."""
    parts = np.split(rows.view(np.uint8), range(8, 3 * rows.itemsize, 8), axis=1)
    return [part.view(f"{kind}{part.shape[1]}")[:, 0] for part in parts]


def _side_by_side(columns: list[Array]) -> Array | None:
    """A view, [N, 3], of three columns that are neighbours in the same records."""
    first = columns[0]
    for place, column in enumerate(columns):
        alike = (column.dtype, column.strides) == (first.dtype, first.strides) and column.base is first.base
        if not alike or column.ctypes.data != first.ctypes.data + place * first.itemsize:
            return None
    return np.lib.stride_tricks.as_strided(first, (len(first), 3), (first.strides[0], first.itemsize))


def to_columns(scan: Scan, format: str, normal_names: Sequence[str] = NORMALS) -> dict[str, Array]:
    """A lone cloud's columns: in their original order and spelling, if it was read from this format."""
    columns = dict(zip(AXES, scan.points.T, strict=True))
    if scan.normals is not None:
        columns |= zip(NORMALS, scan.normals.T, strict=True)
    if clash := set(columns) & set(scan.fields):
        raise ValueError(f"a field may not be named {clash.pop()!r}")
    columns |= scan.fields
    original = scan.header.names if scan.header.format == format else {}
    spelling = dict(zip(NORMALS, normal_names, strict=True)) | original
    return {spelling.get(name, name): columns[name] for name in original | columns if name in columns}


def single_columns(columns: dict[str, Array]) -> dict[str, Array]:
    """`columns`, with each of several values a point split into `name_0`, `name_1` and so on."""
    single: dict[str, Array] = {}
    for name, values in columns.items():
        parts = {name: values}
        if values.ndim > 1:
            parts = {f"{name}_{n}": part for n, part in enumerate(values.reshape(len(values), -1).T)}
        if clash := set(parts) & set(single):
            raise ValueError(f"two fields would both be written as {clash.pop()!r}")
        single |= parts
    return single


def as_words(names: Iterable[str]) -> list[str]:
    """Names for a header in which spaces separate and a line break would end the entry."""
    words = [re.sub(r"\s+", "_", name) or "unnamed" for name in names]
    if len(set(words)) < len(words):
        raise ValueError(f"the fields' names must differ in more than spaces: {', '.join(words)}")
    return words


def numeric_fields(fields: dict[str, Array]) -> set[str]:
    return {name for name, values in fields.items() if values.dtype.kind in "fiub"}


def in_native_order(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def plain_type(values: Array) -> Array:
    """`values` in a type that formats have: bool becomes uint8, and float16 float32."""
    return values.astype({"?": "u1", "e": "f4"}.get(values.dtype.char, values.dtype.newbyteorder("=")), copy=False)


def exactly(values: Array, *dtypes: DTypeLike) -> Array | None:
    """`values` in the first of `dtypes` that holds every one of them unchanged, if any does."""
    if values.dtype.kind not in "fiub":
        return None
    for dtype in dtypes:
        if values.dtype == dtype:
            return values
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
            back = converted.astype(values.dtype)
        if np.array_equal(converted, values, equal_nan=True) and np.array_equal(back, values, equal_nan=True):
            return converted
    return None


def single_precision(points: Array) -> Array:
    """`points` as float32, for a format that has no other type.

    Raises:
        ValueError: if that would round their detail away.
    """
    with np.errstate(over="ignore"):
        narrow = points.astype(np.float32, copy=False)
    if points.itemsize > 4 and (error := np.abs(narrow - points).max()) > _HARMLESS * np.ptp(points, axis=0).max():
        raise ValueError(
            f"this format holds float32, which would move points by up to {error:.2g}; write PLY, PCD or LAS instead"
        )
    return narrow
