"""Checks a LAS or LAZ file's counts against its size. laspy and lazrs trust them, and loop or allocate by them."""

import struct
from typing import Any, BinaryIO

import lazrs
import numpy as np

from ..records import check_room, read_records

_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte is one more


def check_counts(file: BinaryIO, size: int) -> None:
    start = file.read(375)
    if not start.startswith(b"LASF") or len(start) < 227:
        raise ValueError("this is not a LAS file, or it is cut short in its header")
    offset, records = struct.unpack_from("<II", start, 96)
    check_room(max(offset, 54 * records), size, f"the header and its {records:,} variable-length records")
    if start[25] >= 4 and len(start) >= 247:
        place, records = struct.unpack_from("<QI", start, 235)
        for _ in range(records):
            check_room(place + 60, size, "the extended records")
            file.seek(place + 20)
            place += 60 + int.from_bytes(file.read(8), "little")
            check_room(place, size, "the extended records")
    file.seek(0)


def check_chunks(file: BinaryIO, header: Any, size: int) -> None:
    """The decompressor allocates by the table of chunks, and ends the process if it cannot."""
    start = file.seek(header.offset_to_point_data)
    table = int.from_bytes(file.read(8), "little", signed=True)
    if table == -1:  # written to a stream, so the table's place is at the end
        file.seek(size - 8)
        table = int.from_bytes(file.read(8), "little", signed=True)
    check_room(abs(table) + 8, size, "the compressed points")
    file.seek(abs(table) + 4)
    check_room(int.from_bytes(file.read(4), "little") * header.point_format.size, size, "the chunks")
    file.seek(start)
    layout = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    if layout.item_size() != header.point_format.size:
        raise ValueError("the header is wrong: it gives two sizes for a point")
    chunks = lazrs.read_chunk_table(file, layout)
    check_room(sum(length for _, length in chunks), size, "the chunks")
    counts = [count for count, _ in chunks]
    if not sum(counts[:-1]) <= header.point_count <= sum(counts) or max(counts) > max(header.point_count, 2**24):
        raise ValueError(f"the header is wrong: its {header.point_count:,} points do not fit the compressed chunks")
    place, points = start + 8, header.point_format
    for _, length in chunks if points.id in _LAYERS else ():
        file.seek(place + points.size + 4)  # past the first point, which is stored whole, and the count
        layers = read_records(file, np.dtype("<u4"), _LAYERS[points.id] + points.num_extra_bytes, "sizes of layers")
        check_room(int(layers.sum(dtype=np.int64)), length, "a chunk's layers")
        place += length
    file.seek(start)
