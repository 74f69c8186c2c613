"""Figures for each interval of a report. Readings pass through a block at a time, and none is kept."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.settings import FleetSettings
from hushwire_fusion.query.samples import Samples, Source
from hushwire_fusion.series import Times, slots_us

RESET_SHARE = 0.9
"""A meter that falls below this share of its last reading has been reset. A smaller fall is a correction."""
_NO_DIRECTION = 1e-9
_LOOK_BACK_US = 3600 * 10**6


class Figures(NamedTuple):
    min: float | None
    max: float | None
    mean: float | None
    sum: float | None
    increase: float | None
    readings: int
    gaps: int


def aggregate(source: Source, edges_s: Sequence[int], settings: FleetSettings) -> Iterator[Figures]:
    """For each interval between the rising `edges_s`. An edge belongs to the interval that it begins."""
    edges_us = np.array(edges_s, np.int64) * 10**6
    tally = _Tally(edges_us, settings)
    for part in source.between(_last_read_before(source, int(edges_us[0])), int(edges_us[-1]) - 1):
        tally.add(part)
    return tally.figures(source.due_us)


def _last_read_before(source: Source, time_us: int) -> int:
    """An increase counts from that reading, however long the gap. Without one, where history starts."""
    length_us = _LOOK_BACK_US
    while time_us > source.first_us:
        read = (
            part.time_us[~np.isnan(part.value)] for part in source.between(time_us - length_us, time_us - 1)
        )
        if found := max((int(times[-1]) for times in read if len(times)), default=None):
            return found
        time_us, length_us = time_us - length_us, 4 * length_us
    return source.first_us


class _Tally:
    """Sums have extended precision, so that a result does not depend on how readings were packed."""

    def __init__(self, edges_us: Times, settings: FleetSettings) -> None:
        self._edges_us, self._is_angle = edges_us, settings.is_angle
        self._may_reset = settings.kind in (None, "total")
        size = len(edges_us) - 1
        self._readings = np.zeros(size, np.int64)
        self._min, self._max = np.full((2, size), np.nan)
        self._sum, self._increase = np.zeros((2, size), np.longdouble)
        self._direction = np.zeros(size, complex)
        self._last_value: float | None = None
        self._periods: list[tuple[int, float]] = []
        """From when each period was in use."""

    def add(self, part: Samples) -> None:
        last_period_s = self._periods[-1][1] if self._periods else 0
        changes = np.flatnonzero(np.diff(part.period_s, prepend=last_period_s))
        self._periods += zip(part.time_us[changes].tolist(), part.period_s[changes].tolist(), strict=True)
        read = ~np.isnan(part.value)
        times_us, values = part.time_us[read], part.value[read]
        if not len(values):
            return
        rises = self._rises(values)
        cuts = np.searchsorted(times_us, self._edges_us)
        rows = np.flatnonzero(counts := np.diff(cuts))
        starts = cuts[rows]
        self._readings += counts
        if self._is_angle:
            self._direction[rows] += np.add.reduceat(np.exp(1j * np.radians(values)), starts)
        else:
            self._min[rows] = np.fmin(self._min[rows], np.minimum.reduceat(values, starts))
            self._max[rows] = np.fmax(self._max[rows], np.maximum.reduceat(values, starts))
            self._sum[rows] += np.add.reduceat(values.astype(np.longdouble), starts)
            self._increase[rows] += np.add.reduceat(rises, starts)

    def figures(self, due_us: int) -> Iterator[Figures]:
        read = self._readings > 0
        if self._is_angle:
            # Rounded first, or a mean a hair west of north would come out as 360.
            degrees = np.degrees(np.angle(self._direction)).round(9) % 360
            means = np.where(np.abs(self._direction) > _NO_DIRECTION * self._readings, degrees, np.nan)
            read[:] = False
        else:
            means = np.where(read, self._sum / np.maximum(self._readings, 1), np.nan)
        sums, increases = (np.where(read, column, np.nan) for column in (self._sum, self._increase))
        with np.errstate(over="ignore"):
            numbers = np.array([self._min, self._max, means, sums, increases], float)
        known = np.where(np.isfinite(numbers), numbers, np.array(None)).tolist()
        gaps = np.maximum(self._slots(due_us) - self._readings, 0)
        return map(Figures, *known, self._readings.tolist(), gaps.tolist())

    def _rises(self, values: Floats) -> NDArray[np.longdouble]:
        """From the reading before to each of these. After a reset, from zero."""
        first = values[0] if self._last_value is None else self._last_value
        before, self._last_value = np.append(first, values[:-1]), float(values[-1])
        if self._may_reset:
            before[(values >= 0) & (values < RESET_SHARE * before)] = 0
        rises: NDArray[np.longdouble] = values.astype(np.longdouble) - before
        return rises

    def _slots(self, due_us: int) -> NDArray[np.int64]:
        """How many readings each interval should have, up to and including `due_us`."""
        slots = np.zeros(len(self._readings), np.int64)
        ends_us = [*(start_us for start_us, _ in self._periods[1:]), due_us + 1]
        for (start_us, period_s), end_us in zip(self._periods, ends_us, strict=False):
            edges_us = np.clip(self._edges_us, start_us, min(end_us, due_us + 1))
            nearest = np.rint(edges_us / 1e6 / period_s).astype(np.int64)
            slots += np.diff(nearest + (slots_us(nearest, period_s) < edges_us))
        return slots
