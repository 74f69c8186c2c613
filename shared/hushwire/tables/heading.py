"""Telling a table's header from the titles above it, and its rows from the totals below."""

import csv
import re
from itertools import zip_longest
from statistics import mode

from hushwire.tables import names, times
from hushwire.tables.numbers import NO_READING, Cells, is_number

Row = list[str]

_SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|average|avg|mean|min|max)\b", re.IGNORECASE)


def kinds(row: Row) -> str:
    """A letter for each cell: `n`umber, `t`ime, `w`ord, `x` for other marks, and `-` for no reading."""
    return "".join(map(_kind, row))


def find(top: list[Row], notes: list[str]) -> tuple[int | None, Row, int]:
    """Among a file's first rows: the header's index, the units, and the index of the first data.

    The later rows show which columns hold numbers or times. The header is the likeliest row above the first
    that has no word in those columns.
    """
    top = _first_table(top)
    late = top[len(top) // 2 :][:20]
    width = mode(map(len, late))
    columns = map("".join, zip_longest(*map(kinds, late), fillvalue="-"))
    votes = [2 * len(re.findall("[nt]", each)) - len(each.replace("-", "")) for each in columns][:width]
    least = min(1, max(votes))

    def is_data(row: Row) -> bool:
        found = {kind for kind, vote in zip(kinds(row), votes, strict=False) if vote >= least}
        spoilt = width == len(row) == 1 and re.search(r"\b\d+[.,]\d", row[0]) and not names.quantity(row[0])
        return bool(spoilt) or {"-"} < found | {"-"} <= {"n", "t", "-"}

    first = next((at for at, row in enumerate(top) if is_data(row)), len(top))
    if first == 0 and _counts_columns(top):
        return 0, [], 1
    candidates = [at for at in range(first) if _may_be_header(top[at], width)]
    header = max(
        candidates if first < len(top) else candidates[:1],
        key=lambda at: (*_merit(top[at], width), at),
        default=None,
    )
    start = 0 if header is None else header + 1
    while start < first < len(top) and _is_caption(top[start], header is not None):
        start += 1
    captioned = header is not None and start > header + 1
    if skipped := start - (header is not None) - captioned:
        notes.append(
            f"Skipped {skipped} row(s) above the table, of which the first is {' '.join(top[0])[:60]!r}."
        )
    # One known unit shows that the other captions are units too. TS is Campbell's for the time stamp.
    units = [cell.strip("()[]") for cell in top[(header or 0) + 1]] if captioned else []
    return header, units if "TS" in units or any(map(names.UNIT.fullmatch, units)) else [], start


def cells_of(line: str, separator: str) -> Row:
    """The stripped cells of one line, as far as the csv module takes it."""
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def from_comment(line: str, separator: str, rows: list[Row]) -> Row:
    """Names in the comment above a table, as NumPy and gnuplot write them, with or without the time's."""
    comment = re.sub(r"^#\s*(?:[\w ]+: )?", "", line) if line.startswith("#") else ""
    titles = list(filter(None, cells_of(comment, separator)))
    found = kinds(max(rows, key=len))
    if len(titles) == len(found) - found.count("t") > 1:
        return ["" if kind == "t" else titles.pop(0) for kind in found]
    return titles if len(titles) == len(found) > 1 else []


def is_footer(row: Row, body: Cells) -> bool:
    """Whether a row at the end of `body` holds totals or a remark.

    A word such as `max` names a sensor, and no total, if it repeats in a column of words.
    """
    found = set(kinds(row))
    if "t" in found:
        return False
    has_total = any(
        _SUMMARY.match(cell) and not (_kind(column[0]) == "w" and (column == cell).sum() > 1)
        for cell, column in zip(row, body.T, strict=False)
    )
    return has_total or ("-" in found and {"-"} < found <= {"-", "w", "x"})


def _kind(cell: str) -> str:
    if is_number(cell):
        return "n"
    if cell.casefold().lstrip("+-") in NO_READING:
        return "-"
    return "t" if any(times.parts(cell)) else "w" if re.search(r"[^\W\d_]", cell) else "x"


def _first_table(top: list[Row]) -> list[Row]:
    """The rows before a second header that starts as the first does, whose columns may be others."""
    timed = [at for at, row in enumerate(top) if len(row) > 1 and {"time", "_time"} & set(row[:20])]
    again = (at for at in timed[1:] if at > timed[0] + 1 and top[at][0] == top[timed[0]][0])
    return top[: next(again, None)]


def _may_be_header(row: Row, width: int) -> bool:
    """Sensors may be named 1, 2, 3, but only beside a time are they named 0.5 or -3."""
    if "w" not in kinds(row) or "t" in kinds(row) or (len(row) < width and sum(map(bool, row)) == 1):
        return False
    return any(map(names.is_time, row)) or all(cell.isdigit() for cell in row if is_number(cell))


def _merit(row: Row, width: int) -> tuple[bool, bool, int]:
    named = {
        cell for cell in row if cell and not is_number(cell) and not names.UNIT.fullmatch(cell.strip("()[]"))
    }
    return len(row) >= width and 2 * sum(map(bool, row)) > width, any(map(names.is_time, named)), len(named)


def _is_caption(row: Row, under_header: bool) -> bool:
    """Whether a row gives a title, units or the like, rather than failed readings."""
    parts = [part.strip("()") for cell in row for part in [cell, *(cell.split() if under_header else [])]]
    return not set(kinds(parts)) & {"n", "t"} and (set(kinds(row)) != {"-"} or not "".join(row).strip("-"))


def _counts_columns(top: list[Row]) -> bool:
    """Whether the first row is 0, 1, 2… as a data frame names its columns, and unlike the rows below."""
    first = top[0][1:] if top[0][0] == "" else top[0]
    counts = first == [str(at) for at in range(len(first))] and len(top[0]) > 1 and len(top) > 2
    return counts and all("." in cell for row in top[1:] for cell in row[-len(first) :] if cell)
