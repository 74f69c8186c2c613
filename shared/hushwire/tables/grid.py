"""A text file as a grid of cells: its separator, its header, and the rows that are no part of the table."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from hushwire.errors import InputError
from hushwire.tables import names, times
from hushwire.tables.numbers import NO_READING, Cells, Decimal, Numbers, decimal_mark, is_number

MAX_BYTES = 500_000_000
MAX_CELLS = 30_000_000
MAX_COLUMNS = 20_000
MAX_LINE = 2_000_000

_SEPARATORS = "\t;|, "
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 100_000
_BLOCK_CELLS = 50_000
_ASIDE = re.compile(r"\s*(?:```|sep=.\s*$|#(?:\s|[A-Za-z ]+:)|$)")
_SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|average|avg|mean|min|max)\b.*", re.IGNORECASE)

Row = list[str]


@dataclass(frozen=True)
class Grid:
    """Stripped `cells` [rows, columns], and each row's line in the file. A `header` cell may be empty."""

    header: list[str]
    units: list[str]
    cells: Cells
    lines: Sequence[int]
    decimal: Decimal | None
    notes: list[str]

    def name(self, column: int) -> str:
        return self.header[column] or f"column{column + 1}"

    def where(self, row: int, column: int) -> str:
        return f"line {self.lines[row]}, column {self.name(column)!r}"

    def why_unreadable(self, row: int, column: int, numbers: Numbers) -> str:
        cell = str(self.cells[row, column])[:80]
        if not is_number(cell):
            return f"{self.where(row, column)}: {cell!r} is not a number"
        if numbers.unit and not cell.endswith(numbers.unit):
            return f"{self.where(row, column)}: {cell!r} is not in {numbers.unit}, as the cells above it are"
        return f"{self.where(row, column)}: the comma in {cell!r} may mark decimals or thousands"


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB; use a part of it")


def read_grid(path: Path) -> Grid:
    """Read delimited UTF-8 text, in one pass after a look at its first lines."""
    check_size(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _grid(_lines(iter(lambda: file.readline(MAX_LINE), "")))
    except UnicodeDecodeError as error:
        raise InputError("the file is not UTF-8 text. Save or export it as 'CSV UTF-8'") from error


def _lines(lines: Iterable[str]) -> Iterator[str]:
    """The lines, with comments and the like emptied so that the others keep their numbers."""
    for number, line in enumerate(lines, 1):
        if len(line) >= MAX_LINE or "\0" in line:
            raise InputError(
                f"line {number} is too long or is not text. Save or export the file as 'CSV UTF-8'"
            )
        yield "\n" if _ASIDE.match(line) and not line.startswith(("# ,", "#\t")) else line


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[tuple[int, Row]]:
    """Each row that holds anything, after the line that it ends on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ended = 0
    try:
        for row in reader:
            if strict and reader.line_num > ended + _SAMPLE_LINES // 10:
                raise csv.Error("it runs on for many lines")
            ended = reader.line_num
            if any(stripped := list(map(str.strip, row))):
                yield ended, stripped
    except csv.Error as error:
        raise InputError(
            f"line {ended + 1} has a quote that is not closed, or a huge cell ({error})"
        ) from error


def _grid(lines: Iterator[str]) -> Grid:
    sample: list[str] = []
    filled = size = 0
    for line in lines:
        sample.append(line)
        filled, size = filled + (line != "\n"), size + len(line)
        if filled >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and filled >= 10):
            break
    separator = _separator(sample)
    top = [row for _, row in _rows(sample, separator)]
    if not top:
        raise InputError("the file is empty")
    if max(map(len, top)) > MAX_COLUMNS:
        raise InputError(f"the table is wider than the limit of {MAX_COLUMNS:,} columns")
    header, units, start = _heading(top)
    width = len(header) or max(map(_filled_width, top[start:]))
    notes = []
    if above := [row for row in top[:start] if row is not header and row is not units]:
        notes.append(
            f"Skipped {len(above)} row(s) above the table, from {' '.join(above[0]).strip()[:60]!r}."
        )
    body = islice(_rows(chain(sample, lines), separator, strict=True), start, None)
    cells, numbers = _cells(body, header, width)
    end = len(cells)
    while end and _is_footer(cells[end - 1].tolist()):
        end -= 1
    if not end:
        raise InputError("the file has no rows of numbers")
    if end < len(cells):
        notes.append(f"Skipped the totals or remarks from line {numbers[end]} on.")
    decimal = decimal_mark(chain.from_iterable(top[start:]))
    return Grid(_padded(header, width), _padded(units, width), cells[:end], numbers[:end], decimal, notes)


def _separator(sample: list[str]) -> str:
    """The separator that splits most rows and leaves the largest share of cells as numbers and times."""
    best, best_share = ";", -1.0
    for separator in _SEPARATORS:
        if (separator == " " and best_share > 0) or separator not in "".join(sample):
            continue
        try:
            rows = [row for _, row in _rows(sample, separator)]
        except InputError:
            continue
        late = rows[len(rows) // 2 :]
        if 2 * sum(len(row) > 1 for row in late) < max(len(late), 1):
            continue
        cells = [cell for row in late for cell in row[:100] if cell]
        share = sum(map(_is_value, cells)) / max(len(cells), 1)
        if share > best_share:
            best, best_share = separator, share
    body = [line.strip() for line in sample if line.strip()]
    whole = [bool(re.fullmatch(r"-?\d+(?:,\d+)?", line)) for line in body]
    if best == "," and all(whole[1:]) and not all(map(_is_value, body[0].split(","))) and "," not in body[0]:
        return ";"  # one name over pairs of whole numbers is one column with decimal commas
    return best


def _heading(top: list[Row]) -> tuple[Row, Row, int]:
    """The header, the row of units, and the index of the first row of data. Either row may be empty."""
    late = top[len(top) // 2 :]
    width = Counter(map(len, late)).most_common(1)[0][0]
    votes = [0] * width
    for row in late[:20]:
        for column, cell in enumerate(row[:width]):
            votes[column] += _is_value(cell) - _is_word(cell)

    def is_data(row: Row) -> bool:
        cells = [cell for cell, vote in zip(row, votes, strict=False) if vote > 0]
        return any(map(_is_value, cells)) and not any(map(_is_word, cells)) and not names.is_time(row[0])

    first = next((index for index, row in enumerate(top) if is_data(row)), len(top))
    if first == 0 and _counts_columns(top):
        return top[0], [], 1
    candidates = [
        index
        for index, row in enumerate(top[:first])
        if any(map(_is_word, row)) and (len(row) >= width or sum(map(bool, row)) > 1)
        if not any(any(times.parts(cell)) for cell in row)
    ]
    if not candidates:
        return [], [], next((index for index, row in enumerate(top) if any(map(_is_value, row))), 0)
    at = max(candidates, key=lambda index: (*_header_merit(top[index], width), index))
    start = at + 1
    while start < first and not any(map(_is_value, top[start])) and _is_caption(top[start]):
        start += 1
    return top[at], top[at + 1] if start > at + 1 else [], start


def _header_merit(row: Row, width: int) -> tuple[bool, bool, int]:
    filled = [cell for cell in row if cell]
    named = {cell for cell in filled if not is_number(cell) and not names.UNIT.fullmatch(cell.strip("()[]"))}
    return len(row) == width and 2 * len(filled) > width, any(map(names.is_time, named)), len(named)


def _is_caption(row: Row) -> bool:
    """Whether a row without numbers, just under the header, gives units rather than failed readings."""
    return any(map(_is_word, row)) or ("" in row and set(row) <= {"", "-"})


def _counts_columns(top: list[Row]) -> bool:
    """Whether the first row is 0, 1, 2… as a data frame names its columns, and unlike the rows below."""
    first = top[0][1:] if top[0][0] == "" else top[0]
    if first != [str(column) for column in range(len(first))] or len(top[0]) < 2 or len(top) < 3:
        return False
    return all("." in cell for row in top[1:] for cell in row[-len(first) :])


def _cells(rows: Iterable[tuple[int, Row]], header: Row, width: int) -> tuple[Cells, Sequence[int]]:
    text = np.dtypes.StringDType()
    blocks = []
    block: list[str] = []
    lines = array("q")
    for line, row in rows:
        if row == header:  # exports joined end to end
            continue
        if len(row) != width:
            if any(row[width:]):
                raise InputError(
                    f"line {line} has {_filled_width(row)} cells, but the table has {width} columns. "
                    "A cell that holds the separator, such as a decimal comma, needs quotes"
                )
            row = _padded(row, width)
        block += row
        lines.append(line)
        if len(block) >= _BLOCK_CELLS:
            blocks.append(np.array(block, dtype=text))
            block = []
            if len(lines) * width > MAX_CELLS:
                raise InputError(
                    f"the table has more than the limit of {MAX_CELLS:,} cells; use a part of it"
                )
    blocks.append(np.array(block, dtype=text))
    return np.concatenate(blocks).reshape(-1, width), lines


def _is_footer(row: Row) -> bool:
    words = [cell for cell in row if _is_word(cell)]
    if any(any(times.parts(cell)) for cell in row) or not words:
        return False
    return any(map(_SUMMARY.fullmatch, words)) or (len(row) > 1 and not any(map(is_number, row)))


def _is_value(cell: str) -> bool:
    return is_number(cell) or any(times.parts(cell))


def _is_word(cell: str) -> bool:
    return cell.casefold().lstrip("+-") not in NO_READING | {"inf", "infinity"} and not _is_value(cell)


def _filled_width(row: Row) -> int:
    return max(column for column, cell in enumerate(row, 1) if cell)


def _padded(row: Row, width: int) -> Row:
    return row[:width] + [""] * (width - len(row))
