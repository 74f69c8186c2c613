"""Which of a table's columns make up a matrix."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import InputError
from hushwire.tables import names
from hushwire.tables.grid import read_columns
from hushwire.tables.numbers import Column, is_number


def from_table(path: Path, notes: list[str]) -> NDArray[np.float64]:
    table = read_columns(path, notes)
    columns = [column for column in table if not _is_aside(column)]
    first = table[0]
    numbered = first.values[0] in (0, 1) and (np.diff(first.values) == 1).all()
    if numbered and names.is_row_number(first.title) and any(column.title for column in columns[1:]):
        del columns[0]
    if not columns:
        raise InputError("the file has no column of numbers")
    used = set(columns)
    if others := [column.name for column in table if column not in used and not column.is_empty()]:
        notes.append(f"Left out columns of labels or row numbers: {names.listing(others)}.")
    matrix = np.column_stack([column.values for column in columns])
    if np.isnan(matrix).any():
        row, at = np.argwhere(np.isnan(matrix))[0]
        raise InputError(columns[at].fault(row))
    return matrix


def _is_aside(column: Column) -> bool:
    """Whether the column holds labels or times, or nothing and is not named as a weight."""
    if not np.isnan(column.values).all():
        return False
    if column.unreadable.any():
        return not is_number(column.cells[column.unreadable.argmax()].strip("()[]"))
    return not column.title or names.is_remark(column.title)
