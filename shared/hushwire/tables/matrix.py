"""A matrix from a table of numbers or from a NumPy file."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import InputError
from hushwire.tables import names
from hushwire.tables.doubt import Doubt, naming
from hushwire.tables.files import MAX_BYTES, check_limit
from hushwire.tables.grid import read_columns
from hushwire.tables.numbers import Column, is_number


def read_matrix(path: str | os.PathLike[str], notes: list[str] | None = None) -> NDArray[np.float64]:
    """A finite [rows, columns] array from a table, with or without a header, or from `.npy`.

    A vector comes back as one column. Columns of labels, of row numbers or of nothing are left out.
    `notes` receives a sentence on each part of the file that was skipped.
    """
    path, notes = Path(path), [] if notes is None else notes
    with naming(path):
        try:
            return _from_npy(path) if path.suffix.lower() == ".npy" else _from_table(path, notes)
        except Doubt as doubt:
            raise InputError(doubt.advising("Save it with commas between the cells")) from doubt


def _from_npy(path: Path) -> NDArray[np.float64]:
    check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    try:
        # Mapping runs no pickle, and allocates nothing on the word of a header.
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"not an array of numbers as numpy.save writes it ({error})") from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"expected a vector or matrix of real numbers, found {array.dtype} of shape {array.shape}"
        )
    matrix = np.array(array, dtype=np.float64).reshape(len(array), -1)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"row {row + 1}, column {column + 1}: {matrix[row, column]} is not a finite number")
    return matrix


def _from_table(path: Path, notes: list[str]) -> NDArray[np.float64]:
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
