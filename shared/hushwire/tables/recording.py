"""A fleet's readings from a file, a row for each slot and a column for each sensor."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import InputError
from hushwire.tables import names, slots, times
from hushwire.tables.clock import Clock, find_clock
from hushwire.tables.doubt import naming
from hushwire.tables.grid import read_columns
from hushwire.tables.numbers import Decimal
from hushwire.tables.sensors import Sensors
from hushwire.tables.slots import Series
from hushwire.tables.times import DateOrder

LONGEST_PERIOD_S = 366 * times.DAY_S
UNLIKE_SCALES = 100

_Slots = tuple[list[str], NDArray[np.float64], float | None]


@dataclass(frozen=True)
class Recording:
    """`values` [slots, sensors], oldest first, with NaN for no reading.

    `times` labels the slots, under the heading `time_name`; a file without times has None there, and its
    slots are numbered from 0. `notes` are sentences on what was assumed or left out. `units` has one unit for
    each column, "" if unknown. `device` says that the columns are one device's unlike quantities.
    """

    names: list[str]
    values: NDArray[np.float64]
    times: list[str]
    time_name: str | None
    period_s: float
    unit: str
    notes: list[str]
    units: list[str]
    device: bool


@np.errstate(over="ignore", invalid="ignore")  # huge cells give an infinite step, which is harmless
def read_recording(
    path: str | os.PathLike[str],
    *,
    columns: str | Sequence[str] | None = None,
    missing: Collection[str | float] = (),
    period_s: float | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
    device: bool = False,
) -> Recording:
    """Read a wide table (a column for each sensor) or a long one (a row for each reading).

    `columns` names the columns, or a long table's sensors, as a list or as `"A,B"`. `missing` adds words and
    numbers that mean no reading. Each row of a wide table is a slot, unless `period_s` asks for resampling.
    `decimal` and `dates` settle what 1,234 and 01/02/2024 mean. `device` treats the columns as unlike
    quantities whatever their names.
    """
    if period_s is not None and not 0 < period_s <= LONGEST_PERIOD_S:
        raise InputError(f"the period must be a positive number of seconds up to a year, not {period_s}")
    notes: list[str] = []
    with naming(path):
        table = read_columns(Path(path), notes, decimal, [str(marker) for marker in missing])
        clock = find_clock(table, dates, notes)
        sensors = Sensors(table, clock)
        series, unlike = sensors.choose(columns, notes)
        if sensors.groups or (period_s and clock.seconds is not None):
            labels, values, step_s = _by_time(clock, series, period_s, notes)
        else:
            labels, values, step_s = _by_row(clock, series, notes)
        if np.isnan(values).all():
            raise InputError("no slot has a reading in the chosen columns")
    if not (period_s or step_s):
        unread = f" (the first is {labels[0][:40]!r})" if clock.columns else ""
        notes.append(f"No time from row to row can be read{unread}, so 1 s is assumed; --period sets it.")
    # In a table of one column, an empty cell and a line that is no row look alike.
    if len(table) == 1 and (gaps := np.flatnonzero(np.diff(table[0].lines) > 1)).size:
        notes.append(
            f"Skipped the lines with no value, from line {table[0].lines[gaps[0]] + 1}, so later readings "
            "move up. If one is a slot with no reading, write NaN there."
        )
    device = device or unlike
    _note_doubts(series, device, notes)
    units = [each.unit for each in series]
    unit = units[0] if len(set(units)) == 1 else ""
    period_s = period_s or step_s or 1.0
    return Recording(
        [each.name for each in series], values, labels, clock.name, period_s, unit, notes, units, device
    )


def _by_row(clock: Clock, series: Sequence[Series], notes: list[str]) -> _Slots:
    values = np.column_stack([each.values for each in series])
    if clock.seconds is None:
        return clock.labels.tolist(), values, None
    rows = slots.row_order(clock.seconds, notes)
    untimed = np.isnan(clock.seconds[rows])
    if untimed.any():
        notes.append(
            f"{untimed.sum():,} row(s) have no readable time. Those with readings are slots as they stand."
        )
        rows = rows[~(untimed & np.isnan(values[rows]).all(axis=1))]
    return clock.labels[rows].tolist(), values[rows], times.step_s(clock.seconds[rows])


def _by_time(clock: Clock, series: Sequence[Series], period_s: float | None, notes: list[str]) -> _Slots:
    if (seconds := clock.seconds) is None:
        raise InputError(
            "the file has a row for each reading, but no readable times to line the sensors up by"
        )
    if np.isnan(seconds).any():
        raise InputError(
            clock.columns[0].fault(int(np.isnan(seconds).argmax()), "is not a time such as 2024-01-31 13:45")
        )
    changes_only = names.is_change_time(clock.name or "")
    if not period_s and not changes_only and (shared := slots.pivot(series, seconds, notes)):
        rows, values = shared
        return clock.labels[rows].tolist(), values, times.step_s(seconds[rows])
    period_s = period_s or slots.usual_period_s(series, seconds)
    moments, values = slots.resample(series, seconds, period_s, changes_only=changes_only)
    notes.append(f"Took each sensor's latest reading every {period_s:g} s; --period changes that.")
    if clock.dated:
        return times.iso_labels(moments, times.is_zoned(clock.labels[0])), values, period_s
    return [f"{moment:.15g}" for moment in moments.tolist()], values, period_s


def _note_doubts(series: Sequence[Series], device: bool, notes: list[str]) -> None:
    """Say so where the numbers, unlike the names, suggest a marker for no reading or a mix of quantities."""
    known = {each.name: each.values[~np.isnan(each.values)] for each in series}
    for marker in {each.min() for each in known.values() if each.size} & {-127, -999, -999.9, -7999, -9999}:
        notes.append(f"Took {marker:g} for a reading. If it means none, add --missing={marker:g}.")
    levels = {name: level for name, each in known.items() if each.size and (level := np.median(abs(each)))}
    if not device and levels and max(levels.values()) > UNLIKE_SCALES * min(levels.values()):
        low, high = min(levels, key=levels.__getitem__), max(levels, key=levels.__getitem__)
        notes.append(
            f"{low!r} is about {levels[low]:.3g} and {high!r} about {levels[high]:.3g}. "
            "If they are different quantities, add --device, or choose one fleet with --columns."
        )
