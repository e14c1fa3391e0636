"""Lines of text as arrays, parsed and printed by Arrow, with errors that name the line."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike
from pyarrow import csv

from .columns import plain_type
from .records import remaining
from .request import Request
from .scan import Array

MAX_LINE_BYTES = 2**20
MAX_COLUMNS = 4096
_PRINTED_ROWS = 2**16

Strings = Any  # an Arrow array of text


@dataclass(frozen=True)
class Lines:
    """Lines that are trimmed and not empty, with their numbers in the file."""

    text: Strings
    numbers: Array

    @classmethod
    def read(cls, file: BinaryIO, request: Request, first_number: int = 1, blanks: str = " \t") -> "Lines":
        """The rest of the file. Its bytes are not decoded, so a comment may be in any encoding."""
        request.check_text(remaining(file))
        data = file.read().removeprefix(codecs.BOM_UTF8)
        if b"\0" in data[:4096]:
            raise ValueError("this is not UTF-8 or ASCII text; if it is UTF-16, save it again as UTF-8")
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n" if b"\n" in data else "\r"))
        offsets = np.concatenate([[0], breaks + 1, [len(data)]])
        text = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
        lines = cls(pc.ascii_trim(text, blanks + "\r\n\x1a"), np.arange(len(text)) + first_number)
        lengths = as_array(pc.binary_length(lines.text))
        if lengths.max() > MAX_LINE_BYTES:
            raise ValueError(f"line {lines.numbers[lengths.argmax()]} is longer than {MAX_LINE_BYTES:,} bytes")
        return lines.where(lengths > 0)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice) -> "Lines":
        return Lines(self.text[part], self.numbers[part])

    def line(self, row: int) -> str:
        return self.text[row].as_buffer().to_pybytes().decode("utf-8", "surrogateescape")

    def strings(self) -> list[str]:
        return [self.line(row) for row in range(len(self))]

    def error(self, row: int, cause: str) -> ValueError:
        return ValueError(f"line {self.numbers[row]}: {cause}")

    def where(self, chosen: Array) -> "Lines":
        count = int(np.count_nonzero(chosen))
        return self[:count] if chosen[:count].all() else Lines(self.text.filter(chosen), self.numbers[chosen])

    def starting(self, *prefixes: str) -> Array:
        """Which lines begin with any of `prefixes`."""
        return np.logical_or.reduce([as_array(pc.starts_with(self.text, prefix)) for prefix in prefixes])

    def holds(self, pattern: str) -> bool:
        """A quick test that is false only if no line contains `pattern`."""
        return len(self) > 0 and pattern.encode() in self.text.buffers()[2].to_pybytes()

    def replaced(self, pattern: str, replacement: str) -> "Lines":
        """These lines after a substitution by regular expression, less any that it leaves empty."""
        text = pc.replace_substring_regex(self.text.view(pa.large_binary()), pattern, replacement)
        return Lines(text.view(pa.large_string()), self.numbers).where(as_array(pc.binary_length(text)) > 0)

    def take(self, count: int, what: str) -> tuple["Lines", "Lines"]:
        """The first `count` lines, which a header has promised, and the rest."""
        if count > len(self):
            raise ValueError(
                f"the file is cut short or its header is wrong: it promises {count:,} {what}, but has {len(self):,}"
            )
        return self[:count], self[count:]

    def check_spent(self) -> None:
        if len(self):
            raise self.error(0, "the header is wrong: more lines follow the data that it describes")

    def words(self) -> tuple["Lines", Array]:
        """Every word, with the number of its line; and how many words each line has."""
        split = pc.ascii_split_whitespace(self.text)
        sizes = as_array(pc.list_value_length(split))
        return Lines(split.flatten(), np.repeat(self.numbers, sizes)), sizes

    def cells(self, width: int, separator: str | None = None) -> list["Lines"]:
        """The columns of a table with `width` cells a line. With no `separator`, blanks separate."""
        if width > MAX_COLUMNS:
            raise ValueError(f"a table may have at most {MAX_COLUMNS:,} columns, got {width:,}")
        if not len(self):
            return [self] * width
        try:
            return self._cells(width, separator or " ")
        except ValueError:
            if separator:
                raise
        # Columns that are lined up with several blanks, or with tabs.
        evened = pc.binary_join(pc.ascii_split_whitespace(self.text), _text(" "))
        return Lines(evened, self.numbers)._cells(width, " ")

    def _cells(self, width: int, separator: str) -> list["Lines"]:
        names = [str(number) for number in range(width)]
        try:
            table = csv.read_csv(
                pa.BufferReader(_joined(self.text)),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * MAX_LINE_BYTES),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid as error:
            found = re.search(r"Row #(\d+): (?:Expected \d+ columns, got (\d+)|.*invalid UTF8)", str(error))
            if not found or int(found[1]) > len(self):
                raise ValueError(f"the text cannot be read as a table: {error}") from None
            cause = f"expected {width} values, got {found[2]}" if found[2] else "not UTF-8; save the file as UTF-8"
            raise self.error(int(found[1]) - 1, cause) from None
        if len(table) != len(self):
            raise ValueError("a quotation mark is not closed on its line")
        gaps = separator == " " and any(pc.min(pc.binary_length(column)).as_py() == 0 for column in table.columns)
        if gaps and pc.any(pc.match_substring(self.text, "  ")).as_py():
            raise ValueError("blanks are repeated")
        return [Lines(column, self.numbers) for column in table.columns]

    def parsed(self, dtype: DTypeLike) -> Array | None:
        """One number from each line, or None unless all are numbers of that type."""
        kind = pa.from_numpy_dtype(np.dtype(dtype))
        try:
            self.text[:16].cast(kind)  # a failure costs far more than a success, so find one early
            return as_array(self.text.cast(kind))
        except pa.ArrowInvalid:
            return None

    def values(self, dtype: DTypeLike = np.float64) -> Array:
        """One number from each line. A whole number may be written like 3.0."""
        if (values := self.parsed(dtype)) is not None:
            return values
        if (floats := self.parsed(np.float64)) is not None:
            with np.errstate(invalid="ignore"):
                values = floats.astype(dtype)
            if (wrong := values != floats).any():
                raise self.error(int(wrong.argmax()), f"{floats[wrong][0]:g} does not fit in {np.dtype(dtype)}")
            return values
        low, high = 0, len(self)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self[low:middle].parsed(np.float64) is None else (middle, high)
        raise self.error(low, f"{self.line(low)[:40]!r} is not a number")

    def pick(self, rows: Array) -> "Lines":
        return Lines(self.text.take(rows), self.numbers[rows])

    def width(self) -> int:
        """How many words the first line has."""
        return len(self.line(0).split()) if len(self) else 0


def number_columns(data: bytes, whole: Sequence[bool], separator: str) -> list[Array] | None:
    """The columns of a table, as int64 where `whole` and else as float64; or None unless every cell is such."""
    types = {str(number): pa.int64() if is_whole else pa.float64() for number, is_whole in enumerate(whole)}
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=list(types), use_threads=False),
            csv.ParseOptions(delimiter=separator, quote_char=False),
            csv.ConvertOptions(column_types=types, null_values=[]),
        )
    except pa.ArrowInvalid:
        return None
    return [as_array(column) for column in table.columns]


def as_array(values: Any) -> Array:
    """An Arrow array as a NumPy array that can be written to."""
    return np.require(values.to_numpy(zero_copy_only=False), requirements="W")


def _text(value: str) -> Any:
    return pa.scalar(value, pa.large_string())


def _joined(lines: Strings) -> Any:
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _text("\n"))[0].as_buffer()


def printed(values: Array, decimal: str = ".") -> Strings:
    """Numbers in the fewest digits that read back the same, or text as it is. A whole float keeps its point."""
    strings = pa.array(plain_type(values)).cast(pa.large_string())
    if values.dtype.kind != "f":
        return strings
    if (values == np.rint(values)).any():
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(strings, "-"))
        strings = pc.if_else(whole, side_by_side([strings, "0"], "."), strings)
    return strings if decimal == "." else pc.replace_substring(strings, ".", decimal)


def side_by_side(columns: Sequence[Strings | str], separator: str = " ") -> Strings:
    """Each row's cells as one string. A column that is one string is the same in every row."""
    cells = [_text(column) if isinstance(column, str) else column for column in columns]
    return pc.binary_join_element_wise(*cells, _text(separator), null_handling="skip")


def in_runs(words: Strings, sizes: Array) -> Strings:
    """Each run of `words` as one string."""
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, words), _text(" "))


def write_lines(file: BinaryIO, lines: Strings) -> None:
    if len(lines):
        file.write(_joined(lines))
        file.write(b"\n")


def write_table(
    file: BinaryIO, columns: Sequence[Array], separator: str = " ", decimal: str = ".", keyword: str | None = None
) -> None:
    """Writes a line for each row, a block at a time."""
    for first in range(0, len(columns[0]), _PRINTED_ROWS):
        cells = [printed(column[first : first + _PRINTED_ROWS], decimal) for column in columns]
        write_lines(file, side_by_side([keyword, *cells] if keyword else cells, separator))
