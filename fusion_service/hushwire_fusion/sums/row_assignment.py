"""Which sensor has which row, and how many had each row in any window still open."""

import heapq
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwire.settings import FleetSettings
from hushwire_fusion.weights import groups

SHORTFALL = 0.8
"""A group takes members from others only once it is below this part of its share."""

Assignment = tuple[int, list[float]]
"""The first window of a row, and its weights."""


class RowAssignment:
    """A newcomer joins the group furthest below its share, and others move only to refill a group.

    The solver is told the true size of each group, so the shares need not be exact. A fleet too small for
    the designed rows sends plain averages, which is the last row of the table.
    """

    def __init__(self, settings: FleetSettings, saved: Mapping[str, Any] | None) -> None:
        slots = settings.window
        self._designed = settings.weights is None
        if settings.weights is None:
            rows, self._shares = groups(slots)
            self.smallest_fleet = len(rows)
        else:
            rows = np.array(settings.weights)
            self._shares = np.full(len(rows), 1 / len(rows))
            self.smallest_fleet = 2 * slots if slots > 1 else 1
        self._rows = np.vstack([rows, np.full(slots, 1 / slots)])
        self._checksum = zlib.crc32(self._rows.tobytes())
        self._assigned: dict[str, tuple[int, int]] = {}  # first window and group
        self._counts: dict[int, NDArray[np.int64]] = {}  # by first window, rising
        if saved and saved["checksum"] == self._checksum:
            self._assigned = {sensor: (first, group) for sensor, (first, group) in saved["seats"].items()}
            self._counts = {first: np.array(counts) for first, counts in saved["counts"]}

    def __len__(self) -> int:
        return len(self._assigned)

    def assign(self, present: Sequence[str], first_window: int) -> dict[str, Assignment]:
        """Give rows to exactly these sensors from `first_window` on. Returns the assignments that changed."""
        first_window = max([first_window, *self._counts])
        before = {sensor: group for sensor, (_, group) in self._assigned.items()}
        if self._designed and len(present) < self.smallest_fleet:
            after = dict.fromkeys(present, len(self._shares))
        else:
            after = self._arrange(present, before)
        changed = {
            sensor: (first_window, group) for sensor, group in after.items() if group != before.get(sensor)
        }
        self._assigned = {sensor: changed.get(sensor) or self._assigned[sensor] for sensor in after}
        self._counts[first_window] = np.bincount(np.fromiter(after.values(), int), minlength=len(self._rows))
        return {sensor: self._assignment(*entry) for sensor, entry in changed.items()}

    def row(self, sensor: str) -> Assignment | None:
        return self._assignment(*self._assigned[sensor]) if sensor in self._assigned else None

    def in_window(self, window: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The rows that sensors had in this window, and how many had each."""
        begun = [first for first in self._counts if first <= window]
        counts = self._counts[begun[-1]] if begun else np.zeros(len(self._rows), np.int64)
        return self._rows[counts > 0], counts[counts > 0]

    def forget_before(self, window: int) -> None:
        for first in [first for first in self._counts if first <= window][:-1]:
            del self._counts[first]

    def state(self) -> dict[str, Any]:
        return {
            "checksum": self._checksum,
            "seats": {sensor: list(entry) for sensor, entry in self._assigned.items()},
            "counts": [[first, counts.tolist()] for first, counts in self._counts.items()],
        }

    def _assignment(self, first_window: int, group: int) -> Assignment:
        return first_window, self._rows[group].tolist()

    def _arrange(self, present: Sequence[str], before: Mapping[str, int]) -> dict[str, int]:
        shares: list[float] = self._shares.tolist()
        members: list[list[str]] = [[] for _ in shares]
        newcomers: list[str] = []
        for sensor in dict.fromkeys(present):
            group = before.get(sensor, len(shares))
            (members[group] if group < len(shares) else newcomers).append(sensor)

        due = sorted((len(members[group]) / share, group) for group, share in enumerate(shares))
        for sensor in newcomers:
            group = due[0][1]
            members[group].append(sensor)
            heapq.heapreplace(due, (len(members[group]) / shares[group], group))

        fleet = sum(map(len, members))
        while self._designed:
            sizes = np.array([len(group) for group in members])
            emptiest, fullest = np.argmin(sizes / self._shares), np.argmax((sizes - 1) / self._shares)
            if sizes[emptiest] >= max(1, int(SHORTFALL * shares[emptiest] * fleet)):
                break
            members[emptiest].append(members[fullest].pop())
        return {sensor: group for group, sensors in enumerate(members) for sensor in sensors}
