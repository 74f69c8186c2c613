"""The core of a sums fleet: packets in, closed windows out. It has no clock, socket or solver."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hushwire.protocol.sums import REMEMBERED_WINDOWS, SUM_BYTES, decode_sums, is_sum
from hushwire.settings import FleetSettings
from hushwire_fusion.records import Job, WindowEstimate
from hushwire_fusion.sums.bulletins import Bulletins
from hushwire_fusion.sums.level import RECENT_LEVELS, Level, level_of, movement
from hushwire_fusion.sums.offsets import Offsets
from hushwire_fusion.sums.row_assignment import Assignment, RowAssignment
from hushwire_fusion.weights import LARGE_FLEET_PER_SLOT

GRACE_S = (1.5, 30.0)
"""A window stays open for one window's time after its last slot, but within these limits."""
SKEW_SLOTS = 0.5
"""Added to the grace, for agents' clocks."""
DELIVERY_S = 0.25
"""The time allowed for a bulletin to reach the sensors."""
SPARE_PACKETS = 64
"""A window holds twice the packets expected, and this many more."""
RETRY_WINDOWS = 16
"""After so many windows without a shape, only one in so many is solved, unless its sums spread out."""


class Windows:
    """Collects each window's sums. Every `slot` is a position on the fleet's slot clock."""

    def __init__(self, settings: FleetSettings, saved: Mapping[str, Any] | None = None) -> None:
        saved = saved or {}
        self._slots = settings.window
        shortest_s, longest_s = GRACE_S
        grace_s = min(max(settings.window * settings.period_s, shortest_s), longest_s)
        self._grace_slots = SKEW_SLOTS + grace_s / settings.period_s
        self._delivery_slots = DELIVERY_S / settings.period_s
        self._rows = RowAssignment(settings, saved.get("seating"))
        self._open: dict[int, tuple[bytearray, int]] = {}  # payloads, and the most bytes allowed
        self._closed = self._first = -math.inf
        self._method = settings.method
        self._bulletins = Bulletins(saved.get("offsets"))
        self._offsets = {False: Offsets(), True: Offsets()}  # by whether a bulletin is in force
        self._recent_levels: deque[float] = deque(maxlen=RECENT_LEVELS)
        self._unsolved: dict[int, Level] = {}  # by window, as long as sensors remember it
        self._failures = 0  # windows in a row without a shape

    @property
    def warning(self) -> str | None:
        """What the operator should know about this fleet, if anything."""
        sensors, needed = len(self._rows), self._rows.smallest_fleet
        if 0 < sensors < needed:
            return (
                f"the fleet is too small for its window: {self._slots} slots need at least {needed} sensors "
                f"and it has {sensors}, so expect only each window's mean; add sensors or shorten the window"
            )
        return None

    def assign(self, present: Sequence[str], slot: float) -> dict[str, Assignment]:
        """Give rows to the sensors now present, from the next whole window. Returns those that changed."""
        return self._rows.assign(present, math.ceil(slot / self._slots))

    def rewind(self, slot: float) -> None:
        """Rows that were planned by a clock that was ahead apply from now on."""
        self._rows.rewind(math.floor(slot / self._slots))

    def begin_at(self, slot: float) -> None:
        """The clock stepped to this slot. Until a whole window can have been read, sums go by the old one."""
        self._first = math.ceil(slot / self._slots)

    def row(self, sensor: str) -> Assignment | None:
        return self._rows.row(sensor)

    def receive(self, window: int, payload: bytes, slot: float) -> str | None:
        """Keep a packet, or return why not: "malformed", "late", "early" or "excess"."""
        if not is_sum(payload):
            return "malformed"
        held = self._open.get(window)
        if held is None:
            if window < self._first:
                return "late"
            if slot + 1 + SKEW_SLOTS < (self._first + 1) * self._slots:
                return "early"
            if window <= (self._closed if self._closed > -math.inf else self._last_due(slot)):
                return "late"
            if window > (slot + 1 + self._grace_slots) / self._slots - 1:
                return "early"
            expected = int(self._rows.in_window(window)[1].sum())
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

    def learn(self, result: WindowEstimate, slot: float) -> bytes | None:
        """Take each estimate in window order. Returns a bulletin to publish to the fleet, now and then."""
        level = self._unsolved.pop(result.window, None)
        if level is None:
            return None
        self._failures = 0 if result.trusted else self._failures + 1
        # In a smaller fleet each offset matters to the mean.
        if not self._rows.designed or result.expected < LARGE_FLEET_PER_SLOT * self._slots:
            return None
        lag = max(math.floor((slot + 1 + self._delivery_slots) / self._slots) - 1 - result.window, 0)
        bulletin = self._bulletins.learn(result.window, level, result.trusted, lag)
        if bulletin is None:
            return None
        self._failures = 0
        return bulletin.encode()

    def state(self) -> dict[str, Any]:
        """What should outlast a restart. It needs saving only after `assign` or a bulletin."""
        return {"seating": self._rows.state(), "offsets": self._bulletins.state()}

    def _last_due(self, slot: float) -> int:
        return math.floor((slot + 1 - self._grace_slots) / self._slots) - 1

    def _close_through(self, last: int) -> list[Job]:
        jobs = [self._job(window) for window in sorted(self._open) if window <= last]
        self._closed = max(self._closed, last)
        self._rows.forget_before(last + 1)
        return jobs

    def _job(self, window: int) -> Job:
        payloads, _ = self._open.pop(window)
        job = Job(window, bytes(payloads), *self._rows.in_window(window), np.array(self._recent_levels))
        if job.flooded:
            return job  # its packets would spoil what is known of the fleet
        sums = decode_sums(job.payloads) / (job.gain or 1)
        level = level_of(sums, job.expected)
        self._recent_levels.append(level.mean)
        self._unsolved[window] = level
        if len(self._unsolved) > REMEMBERED_WINDOWS // 2:
            del self._unsolved[next(iter(self._unsolved))]

        moved = movement(np.array(self._recent_levels), self._slots) if len(job.recent_levels) else math.inf
        spread = self._offsets[self._bulletins.in_force(window)].explain(sums)
        return replace(
            job,
            offset_stderr=self._bulletins.stderr(window, job.packets, moved),
            shape_spread=spread.shape,
            promising=self._failures < RETRY_WINDOWS or spread.unusual or not window % RETRY_WINDOWS,
            method=self._method,
        )
