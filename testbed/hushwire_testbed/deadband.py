"""The baseline: send-on-delta with hold, on the one fleet-wide deadband that hindsight would choose.

A sensor sends its first reading, and then each reading that is more than the deadband away from
the last one sent. It pays for no heartbeat, fault or enrolment. `values` has a row for each slot
and a column for each sensor, with NaN for a missing reading.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]

_WIDTHS_PER_PASS = 15
_PASSES = 4
_OCTAVES = 48


@dataclass(frozen=True, slots=True)
class Deadband:
    """The nearest width to a number of messages, and the error interpolated to exactly that number."""

    width: float
    mse: float


def estimates(values: Table, width: float) -> Table:
    """The value held for each reading; NaN where the reading is missing."""
    held = np.full(values.shape[1], np.nan)
    result = np.empty_like(values)
    with np.errstate(over="ignore"):
        for slot, row in enumerate(values):
            np.copyto(held, row, where=(np.abs(row - held) > width) | np.isnan(held))
            result[slot] = held
    return np.where(np.isnan(values), np.nan, result)


def sweep(values: Table, widths: Table) -> tuple[Table, Table]:
    """The number of messages and the mean squared error at each width."""
    held = np.full((len(widths), values.shape[1]), np.inf)
    sent, squares, limit = np.zeros_like(held), np.zeros_like(held), widths[:, None]
    with np.errstate(over="ignore"):
        for row in values:
            error = np.fmax(np.abs(row - held), 0)  # fmax turns a missing reading into no error
            send = error > limit
            np.copyto(held, row, where=send)
            error[send] = 0
            sent += send
            squares += error * error
        return sent.sum(axis=1), squares.sum(axis=1) / max(np.count_nonzero(~np.isnan(values)), 1)


def hindsight(values: Table, messages: int) -> Deadband:
    """Bracket `messages` between two close widths, and interpolate the error linearly between them."""
    readings = values[~np.isnan(values)]
    spread = min(float(readings.max()) - float(readings.min()), 1e307) if readings.size else 0.0
    narrowest = math.ldexp(spread, -_OCTAVES)
    if narrowest == 0:
        return Deadband(0.0, 0.0)
    widths = np.concatenate([[0], np.geomspace(narrowest, spread, _WIDTHS_PER_PASS)])
    for _ in range(_PASSES):
        sent, mse = sweep(values, widths)
        wide = int(np.argmax(sent <= messages)) if sent[-1] <= messages else len(widths) - 1
        if wide == 0 or sent[wide] >= messages or widths[wide - 1] == 0:
            return Deadband(float(widths[wide]), float(mse[wide]))
        share = (messages - sent[wide]) / (sent[wide - 1] - sent[wide])
        best = Deadband(
            float(widths[wide - 1 if share > 0.5 else wide]),
            float(share * mse[wide - 1] + (1 - share) * mse[wide]),
        )
        widths = np.geomspace(widths[wide - 1], widths[wide], _WIDTHS_PER_PASS)
    return best


def mse_at(values: Table, messages: int) -> float:
    """The baseline's mean squared error for exactly this many messages."""
    return hindsight(values, messages).mse
