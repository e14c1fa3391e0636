"""OFF meshes, with their colours, normals and texture coordinates, and ModelNet's header with no line break."""

import re
from typing import BinaryIO

import numpy as np
import pyarrow.compute as pc

from ..columns import AXES, COLOURS, NORMALS, exactly, from_columns, numeric_fields
from ..lines import Lines, Strings, in_runs, printed, side_by_side, write_lines, write_table
from ..records import whole_number, write_header
from ..request import Request
from ..scan import Array, Faces, Scan, ranks_in, starts_of

_KEYWORD = re.compile(r"(ST)?(C)?(N)?OFF(.*)", re.IGNORECASE)
_CHANNELS = (*COLOURS, "alpha")
_TEXTURE = ("s", "t")


def read(file: BinaryIO, request: Request) -> Scan:
    lines = Lines.read(file, request)
    if lines.holds("#"):
        lines = lines.replaced(r"\s*#.*", "")
    if not len(lines) or not (keyword := _KEYWORD.fullmatch(lines.line(0))):
        raise ValueError("this is not an OFF file: it does not begin with OFF")
    textured, _, has_normals, glued = keyword.groups()
    header, rest = lines.take(1 if glued else 2, "lines of header")
    counts = (glued or header.line(1)).split()
    if len(counts) not in (2, 3):
        raise header.error(-1, "expected the numbers of vertices, faces and edges")
    vertices, rest = rest.take(whole_number(counts[0], "the number of vertices"), "vertices")
    polygons, rest = rest.take(whole_number(counts[1], "the number of faces"), "faces")
    rest.check_spent()

    before, after = AXES + (NORMALS if has_normals else ()), _TEXTURE if textured else ()
    channels = vertices.width() - len(before + after)
    names = before + (_CHANNELS[:channels] if channels in (3, 4) else ()) + after
    cells = zip(names, vertices.cells(len(names)), strict=True)
    columns = [(name, _channel(cell) if name in _CHANNELS else cell.values()) for name, cell in cells]
    return from_columns("off", columns, faces=_faces(polygons) if len(polygons) else None)


def _channel(words: Lines) -> Array:
    """Colours are integers up to 255, or fractions."""
    return words.values() if (whole := words.parsed(np.uint8)) is None else whole


def _faces(lines: Lines) -> Faces:
    words, lengths = lines.words()
    starts = starts_of(lengths)
    sizes = words.pick(starts).values(np.int32)
    extra = lengths - 1 - sizes
    if (wrong := (sizes < 0) | ~np.isin(extra, (0, 1, 3, 4))).any():
        row = int(wrong.argmax())
        raise lines.error(row, f"a face of {sizes[row]} corners has {lengths[row] - 1} values")
    corners = words.pick(np.repeat(starts + 1, sizes) + ranks_in(sizes)).values(np.int32)
    fields = {}
    places = [("colour_index", 0, extra == 1), *((name, n, extra > max(n, 2)) for n, name in enumerate(_CHANNELS))]
    for name, place, given in places:
        if given.any():
            fields[name] = values = _channel(words.pick((starts + 1 + sizes + place)[given]))
            if not given.all():
                fields[name] = np.full(len(sizes), np.nan)
                fields[name][given] = values / 255 if values.dtype == np.uint8 and name in _CHANNELS else values
    return Faces(sizes, corners, fields)


def _colours(fields: dict[str, Array]) -> list[str]:
    usable = {name for name in numeric_fields(fields) if fields[name].ndim == 1}
    usable = {name for name in usable if fields[name].dtype.kind == "f" or exactly(fields[name], "u1") is not None}
    return [name for name in _CHANNELS if name in usable] if set(COLOURS) <= usable else []


def _face_colours(faces: Faces) -> list[str]:
    return [name for name in ("colour_index",) if name in faces.fields] + _colours(faces.fields)


def _texture(scan: Scan) -> tuple[str, ...]:
    return _TEXTURE if set(_TEXTURE) <= numeric_fields(scan.fields) else ()


def held(scan: Scan, suffix: str) -> set[str]:
    of_faces = [] if scan.faces is None else _face_colours(scan.faces)
    return {"normals", "faces", *_colours(scan.fields), *_texture(scan), *(f"faces.{name}" for name in of_faces)}


def _printed_channel(values: Array) -> Strings:
    """A face with no colour has NaN, which is left out."""
    return pc.if_else(np.isnan(values), None, printed(values))


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    colours, texture, faces = _colours(scan.fields), _texture(scan), scan.faces
    keyword = "ST" * bool(texture) + "C" * bool(colours) + "N" * (scan.normals is not None) + "OFF"
    write_header(file, [keyword, f"{len(scan.points)} {0 if faces is None else len(faces)} 0"])
    columns = [*scan.points.T, *(() if scan.normals is None else scan.normals.T)]
    write_table(file, columns + [scan.fields[name] for name in (*colours, *texture)])
    if faces is not None:
        cells = [_printed_channel(faces.fields[name]) for name in _face_colours(faces)]
        write_lines(file, side_by_side([printed(faces.sizes), in_runs(printed(faces.corners), faces.sizes), *cells]))
