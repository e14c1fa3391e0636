"""Wavefront OBJ: polygons, with their texture coordinates, normals, groups and references to materials."""

from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns import AXES, COLOURS, from_columns, numeric_fields
from ..lines import Lines, Strings, as_array, in_runs, printed, side_by_side, write_lines, write_table
from ..records import write_header
from ..request import Request
from ..scan import Array, Faces, Scan, starts_of

_AFTER_AXES = {3: (), 4: ("w",), 6: COLOURS, 7: (*COLOURS, "alpha")}
_LABELS = ("mtllib", "usemtl", "o", "g", "s", "maplib", "usemap", "mg")


class _Labels(NamedTuple):
    """The statements that name groups and materials, and how many faces come before each."""

    lines: list[str]
    places: list[int]


def read(file: BinaryIO, request: Request) -> Scan:
    lines = Lines.read(file, request)
    if lines.holds("#"):  # a comment, unless it is part of a name, as in 3ds Max's "Material #25"
        lines = lines.replaced(rf"^((?:{'|'.join(_LABELS)})\s.*)|\s*#.*", r"\1")
    if lines.holds("\\"):
        lines = _continued(lines)
    parts = pc.ascii_split_whitespace(lines.text, max_splits=1)
    keywords = pc.list_element(parts, 0)

    def statements(*kinds: str) -> Array:
        return as_array(pc.is_in(keywords, pa.array(kinds, pa.large_string())))

    def arguments(kind: str) -> Lines:
        chosen = statements(kind)
        if (bare := chosen & (as_array(pc.list_value_length(parts)) < 2)).any():
            raise lines.error(int(bare.argmax()), f"{kind!r} has no values")
        return Lines(pc.list_element(parts.filter(chosen), 1), lines.numbers[chosen])

    if (unknown := ~statements("v", "vt", "vn", "f", "l", "p", *_LABELS)).any():
        row = int(unknown.argmax())
        raise lines.error(row, f"{lines.line(row)[:40]!r} is not a statement of a polygon mesh")
    vertices, textures, normals, polygons = map(arguments, ("v", "vt", "vn", "f"))
    names = AXES + _AFTER_AXES.get(vertices.width(), ())
    labels = lines.where(statements(*_LABELS))
    native = _Labels(labels.strings(), np.searchsorted(polygons.numbers, labels.numbers).tolist())
    scan = from_columns("obj", zip(names, _table(vertices, len(names)).T, strict=True), native)
    for name, kind in (("lines", "l"), ("dots", "p")):
        if len(elements := arguments(kind)):
            words, sizes = elements.words()
            scan.links[name] = Faces(sizes, _rows(words, 0, vertices))
    if not len(polygons):
        if len(normals) not in (0, len(vertices)):
            raise ValueError(
                f"there are {len(normals):,} normals for {len(vertices):,} points, and no faces to pair them"
            )
        return replace(scan, normals=_table(normals, 3) if len(normals) else None)

    words, sizes = polygons.words()
    corner_fields = {}
    for place, name, defined, width in ((1, "texcoord", textures, textures.width()), (2, "normals", normals, 3)):
        if len(defined) and (rows := _rows(words, place, defined)).max() >= 0:
            corner_fields[name] = np.concatenate([_table(defined, width), np.full((1, width), np.nan)])[rows]
    faces = Faces(sizes, _rows(words, 0, vertices), {}, corner_fields)
    if "normals" not in corner_fields and len(normals) == len(vertices):
        scan = replace(scan, normals=_table(normals, 3))
    elif "normals" in corner_fields:
        shared = np.zeros_like(scan.points)
        shared[faces.corners] = corner_fields["normals"]
        if np.array_equal(shared[faces.corners], corner_fields["normals"]):
            del corner_fields["normals"]
            scan = replace(scan, normals=shared)
    return replace(scan, faces=faces)


def _continued(lines: Lines) -> Lines:
    """Joins each line that ends in a backslash to the next."""
    firsts = np.flatnonzero(np.append(True, ~as_array(pc.ends_with(lines.text, "\\"))[:-1]))
    text = in_runs(pc.ascii_rtrim(lines.text, "\\"), np.diff(firsts, append=len(lines)))
    return Lines(text, lines.numbers[firsts]).replaced(r"^\s+|\s+$", "")


def _table(lines: Lines, width: int) -> Array:
    return np.stack([cell.values() for cell in lines.cells(width)], 1)


def _rows(corners: Lines, place: int, defined: Lines) -> Array:
    """The row of `defined` that each corner, written v/vt/vn, names at `place`; -1 if it names none."""
    split = pc.split_pattern(corners.text, "/")
    lengths = as_array(pc.list_value_length(split))
    entries = Lines(split.flatten().take(starts_of(lengths) + np.minimum(place, lengths - 1)), corners.numbers)
    given = (lengths > place) & ((as_array(pc.binary_length(entries.text)) > 0) | (place == 0))
    entries = entries.where(given)
    numbers = entries.values(np.int64)
    # A negative number counts back from the last that was defined before its line.
    named = np.where(numbers < 0, numbers + np.searchsorted(defined.numbers, entries.numbers), numbers - 1)
    if (wrong := (named < 0) | (named >= len(defined))).any():
        what = ("vertex", "texture coordinate", "normal")[place]
        raise entries.error(
            int(wrong.argmax()), f"there is no {what} {numbers[wrong][0]}; the file has {len(defined):,}"
        )
    rows = np.full(len(corners), -1)
    rows[given] = named
    return rows


def _after_axes(scan: Scan) -> tuple[str, ...]:
    usable = {name for name in numeric_fields(scan.fields) if scan.fields[name].ndim == 1}
    return max((names for names in _AFTER_AXES.values() if set(names) <= usable), key=len)


def held(scan: Scan, suffix: str) -> set[str]:
    links = scan.links if scan.header.format == "obj" else ()
    return {"normals", "faces", "faces.texcoord", "faces.normals", *_after_axes(scan), *links}


def _fraction(channel: Array) -> Array:
    return channel / np.iinfo(channel.dtype).max if channel.dtype.kind == "u" else channel


def _define(file: BinaryIO, keyword: str, values: Array) -> Strings:
    """Writes the distinct rows of a field of the corners, and gives each corner's reference to them."""
    given = ~np.isnan(values[:, 0])
    distinct, rows = np.unique(values[given], axis=0, return_inverse=True)
    write_table(file, list(distinct.T), keyword=keyword)
    numbers = np.zeros(len(values), np.int64)
    numbers[given] = rows.ravel() + 1
    return pc.if_else(given, printed(numbers), "")


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    write_table(file, [*scan.points.T, *(_fraction(scan.fields[name]) for name in _after_axes(scan))], keyword="v")
    faces = scan.faces
    if scan.normals is not None and (faces is None or "normals" not in faces.corner_fields):
        write_table(file, list(scan.normals.T), keyword="vn")
    if faces is not None:
        vertices = printed(faces.corners.astype(np.int64) + 1)
        references = {"texcoord": "", "normals": "" if scan.normals is None else vertices}
        for name, values in faces.corner_fields.items():
            references[name] = _define(file, "vt" if name == "texcoord" else "vn", values)
        corners = pc.ascii_rtrim(side_by_side([vertices, *references.values()], "/"), "/")
        polygons, done = side_by_side(["f", in_runs(corners, faces.sizes)]), 0
        for label, place in zip(*(scan.native("obj") or _Labels([], [])), strict=True):
            write_lines(file, polygons[done:place])
            write_header(file, [label])
            done = place
        write_lines(file, polygons[done:])
    for name, elements in scan.links.items():
        keyword = "l" if name == "lines" else "p"
        write_lines(file, side_by_side([keyword, in_runs(printed(elements.corners + 1), elements.sizes)]))
