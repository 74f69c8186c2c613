"""What reports are made from: a sensor's readings of any release, or a sums fleet's signal, as arrays."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.query.history import History
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.series import LAST_US, Kind, Times, slot_us, slots_us
from hushwire_fusion.store.reader import Reader

_EVENTS_AT_ONCE = 10_000
_WINDOWS_AT_ONCE = 1000


class Samples(NamedTuple):
    """At rising times, each a slot of its period. The value of a failed read is NaN."""

    time_us: Times
    period_s: Floats
    value: Floats


class Source(Protocol):
    first_us: int
    """Nothing is earlier."""
    due_us: int
    """A slot up to here that has no reading is a gap. Later ones are still to be reported."""

    def between(self, start_us: int, end_us: int) -> Iterator[Samples]:
        """In order, and none from the future. Both ends are included."""


def _due_us(fleet: FleetRecord, last_us: int, now_us: int) -> int:
    settings = fleet.schedule.settings
    return last_us if 0 <= now_us - last_us <= slot_us(settings.stale_slots, settings.period_s) else now_us


class SensorSource:
    def __init__(self, reader: Reader, fleet: FleetRecord, sensor: int, now: float) -> None:
        self._readings, self._now_us = reader.readings(fleet, sensor), round(now * 1e6)
        latest = reader.latest(fleet, sensor, now)
        self.first_us = self._readings.first_us()
        self.due_us = _due_us(fleet, latest.last_us, self._now_us) if latest.online else self._now_us
        self._old: History | None = None
        self._old_end_us = -1
        if slots := reader.wire1_events(fleet, sensor).slots():
            era = fleet.era(0)
            self.first_us = min(self.first_us, slot_us(era.origin_slot + slots[0], era.period_s))
            self._old_end_us = slot_us(era.origin_slot + slots[-1], era.period_s)
            self._old = History(reader, fleet, sensor, now)

    def between(self, start_us: int, end_us: int) -> Iterator[Samples]:
        end_us = min(end_us, self._now_us)
        if self._old and start_us <= self._old_end_us:
            events, last_us = self._old.readings(start_us, min(end_us, self._old_end_us)), start_us - 1
            while batch := list(islice(events, _EVENTS_AT_ONCE)):
                times_us, periods_s, values = map(np.array, list(zip(*batch, strict=True))[:3])
                # In release 0.1 two boots could speak in one slot.
                latest_us = np.maximum.accumulate(np.append(last_us, times_us))
                new, last_us = np.diff(latest_us) > 0, latest_us[-1]
                yield Samples(times_us[new], periods_s[new], values[new])
        for part in self._readings.between(max(start_us, self._old_end_us + 1), end_us):
            slots = part.kind != Kind.STOPPED
            yield Samples(part.time_us[slots], part.period_s[slots], part.value[slots])


class SignalSource:
    """Each slot of a solved window counts as a reading, whether or not the window is trusted."""

    def __init__(self, reader: Reader, fleet: FleetRecord, now: float) -> None:
        self._reader, self._fleet, self._now_us = reader, fleet, round(now * 1e6)
        self._window = fleet.schedule.settings.window
        latest = reader.latest_window(fleet, math.floor(fleet.schedule.position(now)) // self._window)
        self._windows = latest.window + 1 if latest else 0
        last_slot = self._windows * self._window - 1
        last_us = min(round(fleet.era(last_slot).time_s(last_slot) * 1e6), self._now_us)
        self.first_us = round(fleet.era(0).start_s * 1e6) if latest else LAST_US
        self.due_us = _due_us(fleet, last_us, self._now_us)

    def between(self, start_us: int, end_us: int) -> Iterator[Samples]:
        eras, size = self._fleet.eras, self._window
        ends_us = [*(round(era.start_s * 1e6) - 1 for era in eras[1:]), LAST_US]
        for era, era_end_us in zip(eras, ends_us, strict=True):
            span_us = max(start_us, round(era.start_s * 1e6)), min(end_us, era_end_us, self._now_us)
            origin = era.origin_slot
            first, last = ((round(us / 1e6 / era.period_s) - origin) // size for us in span_us)
            numbers = range(first, min(last + 1, self._windows))
            for at in range(0, len(numbers), _WINDOWS_AT_ONCE):
                found = self._reader.windows(self._fleet, list(numbers[at : at + _WINDOWS_AT_ONCE]))
                solved = sorted(number for number, result in found.items() if result.values)
                slots = (size * np.array(solved, np.int64)[:, None] + np.arange(size)).ravel()
                times_us = slots_us(origin + slots, era.period_s)
                values = np.array([found[number].values for number in solved], float).ravel()
                kept = (span_us[0] <= times_us) & (times_us <= span_us[1])
                yield Samples(times_us[kept], np.full(kept.sum(), era.period_s), values[kept])
