"""The elements of a PLY file: tables whose cells are numbers or lists of numbers."""

import io
import struct
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..columns import in_native_order
from ..lines import Lines, in_runs, printed, side_by_side, write_lines, write_table
from ..records import check_room, read_records, remaining, write_records
from ..request import Request
from ..scan import Array, ranks_in, starts_of

_BYTES_FOR_A_CELL = 64  # while rows of uneven length are walked


class Lists(NamedTuple):
    """A list for each row, end to end."""

    sizes: Array
    values: Array


Table = dict[str, Array | Lists]


class Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    size_dtype: np.dtype[Any] | None  # of a list


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def rows(self) -> str:
        return f"rows of {self.name!r}"


def parse_text(lines: Lines, element: Element) -> Table:
    """An element from its lines."""
    if all(size_dtype is None for _, _, size_dtype in element.properties):
        cells = lines.cells(len(element.properties))
        return {name: cell.values(dtype) for (name, dtype, _), cell in zip(element.properties, cells, strict=True)}
    words, lengths = lines.words()
    places = starts_of(lengths)
    ends = places + lengths

    def take(sizes: Array, dtype: np.dtype[Any]) -> Array:
        if (wrong := (sizes < 0) | (places + sizes > ends)).any():
            raise lines.error(int(wrong.argmax()), f"too few values for a {element.name}")
        values = words.pick(np.repeat(places, sizes) + ranks_in(sizes)).values(dtype)
        np.add(places, sizes, out=places)
        return values

    table: Table = {}
    for name, dtype, size_dtype in element.properties:
        first = take(np.ones_like(places), size_dtype or dtype)
        table[name] = first if size_dtype is None else Lists(first, take(first.astype(np.int64), dtype))
    if (wrong := places != ends).any():
        raise lines.error(int(wrong.argmax()), f"too many values for a {element.name}")
    return table


def parse_binary(file: BinaryIO, element: Element, request: Request) -> Table:
    """The element that comes next in the file."""
    start, left = file.tell(), remaining(file)
    shortest = sum((size_dtype or dtype).itemsize for _, dtype, size_dtype in element.properties)
    check_room(element.count * shortest, left, f"{element.count:,} {element.rows}")

    # Nearly always, every row's lists are as long as the first row's, and the rows are plain records.
    layout: list[tuple[Any, ...]] = []
    width = 0
    for name, dtype, size_dtype in element.properties:
        if size_dtype is None:
            layout.append((name, dtype))
            width += dtype.itemsize
            continue
        file.seek(start + width)
        size = int(read_records(file, size_dtype, 1, "list sizes")[0])
        check_room(abs(size) * dtype.itemsize, left, f"the {size:,} values of a list")
        layout += [(f"{name} size", size_dtype), (name, dtype, (max(size, 0),))]
        width += size_dtype.itemsize + max(size, 0) * dtype.itemsize
    file.seek(start)
    if element.count * width <= left and width < 2**31:
        records = read_records(file, np.dtype(layout), element.count, element.rows)
        table: Table = {name: records[name] for name, _, _ in element.properties}
        lists = [name for name, _, size_dtype in element.properties if size_dtype is not None]
        if all((records[f"{name} size"] == records[name].shape[1]).all() for name in lists):
            return table | {
                name: Lists(in_native_order(records[f"{name} size"]), _end_to_end(records[name])) for name in lists
            }
        file.seek(start)
    request.check_size(element.count * len(element.properties) * _BYTES_FOR_A_CELL)
    return _parse_uneven(file, element)


def _end_to_end(rows: Array) -> Array:
    whole = rows.view(f"V{rows[0].nbytes}") if rows.size else rows  # a row is copied as one item
    return in_native_order(np.ascontiguousarray(whole).view(rows.dtype).ravel())


def _unsigned(dtype: np.dtype[Any]) -> struct.Struct:
    """A negative size is read as a huge one, which no file has room for."""
    return struct.Struct(dtype.str[0].replace("|", "<") + {1: "B", 2: "H", 4: "I"}[dtype.itemsize])


def _parse_uneven(file: BinaryIO, element: Element) -> Table:
    """Walks the rows, since each one's place depends on the lists before it."""
    data, place = file.read(), 0
    steps: list[tuple[int, struct.Struct | None, list[int]]] = [
        (
            dtype.itemsize,
            None if size_dtype is None else _unsigned(size_dtype),
            [],
        )
        for _, dtype, size_dtype in element.properties
    ]
    try:
        for _ in range(element.count):
            for itemsize, size, places in steps:
                places.append(place)
                place += size.size + itemsize * size.unpack_from(data, place)[0] if size else itemsize
    except struct.error:
        place += 1
    check_room(place, len(data), f"{element.count:,} {element.rows}, or some of them,")
    file.seek(place - len(data), io.SEEK_CUR)

    def gather(starts: Array, dtype: np.dtype[Any]) -> Array:
        raw = np.frombuffer(data, np.uint8)[starts[:, None] + np.arange(dtype.itemsize)]
        return in_native_order(raw.view(dtype)[:, 0])

    table: Table = {}
    for (name, dtype, size_dtype), (_, _, places) in zip(element.properties, steps, strict=True):
        table[name] = first = gather(np.array(places), size_dtype or dtype)
        if size_dtype is not None:
            starts = np.repeat(places, first) + size_dtype.itemsize + ranks_in(first) * dtype.itemsize
            table[name] = Lists(first, gather(starts, dtype))
    return table


def write_text(file: BinaryIO, table: Table) -> None:
    plain = [column for column in table.values() if not isinstance(column, Lists)]
    if len(plain) == len(table):
        return write_table(file, plain)
    cells = []
    for column in table.values():
        cells += (
            [printed(column[0]), in_runs(printed(column[1]), column[0])]
            if isinstance(column, Lists)
            else [printed(column)]
        )
    return write_lines(file, side_by_side(cells))


def write_binary(file: BinaryIO, table: Table) -> None:
    """Writes an element that has rows, little-endian."""
    runs: list[Lists] = []
    for column in table.values():
        single = column.sizes if isinstance(column, Lists) else column
        runs.append(Lists(np.broadcast_to(1, len(single)), single))
        if isinstance(column, Lists):
            runs.append(column)
    if all(sizes.min() == sizes.max() for sizes, _ in runs):
        write_records(file, [values.reshape(len(sizes), int(sizes[0])) for sizes, values in runs])
        return
    lengths = [sizes.astype(np.int64) * values.itemsize for sizes, values in runs]
    places = starts_of(np.sum(lengths, 0))
    data = np.empty(np.sum(lengths), np.uint8)
    for length, (_, values) in zip(lengths, runs, strict=True):
        little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
        data[np.repeat(places, length) + ranks_in(length)] = little.view(np.uint8)
        places += length
    file.write(data.data)
