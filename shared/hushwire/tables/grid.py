"""A text file as a grid of cells: its separator, its header, and the rows that are no part of the table."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, takewhile, zip_longest
from pathlib import Path

import numpy as np

from hushwire.errors import InputError
from hushwire.tables.doubt import Doubt
from hushwire.tables.heading import Row, find_heading, is_footer, is_value, usual_width
from hushwire.tables.numbers import Cells, Decimal, Numbers, decimal_mark, is_number

MAX_BYTES = 500_000_000
MAX_CELLS = 30_000_000
MAX_COLUMNS = 20_000
MAX_LINE = 2_000_000

_SEPARATORS = "\t;|, "
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 100_000
_BLOCK_CELLS = 50_000
_MOST_LINES_IN_ROW = 20
_ASIDE = re.compile(r"\s*(?:```|sep=.\s*$|#(?: +[^,;\s]|[A-Za-z ]+:|\s*$)|$)")
_SAVE_AS = "Save or export it as 'CSV UTF-8'"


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
        if numbers.unit and not re.search(rf"\d ?{re.escape(numbers.unit)}$", cell):
            return f"{self.where(row, column)}: {cell!r} is not in {numbers.unit}, as the cells above it are"
        return f"{self.where(row, column)}: the comma in {cell!r} may mark decimals or thousands"


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB; use a part of it")


def read_grid(path: Path, decimal: Decimal | None = None) -> Grid:
    """Read delimited UTF-8 text, in one pass after a look at its first lines."""
    check_size(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _grid(_checked(iter(lambda: file.readline(MAX_LINE), "")), decimal)
    except UnicodeDecodeError as error:
        raise InputError(f"the file is not UTF-8 text. {_SAVE_AS}") from error


def _checked(lines: Iterable[str]) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise InputError(f"line {number} has a zero byte, so it is not UTF-8 text. {_SAVE_AS}")
        if len(line) >= MAX_LINE:
            raise InputError(f"line {number} is longer than the limit of {MAX_LINE:,} characters")
        yield line


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, Row]]:
    """Each row that holds anything, after the number of the line that it ends on."""
    # Comments are emptied, not dropped, so that the other lines keep their numbers.
    table = ("" if _ASIDE.match(line) else line for line in lines)
    reader = csv.reader(table, delimiter=separator, skipinitialspace=True)
    ended = 0
    try:
        for row in reader:
            if reader.line_num > ended + _MOST_LINES_IN_ROW:
                raise csv.Error(f"the row runs on for over {_MOST_LINES_IN_ROW} lines")
            ended = reader.line_num
            if any(stripped := list(map(str.strip, row))):
                yield ended, stripped
    except csv.Error as error:
        raise InputError(f"line {ended + 1} has an unclosed quote or a huge cell ({error})") from error


def _grid(lines: Iterator[str], decimal: Decimal | None) -> Grid:
    sample = _sample(lines)
    separator = _separator(sample)
    top = [row for _, row in _rows(sample, separator)]
    if not top:
        raise InputError("the file is empty")
    if max(map(len, top)) > MAX_COLUMNS:
        raise InputError(f"the table is wider than the limit of {MAX_COLUMNS:,} columns")
    header, units, start = find_heading(top)
    notes = []
    if above := [row for row in top[:start] if row is not header and row is not units]:
        notes.append(
            f"Skipped {len(above)} row(s) above the table, from {' '.join(above[0]).strip()[:60]!r}."
        )
    width = len(header) or usual_width(top[start:])
    header = header or _commented_header(sample, separator, width)
    decimal = decimal or _decimal(top[start:], separator, notes)
    overrun = ["\n"] * _MOST_LINES_IN_ROW  # shows up a quote that opens near the end and never closes
    rows = _rows(chain(sample, lines, overrun), separator)
    cells, numbers = _cells(islice(rows, start, None), header, width)
    end = len(cells)
    while end and is_footer(cells[end - 1].tolist()):
        end -= 1
    if not end:
        raise InputError("the file has no rows of numbers")
    if end < len(cells):
        notes.append(f"Skipped the totals or remarks from line {numbers[end]} on.")
    return Grid(_padded(header, width), _padded(units, width), cells[:end], numbers[:end], decimal, notes)


def _sample(lines: Iterator[str]) -> list[str]:
    sample = []
    filled = size = 0
    for line in lines:
        sample.append(line)
        filled, size = filled + (not _ASIDE.match(line)), size + len(line)
        if filled >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and filled >= 10):
            break
    return sample


def _separator(sample: list[str]) -> str:
    """The separator that splits most rows and leaves the largest share of cells as numbers and times."""
    best, best_share = ";", -1.0
    for separator in _SEPARATORS:
        if (separator == " " and best_share > 0) or separator not in "".join(sample):
            continue
        rows = []
        with suppress(InputError):  # it is raised again if this separator wins
            for _, row in _rows(sample, separator):
                rows.append(row)
        late = rows[len(rows) // 2 :]
        if 2 * sum(len(row) > 1 for row in late) < max(len(late), 1):
            continue
        cells = [cell for row in late for cell in row[:100] if cell]
        share = sum(map(is_value, cells)) / max(len(cells), 1)
        if share > best_share:
            best, best_share = separator, share
    return ";" if best == "," and _is_one_column(sample) else best


def _is_one_column(sample: list[str]) -> bool:
    """Whether lines such as `21,5` are numbers with a decimal comma, rather than pairs of whole numbers."""
    first, *rest = (line.strip() for line in sample if not _ASIDE.match(line))
    if not all(re.fullmatch(r"-?\d+(?:,\d+)?", line) for line in rest) or not re.fullmatch(
        r"[^,]*|[-\d,]+", first
    ):
        return False
    return "," not in first or any(re.search(r"^-0,|,0\d|^[^,]+$", line) for line in (first, *rest))


def _commented_header(sample: list[str], separator: str, width: int) -> Row:
    """Names in the last comment above the table, where NumPy and gnuplot put them."""
    comments = [line.lstrip("# ") for line in takewhile(_ASIDE.match, sample) if line.startswith("#")]
    return next((row for _, row in _rows(comments[-1:], separator) if len(row) == width > 1), [])


def _decimal(rows: list[Row], separator: str, notes: list[str]) -> Decimal | None:
    """The decimal mark that the first rows show. Where commas do not separate, 1.234 may be a thousand."""
    decimal = decimal_mark(chain.from_iterable(rows))
    if decimal or separator != ";":
        return decimal
    doubtful = ""
    for column in zip_longest(*rows, fillvalue=""):
        cell = next((cell for cell in column if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell)), "")
        if cell and any(re.fullmatch(r"-?\d{3}", other) for other in column):
            raise Doubt(
                f"the point in {cell!r} may mark decimals or thousands", "decimal", "Say which with --decimal"
            )
        doubtful = doubtful or cell
    if doubtful:
        notes.append(
            f"Took the point in {doubtful!r} to mark decimals; if it marks thousands, add --decimal=,"
        )
    return None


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
                    f"line {line} has {len(row)} cells, but the table has {width} columns. "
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


def _padded(row: Row, width: int) -> Row:
    return row[:width] + [""] * (width - len(row))
