"""An agent's sensors in one fleet, and what it knows of that fleet.

Slots here count from the fleet's origin.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from hushwire.alarms import NO_LIMITS, Limits
from hushwire.protocol.control import Announcement, FleetNotice, Group
from hushwire_agent.core.outbox import Channel
from hushwire_agent.events.sensor import EventsSensor
from hushwire_agent.sums import SumsSensor

MARGIN_SLOTS = 0.3
LONGEST_MARGIN_S = 1.0
"""A boot skips a slot that begins within the smaller of these two."""


class Membership:
    """Until it has an announcement it does not know the period, and takes no readings."""

    def __init__(self, fleet: str, sensors: Sequence[str]) -> None:
        self.fleet, self.sensors = fleet, tuple(sensors)
        self.announcement: Announcement | None = None
        self.first_slot = 0
        """The first slot that this boot may read."""
        self.origin_slot = 0
        """The fleet's slot 0, in whole periods of Unix time."""
        self.events: dict[str, EventsSensor] = {}
        self.sums: dict[str, SumsSensor] = {}
        self.channels: dict[str, Channel] = {}
        self.without_row: set[str] = set()
        self._restarted_s = 0.0
        self._read_before: int | None = None
        """The last slot that an earlier boot is known to have read."""

    def slot_at(self, time_s: float) -> int | None:
        """The slot to read at this time, if any."""
        if self.announcement is None:
            return None
        slot = math.floor(self.announcement.position(time_s))
        return slot if slot >= self.first_slot else None

    def group(self) -> Group:
        """The fleet's part of a hello."""
        if self.announcement is None:
            return Group(fleet=self.fleet, sensors=self.sensors)
        period_s, owner = self.announcement.settings.period_s, self.announcement.owner
        return Group(fleet=self.fleet, period_s=period_s, sensors=self.sensors, owner=owner)

    def adopt(self, announcement: Announcement, time_s: float) -> bool:
        """True if the fleet has a new clock or mode, so that its sensors start afresh."""
        before, self.announcement = self.announcement, announcement
        settings = announcement.settings
        if before and _slot_scheme(before) == _slot_scheme(announcement):
            if before.settings != settings:
                for sensor in self.events.values():
                    sensor.configure(settings)
            return False
        events, sums = (self.sensors, ()) if settings.mode == "events" else ((), self.sensors)
        self.events = {sensor: EventsSensor(settings) for sensor in events}
        self.channels = {sensor: Channel(self.fleet, sensor, settings.period_s) for sensor in events}
        self.sums = {sensor: SumsSensor(settings.window) for sensor in sums}
        self.without_row = set(sums)
        self.origin_slot, self._read_before = round(announcement.origin_s / settings.period_s), None
        self.restart(time_s)
        return True

    def restart(self, time_s: float) -> None:
        """Read from the first slot that an earlier boot, with its clock a little fast, cannot have read."""
        self.first_slot, self._restarted_s = self._first_slot_after(time_s), time_s
        for sensor in self.events.values():
            sensor.forget_slots()
        for summing in self.sums.values():
            summing.forget_slots()

    def correct_guess(self, slots: int, jump_s: float) -> None:
        """A jump of less than a slot can still show that this boot began after its first slot did."""
        self.shift(slots)
        self.first_slot = max(self.first_slot, self._first_slot_after(self._restarted_s + jump_s))

    def shift(self, slots: int) -> None:
        """Renumber the slots read so far."""
        self.first_slot += slots
        for sensor in self.events.values():
            sensor.shift(slots)
        for summing in self.sums.values():
            summing.forget_slots()

    def take_limits(self, limits: Mapping[str, Limits]) -> bool:
        """The sensors' own alarm limits; any that is left out has none. True if they have changed."""
        before = self._own_limits()
        for name, sensor in self.events.items():
            sensor.set_limits(limits.get(name, NO_LIMITS))
        return self._own_limits() != before

    def take_rows(self, notice: FleetNotice) -> None:
        for sensor, (first_window, weights) in notice.rows.items():
            if sensor in self.sums:
                self.sums[sensor].assign(first_window, weights)
                self.without_row.discard(sensor)

    def state(self) -> dict[str, Any] | None:
        """What is worth keeping across a restart, as JSON values."""
        if self.announcement is None:
            return None
        learned = {name: sensor.trigger.state() for name, sensor in self.events.items()}
        learned |= {name: sensor.state() for name, sensor in self.sums.items()}
        slots = [sensor.read_slot for sensor in self.events.values() if sensor.read_slot is not None]
        return {
            "announcement": self.announcement.model_dump(mode="json"),
            "learned": learned,
            "limits": self._own_limits(),
            "read_slot": max(slots, default=self._read_before),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Take what `state` returned, once its announcement has been adopted."""
        self._read_before = saved.get("read_slot")
        self.first_slot = self._first_slot_after(self._restarted_s)
        self.take_limits({sensor: Limits(*own) for sensor, own in saved.get("limits", {}).items()})
        for sensor, state in saved["learned"].items():
            if sensor in self.events:
                self.events[sensor].trigger.restore(state)
            elif sensor in self.sums:
                self.sums[sensor].restore(state)

    def _first_slot_after(self, time_s: float) -> int:
        if self.announcement is None:
            return self.first_slot
        margin_s = min(MARGIN_SLOTS * self.announcement.settings.period_s, LONGEST_MARGIN_S)
        slot = math.ceil(self.announcement.position(time_s + margin_s))
        return slot + (slot == self._read_before)

    def _own_limits(self) -> dict[str, Limits]:
        own = {name: sensor.trigger.watch.own for name, sensor in self.events.items()}
        return {name: limits for name, limits in own.items() if limits != NO_LIMITS}


def _slot_scheme(announcement: Announcement) -> tuple[object, ...]:
    """What gives a slot's number its time, and a reading its kind."""
    return announcement.origin_s, announcement.settings.period_s, announcement.settings.fixed
