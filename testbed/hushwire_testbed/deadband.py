"""The baseline: send-on-delta with hold, on the one fleet-wide deadband that hindsight would choose.

A sensor sends its first reading, and then each reading that is more than the deadband away from
the last one sent. It pays for no heartbeat, fault or enrolment. `values` has a row for each slot
and a column for each sensor, with NaN for a missing reading.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_agent.events.domain import FULL_CIRCLE

Angles = bool | NDArray[np.bool_]
"""Whether the readings are degrees of arc: all of them, or each column's."""

_WIDTHS_PER_PASS = 15
_PASSES = 4
_OCTAVES = 48
_BLOCK_CELLS = 30_000  # stays in the processor's cache


@dataclass(frozen=True, slots=True)
class Deadband:
    """The nearest width to a number of messages, and the error interpolated to exactly that number."""

    width: float
    mse: float


def distance(one: Floats, other: Floats, angles: Angles = False) -> Floats:
    """How far apart they are; for angles, the short way round."""
    apart: Floats = np.abs(one - other)
    if not np.any(angles):
        return apart
    turned = apart % FULL_CIRCLE
    return np.where(angles, np.minimum(turned, FULL_CIRCLE - turned), apart)


def estimates(values: Floats, width: float | Floats, angles: Angles = False) -> Floats:
    """The value held for each reading; NaN where the reading is missing. `width` may have one per sensor."""
    result = np.empty_like(values)
    sensors = values.shape[1]
    for sensor, (limit, is_angle) in enumerate(
        zip(np.broadcast_to(width, sensors).tolist(), np.broadcast_to(angles, sensors).tolist(), strict=True)
    ):
        column, held = values[:, sensor].tolist(), math.inf
        for slot, value in enumerate(column):
            error = value - held
            if abs(math.remainder(error, FULL_CIRCLE) if is_angle and held < math.inf else error) > limit:
                held = value
            column[slot] = held
        result[:, sensor] = column
    return np.where(np.isnan(values), np.nan, result)


def changes(held: Floats) -> NDArray[np.bool_]:
    """Which readings were sent, given the `estimates`."""
    sent = np.isfinite(held)
    for column, known in zip(held.T, sent.T, strict=True):
        known[known.copy()] = np.diff(column[known], prepend=math.inf) != 0
    return sent


def sweep_each(values: Floats, widths: Floats, angles: Angles = False) -> tuple[Floats, Floats]:
    """Messages and summed squared errors [widths, sensors]. `widths` has one column, or one per sensor."""
    known = np.isfinite(values)
    limit = np.broadcast_to(widths, (len(widths), values.shape[1])).copy()
    held = np.broadcast_to(values[known.argmax(axis=0), np.arange(values.shape[1])], limit.shape).copy()
    sent, squares = np.zeros_like(limit) + known.any(axis=0), np.zeros_like(limit)
    is_round, stride = np.any(angles), max(1, _BLOCK_CELLS // limit.size)
    with np.errstate(over="ignore"):
        for start in range(0, len(values), stride):
            rows = np.repeat(values[start : start + stride, None], len(limit), axis=1)
            errors = np.empty_like(rows)
            # Only what the next slot depends on is done slot by slot.
            for row, error in zip(rows, errors, strict=True):
                if is_round:
                    error[:] = distance(row, held, angles)
                else:
                    np.abs(np.subtract(row, held, error), error)
                np.putmask(held, error > limit, row)
            sent += (errors > limit).sum(axis=0)
            squares += (np.where(errors <= limit, errors, 0) ** 2).sum(axis=0)
    return sent, squares


def sweep(values: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """The fleet's messages and mean squared error at each width."""
    sent, squares = sweep_each(values, widths[:, None])
    return sent.sum(axis=1), squares.sum(axis=1) / max(np.count_nonzero(~np.isnan(values)), 1)


def hindsight(values: Floats, messages: int) -> Deadband:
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


def mse_at(values: Floats, messages: int) -> float:
    """The baseline's mean squared error for exactly this many messages."""
    return hindsight(values, messages).mse
