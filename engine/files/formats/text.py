"""Tables of points as people and spreadsheets save them: XYZ, PTS, CSV and TXT."""

import re
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns import AXES, COLOURS, NORMALS, exactly, from_columns, single_columns, to_columns, unnamed, usual_names
from ..lines import Lines, as_array, number_columns, write_table
from ..records import remaining, write_header
from ..request import Request
from ..scan import Array, Scan
from ..transform import is_measurement
from .text_dialect import Dialect, find_table, is_whole, plain_start

_SAMPLED_ROWS = 4096
_FORMULA = r"[=+\-@]"  # a spreadsheet would run text that begins so, unless an apostrophe comes first
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL")
_EXACT_DIGITS = 15  # of a whole number in float64
_PTS_COLUMNS = {1: ("intensity",), 3: COLOURS, 4: ("intensity", *COLOURS)}


def read(file: BinaryIO, request: Request) -> Scan:
    if not request.columns and (plain := _read_plain(file, request)):
        return plain
    file.seek(0)
    dialect, header, rows, width = find_table(Lines.read(file, request, blanks=" "), request.columns or ())
    cells = rows.cells(width, dialect.separator)
    names = list(request.columns or (re.sub(f"^'(?={_FORMULA})", "", name) for name in header))
    while len(cells) > 3 and len(cells) > len(names) - names[-1:].count("") and _is_empty(cells[-1]):
        cells.pop()  # a separator at the end of each line
        del names[len(cells) :]
    if names and len(names) != len(cells):
        raise rows.error(0, f"there are {len(cells)} values, but {len(names)} names: {', '.join(names)[:200]}")
    if not names:
        sample = [_column(cell[:_SAMPLED_ROWS], dialect) for cell in cells]
        if _is_numbering(sample):
            raise ValueError("the first column counts the rows, so it may not be x; add a header, or pass --columns")
        names = _guess_names(sample, request.suffix)
    names = [name or f"column{number}" for number, name in enumerate(names, 1)]
    columns = [_named_column(cell, dialect, name) for name, cell in zip(usual_names(names), cells, strict=True)]
    return from_columns("text", zip(names, columns, strict=True), (dialect, request.suffix), lower=True)


def _read_plain(file: BinaryIO, request: Request) -> Scan | None:
    """A table of numbers with at most a header above it, or None.

    Data sets hold thousands of small ones, and the search for a dialect would take longer than reading them.
    """
    request.check_text(remaining(file))
    if not (start := plain_start(file)):
        return None
    dialect, header, first_row = start
    usual = usual_names(header) if header else [*AXES, *[""] * (len(first_row) - 3)]
    whole = [name not in AXES + NORMALS and is_whole(cell) for name, cell in zip(usual, first_row, strict=True)]
    data, separator = file.read(), dialect.separator or " "
    if (usual[3:] and _may_hold_ids(data, separator)) or (columns := number_columns(data, whole, separator)) is None:
        return None
    if not header and columns[3:]:
        usual = _guess_names([column[:_SAMPLED_ROWS] for column in columns], request.suffix)
    columns = [_narrowed(name, column) for name, column in zip(usual, columns, strict=True)]
    return from_columns("text", zip(header or usual, columns, strict=True), (dialect, request.suffix), lower=True)


def _may_hold_ids(data: bytes, separator: str) -> bool:
    """Whether any cell begins like `007` or `0x1F`. A regular expression would take longer than the parsing."""
    codes = np.frombuffer(b"\n" + data, np.uint8)
    before_zeros = codes[:-2][(codes[1:-1] == ord("0")) & (codes[2:] >= ord("0"))]
    return bool(((before_zeros == ord(separator)) | (before_zeros == ord("\n"))).any())


def _narrowed(name: str, values: Array) -> Array:
    """Whole colours are bytes, if they fit."""
    is_channel = name in (*COLOURS, "alpha") and values.dtype.kind == "i"
    return channel if is_channel and (channel := exactly(values, np.uint8)) is not None else values


def _is_empty(cell: Lines) -> bool:
    return not cell.line(0).strip() and pc.max(pc.binary_length(pc.ascii_trim_whitespace(cell.text))).as_py() == 0


def _numbers(cell: Lines, dialect: Dialect) -> Lines:
    """A column's cells as Arrow spells numbers. A missing one is NaN."""
    text = pc.replace_substring(pc.ascii_trim_whitespace(cell.text), "−", "-")
    if dialect.decimal == ",":
        doubtful = as_array(pc.match_substring_regex(text, r"^[-+]?\d+(\.\d+|(\.\d{3})+(,\d+)?)$"))
        if doubtful.any():
            row = int(doubtful.argmax())
            remedy = "save it with one decimal mark and no thousands separators"
            raise cell.error(row, f"{cell.line(row)!r} is ambiguous, since the file has decimal commas; {remedy}")
        text = pc.replace_substring(text, ",", ".")
    return Lines(pc.if_else(pc.is_in(text, pa.array(_MISSING)), "nan", text), cell.numbers)


def _column(cell: Lines, dialect: Dialect, name: str = "") -> Array:
    """Coordinates and normals as float64; any other column as integers, floats or text, whichever fits first."""
    is_vector = name in AXES + NORMALS
    kinds = (np.float64,) if is_vector else (np.int64, np.uint64, np.float64)
    spellings = (lambda: cell, lambda: _numbers(cell, dialect))
    for spelling in spellings[dialect.decimal == "," :]:
        numbers = spelling()
        for kind in kinds:
            if (values := numbers.parsed(kind)) is not None:
                return _narrowed(name, values)
    if is_vector:
        return numbers.values()  # raises, naming the line
    return _text(cell)


def _named_column(cell: Lines, dialect: Dialect, name: str) -> Array:
    """`_column`, except that ids stay text where numbers would spell them differently."""
    values = _column(cell, dialect, name)
    if values.dtype.kind not in "fiu" or name in AXES + NORMALS or is_measurement(name):
        return values
    text = pc.ascii_trim_whitespace(cell.text)
    lengths = as_array(pc.binary_length(text))
    is_id = as_array(pc.starts_with(text, "0")) & (lengths > 1)
    if values.dtype.kind == "f":
        is_id = (is_id | (lengths > _EXACT_DIGITS)) & as_array(pc.ascii_is_decimal(text))
    return _text(cell) if is_id.any() else values


def _text(cell: Lines) -> Array:
    return as_array(pc.replace_substring_regex(pc.ascii_trim_whitespace(cell.text), f"^'({_FORMULA})", r"\1"))


def _is_numbering(sample: list[Array]) -> bool:
    """Whether rows seem to begin with a point's number, as surveyors' files do."""
    first = sample[0]
    return len(sample) > 3 and len(first) > 2 and first.dtype.kind == "i" and bool((np.diff(first) == 1).all())


def _guess_names(sample: list[Array], suffix: str) -> list[str]:
    """With no header: x, y and z come first, unit vectors are normals, and PTS has a layout of its own."""
    rows = np.stack([column if column.dtype.kind in "fiub" else np.full(len(column), 2) for column in sample], 1)
    names = unnamed(rows)
    others = [number for number, name in enumerate(names) if name not in AXES + NORMALS]
    if suffix in (".pts", ".xyzrgb"):
        for number, name in zip(others, _PTS_COLUMNS.get(len(others), ()), strict=False):
            names[number] = name
    return names


def held(scan: Scan, suffix: str) -> set[str]:
    def printable(values: Array) -> bool:
        return values.dtype.kind in "fiub" or all(
            isinstance(value, str) and not set(value) & set("\r\n\0") for value in values.flat
        )

    return {"normals", *(name for name, values in scan.fields.items() if printable(values))}


def _quoted(text: str) -> str:
    text = re.sub(f"^(?={_FORMULA})", "'", " ".join(text.splitlines()).strip())
    return text if re.fullmatch(r"[\w.:]+", text) else '"' + text.replace('"', '""') + '"'


def _dialect_for(scan: Scan, suffix: str) -> Dialect:
    """A header is written unless a reader would name the columns rightly without one."""
    columns = single_columns(to_columns(scan, ""))
    implied = _guess_names([values[:_SAMPLED_ROWS] for values in columns.values()], suffix)
    separator = {".csv": ",", ".tsv": "\t"}.get(suffix)
    return Dialect(separator, ".", (), suffix == ".pts", separator is not None or list(columns) != implied)


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    """A file of the kind that the scan came from is written in the same dialect."""
    dialect, source_suffix = scan.native("text") or (None, None)
    columns = single_columns(to_columns(scan, "text" if source_suffix == suffix else ""))
    if dialect is None or source_suffix != suffix:
        dialect = _dialect_for(scan, suffix)
    elif list(columns) != list(scan.header.names.values()) and _dialect_for(scan, suffix).named:
        dialect = dialect._replace(named=True)
    separator = dialect.separator or " "
    lines = [_note(line) for line in dialect.notes] + [str(len(scan.points))] * dialect.counted
    write_header(file, lines + [separator.join(map(_quoted, columns))] * dialect.named)
    quoted = np.vectorize(_quoted, [object])
    cells = [values if values.dtype.kind in "fiub" else quoted(values) for values in columns.values()]
    write_table(file, cells, separator, dialect.decimal)


def _note(line: str) -> str:
    """A title or comment, in which no cell can be taken for a formula."""
    return re.sub(f'(^|[,;\t])("?)(?={_FORMULA})', r"\1\2'", line)
