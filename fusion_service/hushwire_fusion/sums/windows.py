"""The core of a sums fleet: packets in, closed windows out. It has no clock, socket or solver."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hushwire.settings import FleetSettings
from hushwire.sums import SUM_BYTES, is_sum
from hushwire_fusion.sums.job import Job, WindowEstimate
from hushwire_fusion.sums.seating import Assignment, Seating

GRACE_S = (1.5, 30.0)
"""A window stays open for one window's time after its last slot, but within these limits."""
SPARE_PACKETS = 64
"""A window holds twice the packets expected, and this many more."""


class Windows:
    """Collects each window's sums. Every `slot` is a position on the fleet's slot clock."""

    def __init__(self, settings: FleetSettings, saved: Mapping[str, Any] | None = None) -> None:
        self._slots = settings.window
        shortest_s, longest_s = GRACE_S
        grace_s = min(max(settings.window * settings.period_s, shortest_s), longest_s)
        self._grace_slots = grace_s / settings.period_s
        self._seating = Seating(settings, saved["seating"] if saved else None)
        self._open: dict[int, tuple[bytearray, int]] = {}  # payloads, and the most bytes allowed
        self._closed = -math.inf

    @property
    def warning(self) -> str | None:
        """What the operator should know about this fleet, if anything."""
        sensors, needed = len(self._seating), self._seating.smallest_fleet
        if 0 < sensors < needed:
            return (
                f"the fleet is too small for its window: {self._slots} slots need at least {needed} sensors "
                f"and it has {sensors}, so expect only each window's mean; add sensors or shorten the window"
            )
        return None

    def seat(self, present: Sequence[str], slot: float) -> dict[str, Assignment]:
        """Give rows to the sensors now present, from the next whole window. Returns those that changed."""
        return self._seating.seat(present, math.ceil(slot / self._slots))

    def row(self, sensor: str) -> Assignment | None:
        return self._seating.row(sensor)

    def receive(self, window: int, payload: bytes, slot: float) -> str | None:
        """Keep a packet, or return why not: "malformed", "late", "early" or "excess"."""
        if not is_sum(payload):
            return "malformed"
        held = self._open.get(window)
        if held is None:
            if window <= max(self._closed, self._last_due(slot)):
                return "late"
            if window > (slot + 1 + self._grace_slots) / self._slots - 1:
                return "early"
            expected = int(self._seating.in_window(window)[1].sum())
            held = self._open[window] = bytearray(), SUM_BYTES * (2 * expected + SPARE_PACKETS)
        payloads, most_bytes = held
        if len(payloads) >= most_bytes:
            return "excess"
        payloads += payload
        return None

    def close(self, slot: float) -> list[Job]:
        """The windows whose grace has passed, oldest first. One with no packets gives no job."""
        return self._close_through(self._last_due(slot))

    def flush(self) -> list[Job]:
        """Close every window that has packets, without waiting."""
        return self._close_through(max(self._open)) if self._open else []

    def learn(self, result: WindowEstimate) -> bytes | None:
        """Take each estimate in window order. Returns a bulletin to publish to the fleet, now and then."""
        return None

    def state(self) -> dict[str, Any]:
        return {"seating": self._seating.state()}

    def _last_due(self, slot: float) -> int:
        return math.floor((slot + 1 - self._grace_slots) / self._slots) - 1

    def _close_through(self, last: int) -> list[Job]:
        jobs = [self._job(window) for window in sorted(self._open) if window <= last]
        self._closed = max(self._closed, last)
        self._seating.forget_before(last + 1)
        return jobs

    def _job(self, window: int) -> Job:
        payloads, _ = self._open.pop(window)
        return Job(window, bytes(payloads), *self._seating.in_window(window), np.empty(0))
