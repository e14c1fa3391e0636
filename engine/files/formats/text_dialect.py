"""Finds the table in a text file: its separator and decimal mark, and the title, count and header above it."""

import csv
import re
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..columns import AXES, usual_names
from ..errors import NotACloudError
from ..lines import Lines, as_array
from ..scan import Array

MAX_TITLE_LINES = 1000
MAX_TITLE_BYTES = 2**18
_SAMPLED_LINES = 200
_SEPARATORS = (";", "\t", "|", None, ",")  # a comma is last, since it may be the decimal mark; None is blanks
_COMMENTS = ("#", "//", "%")
_SPREADSHEET_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?(?<!,)|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+−]?[\d.]*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_PLAIN_NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_PLAIN_ROW = re.compile(rf"{_PLAIN_NUMBER}([ ,\t]){_PLAIN_NUMBER}(?:\1{_PLAIN_NUMBER})+\r?\n".encode())
_PLAIN_HEADER = re.compile(rb"[A-Za-z]\w*([ ,\t])(?:[A-Za-z]\w*\1)+[A-Za-z]\w*\r?\n")
_PLAIN_LINE_BYTES = 4096


class Dialect(NamedTuple):
    separator: str | None
    decimal: str
    notes: tuple[str, ...]  # titles and comments above the table
    counted: bool  # whether a line gives the number of points
    named: bool  # whether there is a header


def is_whole(number: str) -> bool:
    return number.lstrip("-").isdigit()


def plain_start(file: BinaryIO) -> tuple[Dialect, list[str], list[str]] | None:
    """The dialect, the header's names and the first row's cells, if a file begins in a way that leaves no doubt.

    The file is then at its first row.
    """
    line = file.readline(_PLAIN_LINE_BYTES)
    if named := _PLAIN_HEADER.fullmatch(line):
        line = file.readline(_PLAIN_LINE_BYTES)
    if not (row := _PLAIN_ROW.fullmatch(line)):
        return None
    separator = row[1].decode()
    header, cells = named[0].decode().strip().split(separator) if named else [], line.decode().strip().split(separator)
    if header and not (len(header) == len(cells) and set(AXES) <= set(usual_names(header))):
        return None
    if not header and is_whole(cells[0]):  # which may count the rows, or come before a decimal comma
        return None
    file.seek(named.end() if named else 0)
    return Dialect(separator.strip(" ") or None, ".", (), counted=False, named=bool(header)), header, cells


def _split(line: str, separator: str | None) -> list[str]:
    try:
        cells = next(csv.reader([line if separator else " ".join(line.split())], delimiter=separator or " "), [])
    except csv.Error as error:
        raise ValueError(f"the text cannot be read as a table: {error}") from None
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _header(line: str) -> tuple[str | None, list[str]] | None:
    """The separator and the names, if `line` names the coordinates. It may be written as a comment."""
    for separator in (";", "\t", "|", ",", None):
        names = _split(line.lstrip("#/% "), separator)
        if set(AXES) <= {usual_names([name])[0] for name in names}:
            return separator, names
    return None


def _is_prose(line: str) -> bool:
    """Whether a line that names the coordinates does so in a sentence, as a README may."""
    separator, names = _header(line) or (None, [])
    return separator is None and not any(map(_is_axis, names[:2]))


def _is_axis(name: str) -> bool:
    return usual_names([name])[0] in AXES


def _separators_of_row(line: str, anywhere: bool) -> list[str | None]:
    """The separators with which `line` has three numbers: at its start, or else `anywhere`."""
    splits = {separator: list(map(_is_number, _split(line, separator))) for separator in _SEPARATORS}
    leading = [separator for separator, numbers in splits.items() if sum(numbers[:3]) == 3]
    return leading or [separator for separator, numbers in splits.items() if anywhere and sum(numbers) >= 3]


def _first_row(lines: Lines, is_comment: Array, names_known: bool) -> tuple[int, str | None, int | None]:
    """Where the table begins, its separator, and where its header is."""
    header_row, size, labelled = None, 0, []
    for row in range(min(len(lines), MAX_TITLE_LINES + 1)):
        line = lines.line(row)
        if (size := size + len(line)) > MAX_TITLE_BYTES:
            raise ValueError(f"the first row of the table does not end within {MAX_TITLE_BYTES:,} bytes")
        has_header = header_row is not None and not is_comment[header_row]
        if not is_comment[row] and (separators := _separators_of_row(line, names_known or has_header)):
            return row, separators[0], header_row
        if _header(line) and not (has_header and is_comment[row]):
            header_row = row
        elif not is_comment[row] and _is_mostly_numbers(line) and _separators_of_row(line, anywhere=True):
            labelled.append(row)
    if labelled:
        raise lines.error(labelled[0], "the rows do not begin with x, y and z; add a header, or pass --columns")
    if header_row is not None and not _is_prose(lines.line(header_row)):
        raise lines.error(header_row, "no row of numbers follows the header; the file may be cut short")
    raise NotACloudError(f"there is no row of three or more numbers in its first {MAX_TITLE_LINES:,} lines")


def find_table(lines: Lines, columns: Sequence[str]) -> tuple[Dialect, list[str], Lines, int]:
    """The dialect, the header's names if there is one, the rows, and how many cells a row has."""
    lines, names_known = _without_empty_rows(lines), bool(columns)
    is_comment = lines.starting(*_COMMENTS) & ~lines.starting(*_SPREADSHEET_ERRORS)
    first, separator, header_row = _first_row(lines, is_comment, names_known)
    rows = lines[first:].where(~is_comment[first:])
    header_separator, header = (None, []) if header_row is None else _header(lines.line(header_row)) or (None, [])
    if separator == "\t" and header_separator != "\t" and _is_number_after_blank(rows.line(0)):
        separator = None
    if separator is None and rows.holds(" #"):
        rows = rows.replaced(r'\s+#(\s[^"]*)?$', "")
    if separator != "\t" and rows.holds("\t"):
        rows = Lines(pc.ascii_trim_whitespace(rows.text), rows.numbers)
    width = len(_split(rows.line(0), separator))
    if header_row is not None and is_comment[header_row] and len(header) != width:
        header_row, header = None, []  # a comment that merely mentions x, y and z
    if (names := columns or header) and not _is_axis(names[0]):
        start = 0 if header_row is None else header_row + 1
        _check_comments(lines[start:].where(is_comment[start:]), separator, width)

    notes, count, named = [], None, bool(header)
    for row, line in enumerate(lines[:first].strings()):
        if re.fullmatch(r"\d{1,18}[,;\t ]*", line, re.ASCII):
            count = int(line.rstrip(",;\t "))
        elif row == header_row:
            continue
        elif not is_comment[row] and _is_broken_row(line, separator, width):
            raise lines.error(row, f"{line[:60]!r} is not a row of three or more plain numbers")
        elif row == first - 1 and not (header or is_comment[row]) and _is_foreign_header(line, separator, width):
            if not names_known:
                raise lines.error(row, f"the header has no x, y and z: {line[:200]}. Rename them, or pass --columns")
            named = True
        else:
            notes.append(line)
    rows = rows if count is None else _counted_rows(rows, count)
    return Dialect(separator, _decimal(rows, separator), tuple(notes), count is not None, named), header, rows, width


def _check_comments(comments: Lines, separator: str | None, width: int) -> None:
    """Where rows begin with a name, one such as `#2` must not pass for a comment."""
    for row, line in enumerate(comments.strings()):
        cells = _split(line, separator)
        if len(cells) == width and sum(map(_is_number, cells)) >= 3:
            raise comments.error(row, f"{line[:60]!r} may be a row or a comment; quote its first cell, or delete it")


def _without_empty_rows(lines: Lines) -> Lines:
    """A spreadsheet saves an empty row as separators alone."""
    if not lines.starting(",", ";", "\t", "|", '"').any():
        return lines
    return lines.where(as_array(pc.binary_length(pc.ascii_trim(lines.text, ',;\t| "'))) > 0)


def _is_number_after_blank(line: str) -> bool:
    """Whether spaces separate numbers too, in a line with tabs."""
    return any(len(words := cell.split()) > 1 and all(map(_is_number, words)) for cell in line.split("\t"))


def _is_mostly_numbers(line: str) -> bool:
    words = re.split(r"[\s,;|]+", line.strip(",;| \t"))
    return 2 * sum(map(_is_number, words)) > len(words)


def _is_broken_row(line: str, separator: str | None, width: int) -> bool:
    """Whether a line above the table is too like a row to be passed over as a title."""
    cells = _split(line, separator)
    return _is_mostly_numbers(line) and (len(cells) == width or _is_number(cells[0]))


def _is_foreign_header(line: str, separator: str | None, width: int) -> bool:
    """Whether a line has a name for each column. Between blanks, words are a title unless one names an axis."""
    names = _split(line, separator)
    return len(names) == width and all(names) and bool(separator or any(map(_is_axis, names)))


def _counted_rows(rows: Lines, count: int) -> Lines:
    """Checks a count line against the rows. A PTS file of several scans has one before each."""
    is_count = as_array(pc.ascii_is_decimal(rows.text))
    count += sum(rows.where(is_count).values(np.int64).tolist())
    if count != len(rows := rows.where(~is_count)):
        raise ValueError(
            f"the file is cut short or its count is wrong: it promises {count:,} points, but has {len(rows):,}"
        )
    return rows


def _decimal(rows: Lines, separator: str | None) -> str:
    if not rows.holds(",") or (separator == "," and not rows.holds('"')):
        return "."
    sample = rows if separator == "," else rows.where(as_array(pc.match_substring(rows.text, ",")))
    lines = enumerate(sample[:_SAMPLED_LINES].strings())
    cells = [(row, cell) for row, line in lines for cell in _split(line, separator) if _DECIMAL_COMMA.fullmatch(cell)]
    if cells and separator != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in cells):
        row, cell = cells[0]
        raise sample.error(
            row, f"the comma in {cell!r} may mark decimals or thousands; save the file with decimal points"
        )
    return "," if cells else "."
