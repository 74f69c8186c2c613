"""Cells as numbers: decimal marks, digit groups, units after the digits, and words for no reading."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushwire.tables.doubt import Doubt
from hushwire.tables.names import UNIT

Cells = NDArray[np.object_]
Rows = NDArray[np.intp] | slice
Decimal = Literal[".", ","]

NO_READING = frozenset(
    {"", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing"}
    | {"unavailable", "unknown", "undefined", "no data", "inf", "infinity", "∞", "-∞"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!"}
)
DECIMAL_ADVICE = "Say which mark is the decimal one: --decimal=. or --decimal=,"

_NUMBER = re.compile(rf"@?([+-]?)([.,]?\d[\d.,' ]{{0,400}}?)([eE][+-]?\d+|) ?({UNIT.pattern}|)")
_WITH_MARK: dict[Decimal, re.Pattern[str]] = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d*)?"),
}


@dataclass(eq=False)
class Column:
    """Stripped `cells`, from these `lines` of a file, which may state a `unit` or mark the column as a `tag`.

    With no known `decimal` mark, 1.234 is a fraction and 1,234 is unreadable.
    """

    name: str
    unit: str
    tag: bool
    cells: Cells
    lines: NDArray[np.intp]
    decimal: Decimal | None
    missing: Sequence[str]

    @property
    def title(self) -> str:
        """The name, unless it only numbers the column."""
        return "" if re.fullmatch(r"column\d+", self.name) else self.name

    @property
    def values(self) -> NDArray[np.float64]:
        """The nearest doubles, with NaN for no reading, infinity or an unreadable cell."""
        return self._parsed[0]

    @property
    def suffixes(self) -> NDArray[np.str_]:
        """The unit after each number, and `?` for an unreadable cell."""
        return self._parsed[1]

    @cached_property
    def unreadable(self) -> NDArray[np.bool_]:
        return np.equal(self.suffixes, "?")

    def is_empty(self, rows: Rows = slice(None)) -> bool:
        return bool(np.isnan(self.values[rows]).all() and not self.unreadable[rows].any())

    def is_text(self, rows: Rows = slice(None)) -> bool:
        unreadable = self.unreadable[rows]
        mostly = unreadable.sum() > np.isfinite(self.values[rows]).sum()
        return bool(mostly) and not is_number(self.cells[rows][unreadable.argmax()])

    def fault(self, row: int, cause: str = "") -> str:
        """Where the cell is, and the `cause`; by default, why it gives no number."""
        cell = self.cells[row][:80]
        cause = cause or (
            "is not a finite number"
            if not self.unreadable[row]
            else "has a comma that may mark decimals or thousands"
            if is_number(cell)
            else "is not a number"
        )
        return f"line {self.lines[row]}, column {self.name!r}: {cell!r} {cause}"

    @cached_property
    def _parsed(self) -> tuple[NDArray[np.float64], NDArray[np.str_]]:
        """Readings repeat, so each different cell is parsed once."""
        rows, unique = pd.factorize(self.cells)
        values, suffixes = self._numbers(unique)
        markers = [_number(word.strip(), None)[0] for word in self.missing]
        values[np.isinf(values) | np.isin(values, markers)] = np.nan
        return values[rows], suffixes[rows]

    def _numbers(self, cells: Cells) -> tuple[NDArray[np.float64], NDArray[np.str_]]:
        """Python's float does the rounding on either path."""
        if self.decimal != ",":
            with suppress(ValueError):
                values = np.where(cells.astype(bool), cells, np.nan).astype(np.float64)
                return values, np.zeros(len(cells), "U1")
        absent = NO_READING | {word.strip().casefold() for word in self.missing}
        decimal = self.decimal or _decimal_mark([cell for cell in cells if "," in cell][:4096])
        found = [(np.nan, "") if cell.casefold() in absent else _number(cell, decimal) for cell in cells]
        return np.array([each[0] for each in found]), np.array([each[1] for each in found])


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return bool(_readings(cell)[0])


def file_decimal(cells: Cells, separator: str, notes: list[str]) -> Decimal | None:
    """The decimal mark that a table's first rows show. Between semicolons, 1.234 may be a thousand."""
    decimal = _decimal_mark(set(cells.ravel().tolist()))
    if decimal or separator != ";":
        return decimal
    doubtful = ""
    for column in cells.T:
        cell = next((cell for cell in column if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell)), "")
        if cell and any(re.fullmatch(r"-?\d{3}", other) for other in column):
            raise Doubt(f"the point in {cell!r} may mark decimals or thousands", "decimal", DECIMAL_ADVICE)
        doubtful = doubtful or cell
    if doubtful:
        notes.append(
            f"Took the point in {doubtful!r} to mark decimals; if it marks thousands, add --decimal=,"
        )
    return None


def _decimal_mark(cells: Iterable[str]) -> Decimal | None:
    """The decimal mark, if some cells can be read with only that one and none with only the other."""
    needed = {mark for values, _ in map(_readings, cells) if len(values) == 1 for mark in values}
    return needed.pop() if len(needed) == 1 else None


def _number(cell: str, decimal: Decimal | None) -> tuple[float, str]:
    if decimal != "," or "." not in cell:
        try:
            return float(cell.replace(",", ".") if decimal == "," else cell), ""
        except ValueError:
            pass
    values, unit = _readings(cell)
    if not values or (decimal is None and len(values) == 2 and "," in cell):
        return np.nan, "?"
    return values.get(decimal or ".", next(iter(values.values()))), unit


def _readings(cell: str) -> tuple[dict[Decimal, float], str]:
    """The cell's number under each decimal mark that fits it, and its unit."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    if not (match := _NUMBER.fullmatch(cell)):
        return {}, ""
    sign, digits, power, unit = match.groups()
    return {
        mark: float(sign + re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + power)
        for mark, pattern in _WITH_MARK.items()
        if pattern.fullmatch(digits)
    }, unit
