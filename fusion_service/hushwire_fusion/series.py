"""A sensor's readings as arrays in order of time: what runs and blocks both unpack to.

Times are whole microseconds of Unix time. A slot counts whole periods of it.
"""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.protocol.forecast import Limit
from hushwire.protocol.runs import Run, decode_run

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
        return Series._make([column[which] for column in self])

    def between(self, start_us: int, end_us: int) -> "Series":
        """Both ends are included."""
        return self.take(slice(self.time_us.searchsorted(start_us), self.time_us.searchsorted(end_us + 1)))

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
    filled = [part for part in parts if part.size] or [EMPTY]
    return filled[0] if len(filled) == 1 else Series._make(map(np.concatenate, zip(*filled, strict=True)))


def merged(parts: Iterable[Series]) -> Series:
    """In order, with one entry for each time and clock: the best known, or else that of the later part."""
    series = joined(parts)
    if _is_rising(series.time_us):
        return series
    # Two plain numbers in one slot are different readings, so the more exact is no better.
    bounds = np.where(series.kind == Kind.HELD, 0, series.bound)
    order = np.lexsort((-np.arange(series.size), bounds, series.kind, series.clock, series.time_us))
    series = series.take(order)
    return series.take(_changes(series.time_us) | _changes(series.clock))


def judged(parts: Iterable[Series], doubted: Collection[int]) -> Series:
    """In order, with one entry for each time. Those of `doubted` clocks have no bound, and give way."""
    series = merged(parts)
    if not doubted and _is_rising(series.time_us):
        return series
    is_doubted = np.isin(series.clock, list(doubted))
    bound, deadband = (np.where(is_doubted, np.nan, each) for each in (series.bound, series.deadband))
    series = series._replace(bound=bound, deadband=deadband)
    series = series.take(np.lexsort((series.bound, series.kind, is_doubted, series.time_us)))
    return series.take(_changes(series.time_us))


def _is_rising(times_us: Times) -> bool:
    return bool((times_us[1:] > times_us[:-1]).all())


def _changes(numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.diff(numbers, prepend=NEVER_US - 1).astype(bool)


def from_runs(rows: Iterable[Sequence[Any]]) -> Series:
    """From each run's `last_us`, `period_s`, payload and clock, in the order of the table's key."""
    return from_runs_of_each([rows])[0]


def from_runs_of_each(sensors: Sequence[Iterable[Sequence[Any]]]) -> list[Series]:
    """`from_runs` for each sensor's rows. Together they share the cost of making arrays."""
    values: list[float] = []
    facts, edges = [], [0]
    for rows in sensors:
        for last_us, period_s, payload, clock in rows:
            run = decode_run(payload)
            values += run.values() or [np.nan]
            offset = slot_of(last_us, period_s) - len(values) + 1
            facts.append((run.slots or 1, offset, period_s, *_quality(run), clock))
        edges.append(len(values))
    if not facts:
        return [EMPTY] * len(sensors)
    table = np.array(facts)
    columns = np.repeat(table[:, 1:], table[:, 0].astype(int), axis=0).T
    offsets, periods, kinds, bounds, deadbands, clocks = columns
    readings, stopped = np.array(values), kinds == Kind.STOPPED
    times = slots_us(offsets.astype(np.int64) + np.arange(len(values)), periods) - stopped
    kinds = np.where(np.isnan(readings) & ~stopped, Kind.FAILED, kinds).astype(np.uint16)
    whole = Series(times, periods, kinds, readings, bounds, deadbands, clocks.astype(np.int64))
    return [merged([whole.take(slice(start, end))]) for start, end in pairwise(edges)]


def _quality(run: Run) -> tuple[int, float, float]:
    """The kind, bound and deadband of a run's readings."""
    bound = np.nan if run.unplaced else run.coarseness or run.rounding
    if (forecast := run.forecast) and forecast.limit == Limit.DEADBAND:
        return Kind.HELD, bound, np.nan if forecast.threshold is None else forecast.threshold
    return Kind.READ if run.slots else Kind.STOPPED, bound, np.nan
