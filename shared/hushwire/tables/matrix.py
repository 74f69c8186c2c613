"""A matrix from a table of numbers or from a NumPy file."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import InputError
from hushwire.tables import names
from hushwire.tables.doubt import Doubt
from hushwire.tables.grid import check_size, read_grid
from hushwire.tables.numbers import read_numbers


def read_matrix(path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """A finite [rows, columns] array from delimited text, with or without a header, or from `.npy`.

    A vector comes back as one column. Columns of labels, of row numbers or of nothing are left out.
    """
    path = Path(path)
    try:
        return _from_npy(path) if path.suffix.lower() == ".npy" else _from_text(path)
    except Doubt as doubt:
        raise InputError(f"{path}: {doubt.cause}. Save it with commas between the cells") from doubt
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _from_npy(path: Path) -> NDArray[np.float64]:
    check_size(path)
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


def _from_text(path: Path) -> NDArray[np.float64]:
    grid = read_grid(path)
    columns = []
    for column, name in enumerate(grid.header):
        cells = grid.cells[:, column]
        numbers = read_numbers(cells, grid.decimal)
        gaps = np.isnan(numbers.values)
        if (
            gaps.all()
            and "," not in cells[0]
            and (numbers.unreadable.any() or not name or names.is_remark(name))
        ):
            continue
        if numbers.unreadable.any():
            raise InputError(grid.why_unreadable(int(numbers.unreadable.argmax()), column, numbers))
        if gaps.any():
            row = int(gaps.argmax())
            raise InputError(
                f"{grid.where(row, column)}: expected a finite number, found {str(cells[row])!r}"
            )
        counts_rows = any(np.array_equal(numbers.values, np.arange(len(cells)) + base) for base in (0, 1))
        if column or not (counts_rows and any(grid.header[1:]) and names.is_row_number(name)):
            columns.append(numbers.values)
    if not columns:
        raise InputError("the file has no column of numbers")
    return np.column_stack(columns)
