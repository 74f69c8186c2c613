"""Cells as numbers: decimal marks, digit groups, units after the digits, and words for no reading."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hushwire.tables.names import UNIT

Cells = NDArray[Any]
"""Of NumPy's StringDType, which keeps a short cell in 16 bytes."""
Decimal = Literal[".", ","]

NO_READING = frozenset(
    {"", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing"}
    | {
        "unavailable",
        "unknown",
        "undefined",
        "no data",
        "#n/a",
        "#nv",
        "#div/0!",
        "#value!",
        "#ref!",
        "#num!",
    }
)

_NUMBER = re.compile(
    rf"(?P<sign>[+-]?)(?P<digits>[.,]?\d[\d.,' ]{{0,400}}?)(?P<power>[eE][+-]?\d+)?"
    rf" ?(?P<unit>{UNIT.pattern})?"
)
_WITH_MARK = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d*)?"),
}
_BLOCK = 4096


@dataclass(frozen=True)
class Numbers:
    """A column's `values`, NaN where there is no reading and where the cell is `unreadable`."""

    values: NDArray[np.float64]
    unreadable: NDArray[np.bool_]
    unit: str


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    match = _match(cell)
    return bool(match and _marks(match))


def decimal_mark(cells: Iterable[str]) -> Decimal | None:
    """The decimal mark, if some cells can be read with only that one and none with only the other."""
    needed = {marks[0] for match in map(_match, cells) if match and len(marks := _marks(match)) == 1}
    return needed.pop() if len(needed) == 1 else None


def read_numbers(cells: Cells, decimal: Decimal | None, missing: Collection[str] = ()) -> Numbers:
    """Read a column. Infinity, the words in `NO_READING` and the words or numbers in `missing` give NaN.

    With no known `decimal` mark, 1.234 is a fraction and 1,234 is unreadable. So is a cell whose unit
    differs from the column's first.
    """
    absent = NO_READING | {word.strip().casefold() for word in missing}
    if decimal is None:
        decimal = decimal_mark(cells[np.strings.find(cells, ",") >= 0][:_BLOCK].tolist())
    values = np.full(len(cells), np.nan)
    unreadable = np.zeros(len(cells), dtype=bool)
    unit = ""
    for start in range(0, len(cells), _BLOCK):
        block = cells[start : start + _BLOCK]
        try:
            values[start : start + _BLOCK] = _plain_numbers(block, decimal)
        except ValueError:
            for row, cell in enumerate(block.tolist(), start):
                if cell.casefold() not in absent:
                    value, its_unit = _number(cell, decimal)
                    unit = unit or its_unit
                    if value is None or its_unit not in ("", unit):
                        unreadable[row] = True
                    else:
                        values[row] = value
    markers = [_number(word.strip(), None)[0] for word in missing]
    values[np.isinf(values) | np.isin(values, [marker for marker in markers if marker is not None])] = (
        math.nan
    )
    return Numbers(values, unreadable, unit)


def _plain_numbers(cells: Cells, decimal: Decimal | None) -> NDArray[np.float64]:
    """The quick way, for cells that are empty or bare numbers; any other raises ValueError."""
    if decimal == ",":
        if (np.strings.find(cells, ".") >= 0).any():
            raise ValueError("a point may group digits here")
        cells = np.strings.replace(cells, ",", ".")
    values = np.full(len(cells), np.nan)
    filled = cells != ""
    values[filled] = cells[filled].astype(np.float64)
    return values


def _number(cell: str, decimal: Decimal | None) -> tuple[float | None, str]:
    if decimal != "," or "." not in cell:
        try:
            return float(cell.replace(",", ".") if decimal == "," else cell), ""
        except ValueError:
            pass
    match = _match(cell)
    marks = _marks(match) if match else []
    if not match or not marks or (decimal is None and len(marks) == 2 and "," in cell):
        return None, ""
    mark = decimal if decimal in marks else marks[0]
    digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
    return float(match["sign"] + digits + (match["power"] or "")), match["unit"] or ""


def _match(cell: str) -> re.Match[str] | None:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    return _NUMBER.fullmatch(cell)


def _marks(match: re.Match[str]) -> list[Decimal]:
    """The decimal marks under which the digits are a number."""
    marks: tuple[Decimal, Decimal] = (".", ",")
    return [mark for mark in marks if _WITH_MARK[mark].fullmatch(match["digits"])]
