"""Arithmetic on readings as people write them, so that 21.3 × 0.1 is 2.13."""

import math
import reprlib
from decimal import Context, Decimal
from typing import Any

import numpy as np

from hushwire_agent.sources.errors import ReadError

DECIMAL = Context(prec=60, traps=[])
"""Wide enough for the product of two doubles. A user's callable may change the thread's own context."""


def number(value: Any) -> float:
    """A finite float. A float32 becomes its shortest decimal: 21.3, and not 21.299999237060547."""
    try:
        if isinstance(value, np.floating | np.ndarray) and value.dtype in (np.float16, np.float32):
            value = np.format_float_scientific(value.dtype.type(value.item()))
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ReadError(f"{reprlib.repr(value)} is not a number") from None
    if not math.isfinite(result):
        raise ReadError(f"{result} is not a finite number")
    return result


def decimal(value: float) -> Decimal:
    """The shortest decimal that stands for this float."""
    return Decimal(str(value))


def scaled(value: float, scale: float, offset: float = 0.0) -> float:
    """value × scale + offset, rounded once."""
    if scale == 1 and offset == 0:
        return value + 0.0  # no negative zero
    return float(DECIMAL.fma(decimal(value), decimal(scale), decimal(offset)))
