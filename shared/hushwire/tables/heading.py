"""Telling a table's header from the titles above it, and its rows from the totals below."""

import re
from collections import Counter

from hushwire.tables import names, times
from hushwire.tables.numbers import NO_READING, is_number

Row = list[str]

_VOTING_ROWS = 20
_NOT_WORDS = NO_READING | {"inf", "infinity"}
_FRACTION = re.compile(r"\b\d+[.,]\d")
_SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|average|avg|mean|min|max)\b.*", re.IGNORECASE)


def find_heading(top: list[Row]) -> tuple[Row, Row, int]:
    """Among a file's first rows: the header, the row of units, and the index at which the data start.

    The later rows show which columns hold numbers or times. The header is the likeliest row above the first
    that has no word in those columns. It and the units may be absent, and are then empty.
    """
    late = top[len(top) // 2 :]
    width = _usual_length(late)
    votes = [0] * width
    for row in late[:_VOTING_ROWS]:
        for column, cell in enumerate(row[:width]):
            votes[column] += is_value(cell) - _is_word(cell)
    majority = min(1, max(votes))

    def is_data(row: Row) -> bool:
        if width == 1 and _FRACTION.search(row[0]) and not names.quantity(row[0]):
            return True  # a spoilt number, which nothing else would tell from a header
        cells = [cell for cell, vote in zip(row, votes, strict=False) if vote >= majority]
        return any(map(is_value, cells)) and not any(map(_is_word, cells))

    first = next((index for index, row in enumerate(top) if is_data(row)), len(top))
    if first == 0 and _counts_columns(top):
        return top[0], [], 1
    candidates = [index for index, row in enumerate(top[:first]) if _may_be_header(row, width)]
    if not candidates:
        titles = (any(map(_is_word, row)) and not any(map(is_value, row)) for row in top[:first])
        return (
            [],
            [],
            next((index for index, is_title in enumerate(titles) if not is_title), first % len(top)),
        )
    if first == len(top):
        return top[candidates[0]], [], candidates[0] + 1
    at = max(candidates, key=lambda index: (*_merit(top[index], width), index))
    start = at + 1
    while start < first and _is_caption(top[start]):
        start += 1
    return top[at], top[at + 1] if start > at + 1 else [], start


def usual_width(rows: list[Row]) -> int:
    """The number of columns in a table that has no header to say."""
    length = _usual_length(rows)
    return max(column for row in rows if len(row) == length for column, cell in enumerate(row, 1) if cell)


def is_footer(row: Row) -> bool:
    """Whether a row at the end of a table holds totals or a remark."""
    words = [cell for cell in row if _is_word(cell)]
    if _has_time(row) or not words:
        return False
    return any(map(_SUMMARY.fullmatch, words)) or (len(words) < len(row) and not any(map(is_number, row)))


def is_value(cell: str) -> bool:
    return is_number(cell) or any(times.parts(cell))


def _is_word(cell: str) -> bool:
    return cell.casefold().lstrip("+-") not in _NOT_WORDS and not is_value(cell)


def _has_time(row: Row) -> bool:
    return any(any(times.parts(cell)) for cell in row)


def _usual_length(rows: list[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _may_be_header(row: Row, width: int) -> bool:
    """Sensors may be named 1, 2, 3, but only beside a time are they named 0.5 or -3."""
    words = [cell for cell in row if _is_word(cell)]
    if not words or _has_time(row) or (len(row) < width and sum(map(bool, row)) == 1):
        return False
    return any(map(names.is_time, words)) or all(cell.isdigit() for cell in row if is_number(cell))


def _merit(row: Row, width: int) -> tuple[bool, bool, int]:
    filled = [cell for cell in row if cell]
    named = {cell for cell in filled if not is_number(cell) and not names.UNIT.fullmatch(cell.strip("()[]"))}
    return len(row) == width and 2 * len(filled) > width, any(map(names.is_time, named)), len(named)


def _is_caption(row: Row) -> bool:
    """Whether a row just under the header gives units or the like, rather than failed readings."""
    if any(is_value(part) for cell in row for part in (cell, *cell.split())):
        return False
    return any(map(_is_word, row)) or set(row) <= {"", "-"}


def _counts_columns(top: list[Row]) -> bool:
    """Whether the first row is 0, 1, 2… as a data frame names its columns, and unlike the rows below."""
    first = top[0][1:] if top[0][0] == "" else top[0]
    if first != [str(column) for column in range(len(first))] or len(top[0]) < 2 or len(top) < 3:
        return False
    return all("." in cell for row in top[1:] for cell in row[-len(first) :])
