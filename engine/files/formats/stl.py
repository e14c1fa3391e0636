"""STL, as text or binary. It stores loose triangles, so a scan has three points for each. It is written binary."""

from typing import BinaryIO

import numpy as np
import pyarrow.compute as pc

from ..columns import exactly, single_precision
from ..lines import Lines
from ..records import check_nothing_follows, check_room, read_records, remaining, write_records
from ..request import Request
from ..scan import Array, Faces, Header, Scan, area_vectors, unit

_TITLE_BYTES = 80
_CACHED_TRIANGLES = 2**13
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "V36"), ("attribute", "<u2")])


def read(file: BinaryIO, request: Request) -> Scan:
    size, start = remaining(file), file.read(1024)
    count = int.from_bytes(start[_TITLE_BYTES : _TITLE_BYTES + 4], "little")
    # Many binary files begin with "solid" too, so the word alone does not tell.
    if size != _TITLE_BYTES + 4 + count * _TRIANGLE.itemsize and b"solid" in start[:64].lower() and b"\0" not in start:
        file.seek(0)
        return _read_text(Lines.read(file, request))
    file.seek(min(size, _TITLE_BYTES))
    count = int(read_records(file, np.dtype("<u4"), 1, "count of triangles")[0])
    check_room(count * _TRIANGLE.itemsize, remaining(file), f"{count:,} triangles")
    corners, attribute = np.empty(count, _TRIANGLE["corners"]), np.empty(count, np.uint16)
    for first in range(0, count, _CACHED_TRIANGLES):
        block = read_records(file, _TRIANGLE, min(_CACHED_TRIANGLES, count - first), "triangles")
        corners[first : first + len(block)], attribute[first : first + len(block)] = (
            block["corners"],
            block["attribute"],
        )
    check_nothing_follows(file)
    fields = {"attribute": attribute} if attribute.any() else {}
    return _scan(corners.view("<f4").reshape(-1, 3), start[:_TITLE_BYTES], fields)


def _scan(points: Array, title: bytes, fields: dict[str, Array]) -> Scan:
    faces = Faces(np.full(len(points) // 3, 3, np.uint8), np.arange(len(points), dtype=np.int32), fields)
    return Scan(points, faces=faces, header=Header("stl", native=title))


def _read_text(lines: Lines) -> Scan:
    title = lines.line(0)[len("solid") :].strip().encode("utf-8", "surrogateescape")
    lines = Lines(pc.ascii_lower(lines.text), lines.numbers)
    if not lines.starting("endsolid", "end solid")[-1]:
        raise ValueError("the file is cut short: its last line is not 'endsolid'")
    vertices, facets = lines.where(lines.starting("vertex")), int(lines.starting("facet").sum())
    if len(vertices) != 3 * facets:
        raise ValueError(f"{facets:,} facets need {3 * facets:,} vertices, but there are {len(vertices):,}")
    return _scan(np.stack([cell.values() for cell in vertices.cells(4)[1:]], 1), title, {})


def held(scan: Scan, suffix: str) -> set[str]:
    if scan.faces is None:
        raise ValueError("STL holds only triangles, and there are no faces; write another format, such as .ply")
    attribute = scan.faces.fields.get("attribute")
    return {"faces"} if attribute is None or exactly(attribute, "u2") is None else {"faces", "faces.attribute"}


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    assert scan.faces is not None
    places, owners = scan.faces.fans()
    triangles = single_precision(scan.points)[scan.faces.corners[places]]
    attribute = scan.faces.fields.get("attribute", np.zeros(len(scan.faces)))[owners].astype(np.uint16)
    title = (scan.native("stl") or b"").removeprefix(b"solid")  # which would pass for text with some readers
    file.write(title[:_TITLE_BYTES].ljust(_TITLE_BYTES) + len(triangles).to_bytes(4, "little"))
    write_records(file, [unit(area_vectors(triangles)).astype(np.float32), triangles, attribute])
