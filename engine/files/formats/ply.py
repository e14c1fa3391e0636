"""PLY, as text or in either byte order. It is written as text if it was read so, and otherwise little-endian."""

from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..columns import NORMALS, as_words, exactly, from_columns, in_native_order, plain_type, single_columns, to_columns
from ..lines import MAX_COLUMNS, Lines
from ..records import check_nothing_follows, header_lines, whole_number, write_header
from ..request import Request
from ..scan import Array, Faces, Scan
from .ply_elements import Element, Lists, Property, Table, parse_binary, parse_text, write_binary, write_text

_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}
_TYPES = {name: code for code, name in _NAMES.items()} | {np.dtype(code).name: code for code in (*_NAMES, "i8", "u8")}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_CORNER_LISTS = ("vertex_indices", "vertex_index")
_CORNER_FIELDS = {"texcoord": "texcoord", "normals": "corner_normals"}


class _Native(NamedTuple):
    text: bool = False
    comments: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()  # the vertex properties that are lists
    others: tuple[tuple[str, Table], ...] = ()  # elements that describe the file, such as a camera


def read(file: BinaryIO, request: Request) -> Scan:
    encoding, comments, elements, length = _read_header(file)
    tables: dict[str, Table] = {}
    if encoding == "ascii":
        rest = Lines.read(file, request, length + 1)
        for element in elements:
            lines, rest = rest.take(element.count, element.rows)
            tables[element.name] = parse_text(lines, element)
        rest.check_spent()
    else:
        tables = {element.name: parse_binary(file, element, request) for element in elements}
        check_nothing_follows(file)
    if "vertex" not in tables:
        raise ValueError("there are no vertices")

    vertices = tables.pop("vertex")
    faces = _faces(tables.pop("face")) if "face" in tables else None
    links = {name: table for name, table in tables.items() if any(key.startswith("vertex") for key in table)}
    lists = tuple(name for name, column in vertices.items() if isinstance(column, Lists))
    native = _Native(
        encoding == "ascii", comments, lists, tuple(item for item in tables.items() if item[0] not in links)
    )
    columns: list[Any] = [(name, _as_field(column) if name in lists else column) for name, column in vertices.items()]
    return from_columns("ply", columns, native, faces=faces, links=links)


def _read_header(file: BinaryIO) -> tuple[str, tuple[str, ...], list[Element], int]:
    """The encoding, the comments, the elements that have rows, and the header's length in lines."""
    encoding, comments, elements = "", [], dict[str, Element]()

    def dtype(name: str) -> np.dtype[Any]:
        if name.lower() not in _TYPES:
            raise ValueError(f"line {number}: unknown type {name[:40]!r}")
        return np.dtype(_ORDERS[encoding] + _TYPES[name.lower()])

    for number, line in enumerate(header_lines(file), 1):
        keyword, *words = line.split() or [""]
        match [keyword.lower(), *words]:
            case first if number == 1:
                if first != ["ply"]:
                    raise ValueError("this is not a PLY file: its first line is not 'ply'")
            case ["end_header"]:
                break
            case ["format", name, _] if name.lower() in _ORDERS and not encoding:
                encoding = name.lower()
            case ["comment" | "obj_info" | "", *_]:
                comments += [line] if line else []
            case ["element", name, count] if encoding and name not in elements:
                elements[name] = element = Element(name, whole_number(count, f"the number of {name!r} elements"))
            case ["property", "list", size, kind, name] if (
                elements and dtype(size).kind != "f" and dtype(size).itemsize < 8
            ):
                element.properties.append(Property(name, dtype(kind), dtype(size)))
            case ["property", kind, name] if elements:
                element.properties.append(Property(name, dtype(kind), None))
            case _:
                raise ValueError(f"line {number} of the header is not valid there: {line[:60]!r}")
    filled = [element for element in elements.values() if element.count and element.properties]
    if sum(len(element.properties) for element in filled) > MAX_COLUMNS:
        raise ValueError(f"a file may have at most {MAX_COLUMNS:,} properties")
    for element in filled:
        if len({name for name, _, _ in element.properties}) < len(element.properties):
            raise ValueError(f"two properties of {element.name!r} have the same name")
    return encoding, tuple(comments), filled, number


def _as_field(column: Array | Lists) -> Array:
    """Lists become the rows of a table if they are of one length, and else an array of arrays."""
    if not isinstance(column, Lists):
        return in_native_order(column)
    sizes, values = column
    if sizes.min() == sizes.max():
        return values.reshape(len(sizes), int(sizes[0]))
    return np.fromiter(np.split(values, np.cumsum(sizes[:-1], dtype=np.int64)), object, len(sizes))


def _faces(table: Table) -> Faces:
    corners = next((table.pop(name) for name in _CORNER_LISTS if name in table), None)
    if not isinstance(corners, Lists) or corners.values.dtype.kind == "f":
        raise ValueError("the faces have no list of integers named vertex_indices")
    corner_fields = {}
    for (ours, name), width in zip(_CORNER_FIELDS.items(), (2, 3), strict=True):
        column = table.get(name)
        if isinstance(column, Lists) and np.array_equal(column.sizes, width * corners.sizes.astype(np.int64)):
            corner_fields[ours] = column.values.reshape(-1, width)
            del table[name]
    return Faces(*corners, {name: _as_field(column) for name, column in table.items()}, corner_fields)


def _storable(values: Array) -> Array | None:
    """PLY has no 64-bit integers, so those are stored in a type that holds their values."""
    values = plain_type(values)
    return values if values.dtype.str[1:] in _NAMES else exactly(values, "i4", "u4", "f8")


def _lists(sizes: Array, values: Array) -> Lists:
    stored = _storable(values.ravel())
    assert stored is not None
    return Lists(sizes.astype(np.uint8 if sizes.max() < 256 else np.uint32), stored)


def _as_column(values: Array) -> Array | Lists | None:
    if values.dtype == object:
        filled = [row for row in values if isinstance(row, np.ndarray)]
        sizes = np.array([len(row) if isinstance(row, np.ndarray) else 0 for row in values])
        return _lists(sizes, np.concatenate(filled)) if filled else None
    if (stored := _storable(values)) is None or values.ndim == 1:
        return stored
    return _lists(np.full(len(values), values[0].size), stored)


def held(scan: Scan, suffix: str) -> set[str]:
    names = {"normals", "faces", *(scan.links if scan.header.format == "ply" else ())}
    names |= {name for name, values in scan.fields.items() if _as_column(values) is not None}
    if scan.faces is not None:
        names |= {f"faces.{name}" for name, values in scan.faces.fields.items() if _as_column(values) is not None}
        names |= {f"faces.{name}" for name in _CORNER_FIELDS}
    return names


def _table(columns: dict[str, Array]) -> Table:
    stored = zip(as_words(columns), map(_as_column, columns.values()), strict=True)
    return {name: column for name, column in stored if column is not None}


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    native = scan.native("ply") or _Native()
    # Few tools read a list on a vertex, so only one that came as a list stays one.
    lists = {name: values for name, values in scan.fields.items() if name in native.lists}
    others = single_columns({name: values for name, values in scan.fields.items() if name not in lists})
    tables = {"vertex": _table(to_columns(replace(scan, fields=others | lists), "ply", NORMALS))}
    if (faces := scan.faces) is not None:
        tables["face"] = {_CORNER_LISTS[0]: _lists(faces.sizes, faces.corners), **_table(faces.fields)}
        for name, values in faces.corner_fields.items():
            values = values[:, :2] if name == "texcoord" and not values[:, 2:].any() else values
            tables["face"][_CORNER_FIELDS[name]] = _lists(faces.sizes.astype(np.int64) * values.shape[1], values)
    tables |= scan.links | dict(native.others)

    header = ["ply", f"format {'ascii' if native.text else 'binary_little_endian'} 1.0", *native.comments]
    for element, table in tables.items():
        first = next(iter(table.values()))
        header.append(f"element {element} {len(first.sizes if isinstance(first, Lists) else first)}")
        for name, column in table.items():
            kinds = [
                _NAMES.get(part.dtype.str[1:], part.dtype.name)
                for part in (column if isinstance(column, Lists) else [column])
            ]
            header.append(f"property {'list ' * isinstance(column, Lists)}{' '.join(kinds)} {name}")
    write_header(file, [*header, "end_header"])
    for table in tables.values():
        (write_text if native.text else write_binary)(file, table)
