"""The usual ways of sending less, each given a number of messages and tuned on the whole recording.

None of them pays for a heartbeat, a fault report or an acknowledgement.
"""

import math
from typing import NamedTuple

import numpy as np

from hushwire.arrays import Floats
from hushwire_testbed import deadband

_LANE_SLOTS = 20_000
_DOOR_OCTAVES = 32
_DOOR_PASSES = 12
_NEAR_ENOUGH = 0.003


class Baseline(NamedTuple):
    """`estimates` has the recording's shape, with NaN where there is no reading."""

    estimates: Floats
    messages: int
    interpolated_rmse: float | None = None


def periodic(values: Floats, messages: int) -> Baseline:
    """Each sensor sends evenly spaced readings, and the receiver holds the last."""
    known = ~np.isnan(values)
    estimates = np.full_like(values, np.nan)
    share = min(1.0, messages / known.sum())
    due = sent = 0.0
    for sensor in np.flatnonzero(known.any(axis=0)):
        readings = values[known[:, sensor], sensor]
        due += share * len(readings)
        count = min(max(1, round(due - sent)), len(readings))
        picks = np.arange(count) * len(readings) // count
        estimates[known[:, sensor], sensor] = np.repeat(readings[picks], np.diff(picks, append=len(readings)))
        sent += count
    return Baseline(estimates, int(sent))


def send_on_delta(values: Floats, messages: int) -> Baseline:
    """The one deadband for the fleet whose count of messages is nearest, and the error at that exact count.

    A long recording is cut into lanes that run side by side, which is much faster. Each lane opens with a
    message, and the deadband gets those for nothing.
    """
    slots, sensors = values.shape
    lanes = math.ceil(slots / _LANE_SLOTS)
    padded = np.pad(values, ((0, -slots % lanes), (0, 0)), constant_values=np.nan)
    folded = np.hstack(np.split(padded, lanes))
    free = _speaking(folded) - _speaking(values)
    best = deadband.hindsight(folded, messages + free)
    held = deadband.estimates(folded, best.width)
    sent = int(deadband.changes(held).sum()) - free
    return Baseline(np.vstack(np.hsplit(held, lanes))[:slots, :sensors], sent, math.sqrt(best.mse))


def swinging_door(values: Floats, messages: int) -> Baseline:
    """Swinging-door compression, on the one width for the fleet whose count of messages is nearest.

    The receiver joins the kept readings with straight lines, so it knows a value only after the next message.
    """
    series = [(np.flatnonzero(~np.isnan(column)), column) for column in values.T]
    lists = [(slots.tolist(), column[slots].tolist()) for slots, column in series]
    high = float(np.nanmax(values) - np.nanmin(values))
    low = math.ldexp(high, -_DOOR_OCTAVES)
    best: list[list[int]] = []
    miss = math.inf
    for _ in range(_DOOR_PASSES):
        width = math.sqrt(low) * math.sqrt(high)
        kept = [door_points(slots, readings, width) for slots, readings in lists]
        excess = sum(map(len, kept)) - messages
        if abs(excess) < miss:
            best, miss = kept, abs(excess)
        if miss <= _NEAR_ENOUGH * messages:
            break
        low, high = (width, high) if excess > 0 else (low, width)
    estimates = np.full_like(values, np.nan)
    for sensor, ((slots, column), points) in enumerate(zip(series, best, strict=True)):
        if points:
            estimates[slots, sensor] = np.interp(slots, points, column[points])
    return Baseline(estimates, sum(map(len, best)))


def door_points(slots: list[int], readings: list[float], width: float) -> list[int]:
    """The slots to keep: the ends, and each last reading that a corridor from the one kept before can hold.

    The corridor reaches `width` to either side of a line, so the error after joining is at most twice that.
    """
    if len(slots) < 3:
        return slots
    origin, level = before, last = slots[0], readings[0]
    kept = [origin]
    lowest, highest = -math.inf, math.inf
    for slot, reading in zip(slots[1:], readings[1:], strict=True):
        rise, run = reading - level, slot - origin
        if (slope := (rise - width) / run) > lowest:
            lowest = slope
        if (slope := (rise + width) / run) < highest:
            highest = slope
        if lowest > highest:
            origin, level = before, last
            kept.append(origin)
            rise, run = reading - level, slot - origin
            lowest, highest = (rise - width) / run, (rise + width) / run
        before, last = slot, reading
    return [*kept, before]


def window_means(values: Floats, window: int) -> Baseline:
    """One signal from many sensors: each sends the mean of its window. `estimates` has a value a slot."""
    means = mean_of_known(values.reshape(-1, window, values.shape[1]))
    return Baseline(np.repeat(mean_of_known(means), window), int(np.isfinite(means).sum()))


def taking_turns(values: Floats, window: int) -> Baseline:
    """One signal from many sensors: each sends one reading a window, and they spread over its slots."""
    slots, sensors = values.shape
    turn = np.arange(sensors) * max(window, sensors) // sensors % window
    sent = np.where(np.arange(slots)[:, None] % window == turn, values, np.nan)
    means = mean_of_known(sent)
    latest = np.maximum.accumulate(np.where(np.isnan(means), 0, np.arange(slots)))
    return Baseline(means[latest], int(np.isfinite(sent).sum()))


def mean_of_known(values: Floats) -> Floats:
    """The mean along the second axis, of the values that are not NaN."""
    with np.errstate(invalid="ignore"):
        mean: Floats = np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)
    return mean


def _speaking(values: Floats) -> int:
    return int(np.isfinite(values).any(axis=0).sum())
