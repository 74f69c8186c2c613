"""A sensor's readings as arrays in order of time: what runs and blocks both unpack to.

Times are whole microseconds of Unix time. A slot counts whole periods of it.
"""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.protocol.forecast import Limit
from hushwire.protocol.runs import decode_run

Times = NDArray[np.int64]

NEVER_US = -1
LAST_US = 253_402_300_799_000_000
"""The end of the year 9999."""


class Kind(IntEnum):
    """If two claim one time, the first kind here wins."""

    READ = 0
    HELD = 1
    """A plain number, which stands until the next within its `deadband`."""
    FAILED = 2
    STOPPED = 3
    """The agent stopped cleanly. Its time is just before a slot, which a new boot may have read."""


class RunRow(NamedTuple):
    """A run as it arrived.

    Of two that end in the same slot, the one `sent_us` later has the valid forecast.
    """

    sensor: int
    last_us: int
    sent_us: int
    first_us: int
    period_s: float
    payload: bytes
    clock: int = 0


class Series(NamedTuple):
    """`bound` is NaN for a reading whose time is a guess, and `deadband` wherever none is known.

    `clock` is the id of the clock that gave the time.
    """

    time_us: Times
    period_s: Floats
    kind: NDArray[np.uint16]
    value: Floats
    bound: Floats
    deadband: Floats
    clock: NDArray[np.int64]

    @property
    def size(self) -> int:
        return len(self.time_us)

    def take(self, which: slice | NDArray[Any]) -> "Series":
        return Series._make(column[which] for column in self)

    def between(self, start_us: int, end_us: int) -> "Series":
        """Both ends are included."""
        return self.take(slice(*np.searchsorted(self.time_us, [start_us, end_us + 1])))

    def at(self, times_us: Times) -> "Series":
        """For each time, the last entry up to it. Before the first, a stop at `NEVER_US`."""
        return joined([_NOTHING, self]).take(np.searchsorted(self.time_us, times_us, side="right"))


def _series(*columns: Sequence[float]) -> Series:
    types = np.int64, float, np.uint16, float, float, float, np.int64
    return Series._make(np.array(column, kind) for column, kind in zip(columns, types, strict=True))


EMPTY = _series([], [], [], [], [], [], [])
_NOTHING = _series([NEVER_US], [1], [Kind.STOPPED], [np.nan], [np.nan], [np.nan], [0])


def slot_us(slot: int, period_s: float) -> int:
    return round(slot * period_s * 1e6)


def slots_us(slots: NDArray[np.int64], period_s: float | Floats) -> Times:
    """`slot_us` for many, with the very same rounding."""
    times: Times = np.rint(slots * period_s * 1e6).astype(np.int64)
    return times


def slot_of(time_us: int, period_s: float) -> int:
    return round(time_us / 1e6 / period_s)


def joined(parts: Iterable[Series]) -> Series:
    """End to end, as they are."""
    return Series._make(map(np.concatenate, zip(EMPTY, *parts, strict=True)))


def merged(parts: Iterable[Series]) -> Series:
    """In order, with one entry for each time and clock: the best known, or else that of the later part."""
    series = joined(parts)
    if (np.diff(series.time_us) > 0).all():
        return series
    # Two plain numbers in one slot are different readings, so the more exact is no better.
    bounds = np.where(series.kind == Kind.HELD, 0, series.bound)
    order = np.lexsort((-np.arange(series.size), bounds, series.kind, series.clock, series.time_us))
    series = series.take(order)
    return series.take(_changes(series.time_us) | _changes(series.clock))


def judged(parts: Iterable[Series], doubted: Collection[int]) -> Series:
    """In order, with one entry for each time. Those of `doubted` clocks have no bound, and give way."""
    series = merged(parts)
    is_doubted = np.isin(series.clock, list(doubted))
    if doubted:
        bound, deadband = (np.where(is_doubted, np.nan, each) for each in (series.bound, series.deadband))
        series = series._replace(bound=bound, deadband=deadband)
    if _changes(series.time_us).all():
        return series
    series = series.take(np.lexsort((series.bound, series.kind, is_doubted, series.time_us)))
    return series.take(_changes(series.time_us))


def _changes(numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.diff(numbers, prepend=NEVER_US - 1).astype(bool)


def from_runs(rows: Iterable[Sequence[Any]]) -> Series:
    """From each run's `last_us`, `period_s`, payload and clock, in the order of the table's key."""
    values: list[float] = []
    facts = []
    for last_us, period_s, payload, clock in rows:
        run = decode_run(payload)
        values += run.values() or [np.nan]
        kind, deadband = Kind.READ if run.slots else Kind.STOPPED, np.nan
        if (forecast := run.forecast) and forecast.limit == Limit.DEADBAND:
            kind, deadband = Kind.HELD, np.nan if forecast.threshold is None else forecast.threshold
        bound = np.nan if run.unplaced else run.coarseness or run.rounding
        offset = slot_of(last_us, period_s) - len(values) + 1
        facts.append((run.slots or 1, offset, period_s, kind, bound, deadband, clock))
    if not facts:
        return EMPTY
    table = np.array(facts)
    columns = np.repeat(table[:, 1:], table[:, 0].astype(int), axis=0).T
    offsets, periods, kinds, bounds, deadbands, clocks = columns
    readings, stopped = np.array(values), kinds == Kind.STOPPED
    times = slots_us(offsets.astype(np.int64) + np.arange(len(values)), periods) - stopped
    kinds = np.where(np.isnan(readings) & ~stopped, Kind.FAILED, kinds)
    return merged(
        [
            Series(
                times, periods, kinds.astype(np.uint16), readings, bounds, deadbands, clocks.astype(np.int64)
            )
        ]
    )
