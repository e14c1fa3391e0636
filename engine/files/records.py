"""Binary tables, and the text headers before them. Nothing is allocated on a header's word alone."""

import io
from collections.abc import Iterator, Sequence
from typing import IO, Any, BinaryIO

import numpy as np

from .scan import Array

MAX_HEADER_BYTES = 2**20
_WRITTEN_BYTES = 2**22  # a block that stays in the cache while its columns are filled


def header_lines(file: BinaryIO) -> Iterator[str]:
    """A header's lines, until the caller stops. Bytes that are not UTF-8 survive `write_header`."""
    while line := file.readline(MAX_HEADER_BYTES):
        if file.tell() > MAX_HEADER_BYTES:
            raise ValueError(f"the header does not end within {MAX_HEADER_BYTES:,} bytes")
        yield line.decode("utf-8-sig", "surrogateescape").strip()
    raise ValueError("the file ends inside its header")


def write_header(file: BinaryIO, lines: Sequence[str]) -> None:
    file.write("".join(f"{line}\n" for line in lines).encode("utf-8", "surrogateescape"))


def whole_number(word: str, what: str) -> int:
    if not (word.isascii() and word.isdigit() and len(word) < 19):
        raise ValueError(f"{what} must be a whole number, got {word[:40]!r}")
    return int(word)


def remaining(file: IO[bytes]) -> int:
    """How many bytes are left to read."""
    here = file.tell()
    end = file.seek(0, io.SEEK_END)
    return end - file.seek(here)


def check_room(needed: int, left: int, what: str) -> None:
    if needed > left:
        raise ValueError(
            f"the file is cut short or its header is wrong: {what} need {needed:,} bytes, but {max(left, 0):,} remain"
        )


def check_nothing_follows(file: BinaryIO) -> None:
    """Refuses data after the last record, other than the padding that some tools add."""
    if rest := file.read().strip(b"\0\r\n "):
        raise ValueError(f"the header is wrong: {len(rest):,} bytes follow the data that it describes")


def read_records(file: BinaryIO, dtype: np.dtype[Any], count: int, what: str) -> Array:
    """The next `count` records."""
    check_room(count * dtype.itemsize, remaining(file), f"{count:,} {what}")
    raw = np.empty(count * dtype.itemsize, np.uint8)
    file.readinto(raw)  # type: ignore[attr-defined]
    return raw.view(dtype)


def write_records(file: BinaryIO, columns: Sequence[Array]) -> None:
    """Writes columns, each [N] or [N, C], as packed little-endian records."""
    dtype = np.dtype([(f"f{n}", column.dtype.newbyteorder("<"), column.shape[1:]) for n, column in enumerate(columns)])
    step = max(1, _WRITTEN_BYTES // dtype.itemsize)
    for first in range(0, len(columns[0]), step):
        block = np.empty(min(step, len(columns[0]) - first), dtype)
        for n, column in enumerate(columns):
            block[f"f{n}"] = column[first : first + step]
        file.write(block.view(np.uint8).data)
