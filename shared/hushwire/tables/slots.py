"""Readings at any times, placed on one slot clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushwire.tables.doubt import Doubt
from hushwire.tables.times import Seconds, step_s

MAX_READINGS = 30_000_000
LATE_STEPS = 1.5

_ROUND_PERIODS_S = (1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600)


@dataclass(frozen=True)
class Series:
    """One sensor's `values`, and the table's `rows` that they come from."""

    name: str
    quantity: str
    unit: str
    rows: NDArray[np.intp]
    values: NDArray[np.float64]


def row_order(seconds: Seconds, notes: list[str]) -> NDArray[np.intp]:
    """A wide table's rows, oldest first. A clock that is set back now and then moves no row."""
    rows = np.arange(len(seconds))
    gaps = np.diff(seconds[~np.isnan(seconds)])
    back, forward = int((gaps < 0).sum()), int((gaps > 0).sum())
    if min(back, forward) > max(2, len(gaps) / 4):
        notes.append("The rows are in no order of time, so they were sorted.")
        return np.argsort(seconds, kind="stable")
    if back > forward:
        notes.append("The file has the newest row first, so it was read from the bottom.")
        rows, gaps = rows[::-1], -gaps
    step = step_s(seconds) or math.inf
    if uneven := int(((gaps < step / 2) | (gaps > 1.5 * step)).sum()):
        advice = "" if np.isnan(seconds).any() else "; --period places the rows by their times"
        notes.append(
            f"The time repeats, goes back or jumps at {uneven:,} row(s). Each row is still one slot{advice}."
        )
    return rows


def pivot(
    series: Sequence[Series], seconds: Seconds, notes: list[str]
) -> tuple[NDArray[np.intp], NDArray[np.float64]] | None:
    """If the sensors share their time stamps: a row for each stamp, and the values at each."""
    rows = np.concatenate([each.rows for each in series])
    stamps, first = np.unique(seconds[rows], return_index=True)
    own = [np.searchsorted(stamps, seconds[each.rows]) for each in series]
    filled = sum(len(pd.unique(slots)) for slots in own)
    if filled <= 0.6 * len(stamps) * len(series):
        return None
    values = np.full((len(stamps), len(series)), np.nan)
    for sensor, (each, slots) in enumerate(zip(series, own, strict=True)):
        known = ~np.isnan(each.values)
        values[slots[known], sensor] = each.values[known]
    if filled < len(rows):
        notes.append(f"{len(rows) - filled:,} row(s) repeat a sensor and a time; the last number was kept.")
    return rows[first], values


def usual_period_s(series: Sequence[Series], seconds: Seconds) -> float:
    """The median sensor's usual step, as a round figure if one is near."""
    steps = [step for each in series if (step := step_s(np.unique(seconds[each.rows])))]
    step = float(np.median(steps)) if steps else 1.0
    nearest = min(_ROUND_PERIODS_S, key=lambda period: abs(period - step))
    return float(nearest) if abs(nearest - step) < 0.1 * step else step


def resample(
    series: Sequence[Series], seconds: Seconds, period_s: float, *, changes_only: bool
) -> tuple[Seconds, NDArray[np.float64]]:
    """Slot times from the first reading on, and each sensor's latest reading at or before each.

    A reading stands for one period or one of its sensor's usual steps, whichever is longer, and for
    `LATE_STEPS` if the steps vary. In a log of `changes_only` it stands until the next row.
    """
    start = min(seconds[each.rows].min() for each in series)
    span_s = float(max(seconds[each.rows].max() for each in series) - start)
    if (span_s / period_s + 1) * len(series) > MAX_READINGS:
        raise Doubt(
            f"{span_s:g} s of {len(series):,} sensor(s) at a period of {period_s:g} s is more than the limit "
            f"of {MAX_READINGS:,} readings",
            "period_s",
            f"Give a longer one, such as --period {2 * span_s * len(series) / MAX_READINGS:.2g}",
        )
    slack_s = min(1e-6, period_s / 100)  # seconds since 1970 are rounded at about this size
    offsets_s = np.arange(math.floor((span_s + slack_s) / period_s) + 1) * period_s
    values = np.full((len(offsets_s), len(series)), np.nan)
    for sensor, each in enumerate(series):
        order = np.argsort(seconds[each.rows], kind="stable")
        if not changes_only:
            order = order[~np.isnan(each.values[order])]
        if not order.size:
            continue
        taken_s = seconds[each.rows][order] - start
        latest = np.searchsorted(taken_s, offsets_s + slack_s, side="right") - 1
        hold_s = math.inf if changes_only else _hold_s(taken_s, period_s, slack_s)
        stands = (latest >= 0) & (offsets_s - taken_s[latest] < hold_s - slack_s)
        values[stands, sensor] = each.values[order][latest[stands]]
    return start + offsets_s, values


def _hold_s(taken_s: Seconds, period_s: float, slack_s: float) -> float:
    step = step_s(np.unique(taken_s)) or period_s
    steps = np.diff(taken_s) / step
    punctual = (abs(steps - steps.round()) * step <= slack_s).all()
    return max(period_s, step if punctual else LATE_STEPS * step)
