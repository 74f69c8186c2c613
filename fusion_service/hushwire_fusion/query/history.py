"""A sensor's past: the value, bound and state at any slot, and the readings themselves."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from hushwire_fusion.query import live, wire1_history
from hushwire_fusion.query.grid import Clock, Piece
from hushwire_fusion.query.live import Point
from hushwire_fusion.query.stored import stored_points, with_none
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.series import LAST_US, Kind, Series, slot_of, slot_us, slots_us
from hushwire_fusion.store.reader import Reader

_READINGS_AT_ONCE = 1024
"""A page takes only the start of a block."""


class Reading(NamedTuple):
    time_us: int
    period_s: float
    value: float
    threshold: float | None
    """Bounds the silence that follows. A reading that a frame brought has none, and so it is 0."""


class History:
    """Slots here count whole periods of Unix time."""

    def __init__(self, reader: Reader, fleet: FleetRecord, sensor: int, now: float) -> None:
        self._fleet, self._settings, self._now = fleet, fleet.schedule.settings, now
        self._readings, self._events = reader.readings(fleet, sensor), reader.wire1_events(fleet, sensor)
        self._latest = reader.latest(fleet, sensor, now)
        self._old_slots = self._events.slots()
        self._first_era = fleet.era(0)

    def clocks(self, start_s: float, end_s: float) -> list[Clock]:
        """The periods at which the sensor was read in this range. The first starts where its history does."""
        era = self._first_era
        # An agent that booted with no link may have readings from before the fleet was set up.
        first_s = min(era.time_s(min(self._old_slots.start, 0)), self._readings.first_us() / 1e6)
        clocks = [Clock(max(first_s, 0), 0, era.period_s)]
        for first_us, period_s in self._readings.periods(round(start_s * 1e6), round(end_s * 1e6)):
            if period_s != clocks[-1].period_s:
                clocks.append(Clock(first_us / 1e6, 0, period_s))
        return clocks

    def points(self, piece: Piece) -> list[Point]:
        slots, period_s = piece.slots, piece.clock.period_s
        times = slots_us(np.arange(slots.start, slots.stop, slots.step), period_s)
        found = self._readings.at(times)
        points = stored_points(times, found, self._settings)
        # What the forecast says of the slots since the last frame is shown only while the sensor is alive.
        if (latest := self._latest).online and latest.heard and latest.run and latest.period_s == period_s:
            last_slot, oldest = (
                slot_of(latest.last_us, period_s),
                live.stale_slots(latest.run, self._settings),
            )
            if self._now < (last_slot + oldest + 1) * period_s:
                start = int(np.searchsorted(times, slot_us(last_slot, period_s), side="right"))
                points[start:] = live.after(
                    latest.run, [s - last_slot for s in slots[start:]], self._settings
                )
        if self._old_slots and period_s == self._first_era.period_s:
            self._add_old_points(points, slots, found)
        return points

    def readings(self, start_us: int, end_us: int) -> Iterator[Reading]:
        """In order. Both ends are included."""
        yield from self._old_readings(start_us, end_us)
        for part in self._readings.between(start_us, min(end_us, LAST_US)):
            kept = np.flatnonzero(part.kind <= Kind.HELD)
            for start in range(0, len(kept), _READINGS_AT_ONCE):
                read = part.take(kept[start : start + _READINGS_AT_ONCE])
                thresholds = with_none(np.where(read.kind == Kind.HELD, read.deadband, 0))
                yield from map(
                    Reading, read.time_us.tolist(), read.period_s.tolist(), read.value.tolist(), thresholds
                )

    def _add_old_points(self, points: list[Point], slots: range, found: Series) -> None:
        """Release 0.1's events speak for every slot that no later reading precedes."""
        origin = self._first_era.origin_slot
        last_event_us = slot_us(origin + self._old_slots[-1], self._first_era.period_s)
        count = int(np.count_nonzero(found.time_us < last_event_us))
        old = range(slots.start - origin, slots.stop - origin, slots.step)[:count]
        if old:
            inferred = wire1_history.points(self._events.around(old), old, self._settings.stale_slots)
            for index, point in enumerate(inferred):
                points[index] = points[index] if points[index].confirmed else point

    def _old_readings(self, start_us: int, end_us: int) -> Iterator[Reading]:
        period_s, origin = self._first_era.period_s, self._first_era.origin_slot
        pages = self._events.readings(slot_of(start_us, period_s) - origin) if self._old_slots else ()
        for slot, body in chain.from_iterable(pages):
            if (time_us := slot_us(origin + slot, period_s)) > end_us:
                return
            if time_us >= start_us:
                yield Reading(time_us, period_s, body.value, body.threshold)
