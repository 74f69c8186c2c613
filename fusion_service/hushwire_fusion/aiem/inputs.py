"""What the solver accepts, and its limits."""

import numpy as np
from numpy.typing import ArrayLike

from hushwire.arrays import Floats
from hushwire.errors import InputError

MAX_UNKNOWNS = 16
MAX_ROWS = 2_000_000


def checked_weights(A: ArrayLike) -> Floats:
    """A as a finite float matrix with at least as many rows as columns."""
    weights = _numbers(A, "A")
    if weights.ndim != 2 or weights.size == 0:
        raise InputError(f"A must be a matrix with a row per sensor, but its shape is {weights.shape}")
    m, n = weights.shape
    if n > MAX_UNKNOWNS:
        raise InputError(f"A has {n:,} columns, and the limit is {MAX_UNKNOWNS}")
    if m > MAX_ROWS:
        raise InputError(f"A has {m:,} rows, and the limit is {MAX_ROWS:,}")
    if m < n:
        raise InputError(f"A is rank deficient: {m} rows cannot determine {n} unknowns")
    if not np.isfinite(weights).all():
        row, column = np.argwhere(~np.isfinite(weights))[0]
        raise InputError(f"A must be finite, but A[{row}, {column}] is {weights[row, column]}")
    return weights


def sorted_packets(y: ArrayLike) -> Floats:
    """y as a finite float vector in ascending order. A single column counts as a vector."""
    packets = _numbers(y, "y")
    if packets.ndim == 2 and packets.shape[1] == 1:
        packets = packets[:, 0]
    if packets.ndim != 1 or packets.size == 0:
        raise InputError(f"y must be a vector with a value per packet, but its shape is {packets.shape}")
    if packets.size > MAX_ROWS:
        raise InputError(f"y has {packets.size:,} values, and the limit is {MAX_ROWS:,}")
    ascending = np.sort(packets)
    # Sorting moves every infinity and NaN to an end.
    if not (-np.inf < ascending[0] and ascending[-1] < np.inf):
        index = np.flatnonzero(~np.isfinite(packets))[0]
        raise InputError(f"y must be finite, but y[{index}] is {packets[index]}")
    return ascending


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from error
