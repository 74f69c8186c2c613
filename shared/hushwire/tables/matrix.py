"""A matrix from a table of numbers or from a NumPy file."""

import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import InputError
from hushwire.tables.doubt import Doubt, naming
from hushwire.tables.limits import MAX_BYTES, MAX_CELLS, check_limit


def read_matrix(path: str | os.PathLike[str], notes: list[str] | None = None) -> NDArray[np.float64]:
    """A finite [rows, columns] array from a table, with or without a header, or from `.npy`.

    A vector comes back as one column. Columns of labels, of row numbers or of nothing are left out.
    `notes` receives a sentence on each part of the file that was skipped.
    """
    path, notes = Path(path), [] if notes is None else notes
    with naming(path):
        matrix = _from_npy(path) if path.suffix.lower() == ".npy" else _from_bare_numbers(path)
        if matrix is not None:
            return matrix
        from hushwire.tables.matrix_columns import from_table  # imports pandas

        try:
            return from_table(path, notes)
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


def _from_bare_numbers(path: Path) -> NDArray[np.float64] | None:
    """A file as `numpy.savetxt` writes it, which takes less time to read than pandas takes to import.

    None for any other, and unless the first line has a point that cannot mark thousands. Without one, that
    line could be a header of numbers, or its commas could mark decimals.
    """
    if path.stat().st_size > 2 * MAX_CELLS:  # a smaller file cannot have too many cells
        return None
    with path.open(encoding="ascii") as file, suppress(ValueError):
        if re.search(r"\.(?!\d{3}\b)", first := file.readline()):
            file.seek(0)
            matrix = np.loadtxt(file, delimiter="," if "," in first else None, comments=None, ndmin=2)
            return matrix if np.isfinite(matrix).all() else None
    return None
