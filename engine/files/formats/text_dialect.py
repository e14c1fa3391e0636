"""Finds the table in a text file: its separator and decimal mark, and the title, count and header above it."""

import csv
import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..columns import AXES, usual_names
from ..errors import NotACloudError
from ..lines import Lines, as_array

MAX_TITLE_LINES = 1000
_SAMPLED_LINES = 200
_SEPARATORS = (";", "\t", "|", None, ",")  # a comma is last, since it may be the decimal mark; None is blanks
_COMMENTS = ("#", "//", "%")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?(?<!,)|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+−]?[\d.]*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Dialect(NamedTuple):
    separator: str | None
    decimal: str
    notes: tuple[str, ...]  # titles and comments above the table
    counted: bool  # whether a line gives the number of points
    named: bool  # whether there is a header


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


def _separator(line: str) -> tuple[str | None] | None:
    """The separator with which `line` is a row that begins with three numbers, if there is one."""
    for separator in _SEPARATORS:
        cells = _split(line, separator)
        if len(cells) >= 3 and all(map(_is_number, cells[:3])):
            return (separator,)
    return None


def find_table(lines: Lines, names_known: bool) -> tuple[Dialect, list[str], Lines, int]:
    """The dialect, the header's names if there is one, the rows, and how many cells a row has."""
    lines = _without_empty_rows(lines)
    is_comment = lines.starting(*_COMMENTS)
    notes: list[str] = []
    header, counted, found = None, False, None
    for first in range(min(len(lines), MAX_TITLE_LINES + 1)):
        line = lines.line(first)
        if not is_comment[first]:
            found = _separator(line)
            if not found and header and sum(map(_is_number, _split(line, header[0]))) >= 3:
                found = (header[0],)
            if found:
                break
        if not is_comment[first] and _is_count(line):
            counted = True
        elif (names := _header(line)) and not (header and is_comment[first]):
            header, header_row = names, first
        elif not is_comment[first] and _is_number(re.split(r"[\s,;|]", line)[0]) and _is_broken_row(line):
            if any(_separator(other) for other in lines[first : first + _SAMPLED_LINES].strings()):
                raise lines.error(first, f"{line[:60]!r} is not a row of three or more numbers")
        else:
            notes.append(line)
    if not found:
        raise NotACloudError(f"there is no row of three or more numbers in its first {MAX_TITLE_LINES:,} lines")

    (separator,) = found
    if separator == "\t" and not (header and header[0] == "\t") and not lines.holds("\t\t") and " " in line:
        separator = None
    rows = lines[first:].where(~is_comment[first:])
    if rows.holds(" #"):
        rows = rows.replaced(r'\s+#[^"]*$', "")
    if separator != "\t":
        rows = Lines(pc.ascii_trim_whitespace(rows.text), rows.numbers) if rows.holds("\t") else rows
    cells = _split(rows.line(0), separator)
    if header and is_comment[header_row] and len(header[1]) != len(cells):
        header = None  # a comment that merely mentions x, y and z
    if not (header or names_known) and notes and not is_comment[first - 1] and lines.line(first - 1) == notes[-1]:
        _check_not_a_header(lines, first - 1, separator, len(cells))
    if counted:
        rows = _counted_rows(lines[:first].where(~is_comment[:first]), rows)
    dialect = Dialect(separator, _decimal(rows, separator), tuple(notes), counted, header is not None)
    return dialect, header[1] if header else [], rows, len(cells)


def _without_empty_rows(lines: Lines) -> Lines:
    """A spreadsheet saves an empty row as separators alone."""
    if not lines.starting(",", ";", "\t", "|", '"').any():
        return lines
    return lines.where(as_array(pc.binary_length(pc.ascii_trim(lines.text, ',;\t| "'))) > 0)


def _is_count(line: str) -> bool:
    return re.fullmatch(r"\d{1,18}[,;\t ]*", line, re.ASCII) is not None


def _is_broken_row(line: str) -> bool:
    """Whether a line that is no row is mostly numbers, and so cannot be passed over as a title."""
    words = re.split(r"[\s,;|]+", line.strip(",;| \t"))
    return 2 * sum(map(_is_number, words)) > len(words)


def _check_not_a_header(lines: Lines, row: int, separator: str | None, width: int) -> None:
    """A line with a name for each column, but not x, y and z, leaves it open which the coordinates are."""
    names = _split(lines.line(row), separator)
    if len(names) == width and all(names) and (separator or {usual_names([name])[0] for name in names} & set(AXES)):
        raise lines.error(
            row, f"the header has no x, y and z: {', '.join(names)[:200]}. Rename them, or pass --columns"
        )


def _counted_rows(above: Lines, rows: Lines) -> Lines:
    """Checks a count line against the rows. A PTS file of several scans has one before each."""
    counts = [int(line.rstrip(",;\t ")) for line in above.strings() if _is_count(line)][-1:]
    is_count = as_array(pc.ascii_is_decimal(rows.text))
    counts += rows.where(is_count).values(np.int64).tolist()
    if sum(counts) != len(rows := rows.where(~is_count)):
        raise ValueError(
            f"the file is cut short or its count is wrong: it promises {sum(counts):,} points, but has {len(rows):,}"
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
