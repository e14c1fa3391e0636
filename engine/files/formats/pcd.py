"""The Point Cloud Library's PCD: text, binary or compressed, and organised or not."""

import struct
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import lzf
import numpy as np

from ..columns import COLOURS, as_words, from_columns, numeric_fields, plain_type, to_columns
from ..lines import MAX_COLUMNS, Lines, write_table
from ..records import (
    check_nothing_follows,
    check_room,
    header_lines,
    read_records,
    remaining,
    whole_number,
    write_header,
    write_records,
)
from ..request import Request
from ..scan import Array, Scan

_KEYS = ("VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
_TYPES = {"F4", "F8", *(kind + size for kind in "IU" for size in "1248")}
_PACKED = ("rgb", "rgba")
_CHANNELS = ("blue", "green", "red", "alpha")  # the bytes of a packed colour
_PADDING = "_"
_LZF_BEST_RATIO = 88  # three bytes can stand for 264


class _Field(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    width: int

    @property
    def cell(self) -> np.dtype[Any]:
        return self.dtype if self.width == 1 else np.dtype((self.dtype, (self.width,)))


class _Native(NamedTuple):
    encoding: str = "binary"
    viewpoint: str = "0 0 0 1 0 0 0"
    colour: _Field | None = None


def read(file: BinaryIO, request: Request) -> Scan:
    header, length = _read_header(file)
    fields = _fields(header)
    count, grid = _shape(header)
    encoding = " ".join(header["DATA"]).lower()
    if encoding == "ascii":
        columns = _read_text(Lines.read(file, request, length + 1), fields, count)
    elif encoding == "binary":
        records = read_records(file, np.dtype([("", field.cell) for field in fields]), count, "points")
        columns = [records[name] for name in records.dtype.names or ()]
    elif encoding == "binary_compressed":
        columns = _read_compressed(file, fields, count, request)
    else:
        raise ValueError(f"DATA must be ascii, binary or binary_compressed, got {encoding[:40]!r}")
    check_nothing_follows(file)

    named, colour = [], None
    for field, column in zip(fields, columns, strict=True):
        if _is_colour(field) and colour is None and not set(_CHANNELS) & {other.name for other in fields}:
            colour, channels = field, dict(zip(_CHANNELS, column[:, None].view(np.uint8).T, strict=True))
            has_alpha = field.name == "rgba" or np.bitwise_or.reduce(column.view("<u4")) >= 2**24
            named += [(name, channels[name]) for name in (*COLOURS, "alpha")[: 3 + has_alpha]]
        elif field.name != _PADDING:
            named.append((field.name, column))
    viewpoint = " ".join(header.get("VIEWPOINT", ())) or _Native().viewpoint
    return from_columns("pcd", named, _Native(encoding, viewpoint, colour), grid=grid)


def _is_colour(field: _Field) -> bool:
    return field.name in _PACKED and field.cell.itemsize == 4 and field.width == 1


def _read_header(file: BinaryIO) -> tuple[dict[str, list[str]], int]:
    header: dict[str, list[str]] = {}
    lines = enumerate(header_lines(file), 1)
    while "DATA" not in header:
        number, line = next(lines)
        if line and not line.startswith("#"):
            key, *words = line.split()
            key = key.upper().replace("COLUMNS", "FIELDS")
            if key not in _KEYS:
                raise ValueError(f"line {number} is not part of a PCD header: {line[:60]!r}")
            header[key] = words
    return header, number


def _fields(header: dict[str, list[str]]) -> list[_Field]:
    names = header.get("FIELDS", [])
    entries = {
        key: header.get(key, [usual] * len(names)) for key, usual in (("TYPE", "F"), ("SIZE", "4"), ("COUNT", "1"))
    }
    if not names or any(len(words) != len(names) for words in entries.values()):
        raise ValueError("FIELDS, SIZE, TYPE and COUNT must each have one entry for every field")
    fields = []
    for name, kind, size, count in zip(names, *entries.values(), strict=True):
        if kind.upper() + size not in _TYPES:
            raise ValueError(f"the field {name!r} has the unknown TYPE {kind!r} of SIZE {size!r}")
        fields.append(_Field(name, np.dtype(f"<{kind.lower()}{size}"), whole_number(count, "COUNT")))
    if not all(field.width for field in fields) or sum(field.width for field in fields) > MAX_COLUMNS:
        raise ValueError(f"every COUNT must be at least 1, and their sum at most {MAX_COLUMNS:,}")
    return fields


def _shape(header: dict[str, list[str]]) -> tuple[int, tuple[int, int] | None]:
    """The number of points, and the grid if they are organised."""
    sizes = {key: whole_number(" ".join(header[key]), key) for key in ("WIDTH", "HEIGHT", "POINTS") if key in header}
    width, height = sizes.get("WIDTH", sizes.get("POINTS", 0)), sizes.get("HEIGHT", 1)
    if sizes.get("POINTS", width * height) != width * height:
        raise ValueError(
            f"the header is wrong: POINTS is {sizes['POINTS']:,}, but WIDTH × HEIGHT is {width * height:,}"
        )
    if width * height == 0:
        raise ValueError("there are no points")
    return width * height, (height, width) if height > 1 else None


def _read_text(lines: Lines, fields: list[_Field], count: int) -> list[Array]:
    rows, rest = lines.take(count, "points")
    rest.check_spent()
    cells = iter(rows.cells(sum(field.width for field in fields)))
    columns = []
    for field in fields:
        parts = [next(cells) for _ in range(field.width)]
        # A packed colour of type F is printed either as that float, or as the integer with its bits.
        if _is_colour(field) and (bits := parts[0].parsed(np.uint32)) is not None:
            columns.append(bits)
        else:
            values = [part.values(field.dtype) for part in parts]
            columns.append(values[0] if field.width == 1 else np.stack(values, 1))
    return columns


def _read_compressed(file: BinaryIO, fields: list[_Field], count: int, request: Request) -> list[Array]:
    """The data is one LZF block, in which each field's values lie together."""
    packed, size = map(int, read_records(file, np.dtype("<u4"), 2, "sizes"))
    check_room(packed, remaining(file), "the compressed points")
    if size != (needed := count * sum(field.cell.itemsize for field in fields)) or size > _LZF_BEST_RATIO * packed:
        raise ValueError(f"the header is wrong: {count:,} points need {needed:,} bytes, which the data does not hold")
    request.check_size(size)
    data = lzf.decompress(file.read(packed), size)
    if data is None or len(data) != size:
        raise ValueError("the compressed data is damaged")
    columns, offset = [], 0
    for field in fields:
        column = np.frombuffer(data, field.cell, count, offset)
        columns.append(column if field.name in ("x", "y", "z") else column.copy())  # the bytes are read-only
        offset += column.nbytes
    return columns


def held(scan: Scan, suffix: str) -> set[str]:
    return {"normals", "grid", *numeric_fields(scan.fields) - {_PADDING}}


def _with_packed_colour(scan: Scan, native: _Native) -> Scan:
    """`scan` with its 8-bit channels as the one field that PCL expects."""
    channels = {name: scan.fields[name] for name in _CHANNELS if name in scan.fields}
    bytes_only = all(values.dtype == np.uint8 and values.ndim == 1 for values in channels.values())
    if not (set(COLOURS) <= set(channels) and bytes_only) or set(_PACKED) & set(scan.fields):
        return scan
    name, dtype, _ = native.colour or (("rgba", "<u4", 1) if "alpha" in channels else ("rgb", "<f4", 1))
    packed = np.zeros((len(scan.points), 4), np.uint8)
    packed[:, : len(channels)] = np.stack(list(channels.values()), 1)
    fields = {key: values for key, values in scan.fields.items() if key not in channels}
    fields[name] = packed.view("<u4" if native.encoding == "ascii" else dtype)[:, 0]  # as a float it may be NaN
    names = dict((name, name) if key == "red" else (key, spelled) for key, spelled in scan.header.names.items())
    return replace(scan, fields=fields, header=replace(scan.header, names=names))


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    native = scan.native("pcd") or _Native()
    named = to_columns(_with_packed_colour(scan, native), "pcd", ("normal_x", "normal_y", "normal_z"))
    count = len(scan.points)
    columns = [plain_type(values).reshape(count, -1) for values in named.values()]
    height, width = scan.grid or (1, count)
    size = sum(column.nbytes for column in columns)
    encoding = "binary" if native.encoding == "binary_compressed" and size >= 2**31 else native.encoding
    entries: list[Any] = [
        ["0.7"],
        as_words(named),
        [column.itemsize for column in columns],
        [column.dtype.kind.upper() for column in columns],
        [column.shape[1] for column in columns],
        *([value] for value in (width, height, native.viewpoint, count, encoding)),
    ]
    lines = [" ".join(map(str, [key, *words])) for key, words in zip(_KEYS, entries, strict=True)]
    write_header(file, ["# .PCD v0.7 - Point Cloud Data file format", *lines])
    if encoding == "ascii":
        write_table(file, [part for column in columns for part in column.T])
    elif encoding == "binary":
        write_records(file, columns)
    else:
        packed = lzf.compress(b"".join(column.tobytes() for column in columns), size + size // 16 + 64)
        file.write(struct.pack("<II", len(packed), size) + packed)
