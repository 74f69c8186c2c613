"""Which sensor has which row, and how many had each row in any window still open."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwire.settings import FleetSettings
from hushwire_fusion import weights

SHORTFALL = 0.8
"""A group takes members from others only once it is below this part of its share."""

Assignment = tuple[int, list[float]]
"""The first window of a row, and its weights."""


class RowAssignment:
    """A newcomer joins the group furthest below its share, and others move only to refill a group.

    The solver is told the true size of each group, so the shares need not be exact. A group is the number
    of a row in a table: the designed one, the user's, or the paper's, which grows with the fleet.
    """

    def __init__(self, settings: FleetSettings, saved: Mapping[str, Any] | None) -> None:
        slots = self._slots = settings.window
        self.smallest_fleet = 2 * slots if slots > 1 else 1
        self._gaussian = settings.weights is None and settings.method == "paper"
        self.designed = settings.weights is None and not self._gaussian
        if settings.weights is not None:
            self._rows = identifying = np.array(settings.weights)
        elif self._gaussian:
            self._rows = identifying = weights.gaussian(self.smallest_fleet, slots)
        else:
            self._rows, identifying = weights.table(slots), weights.groups(slots)[0]
        self._checksum = zlib.crc32(np.vstack([identifying, np.full(slots, 1 / slots)]).tobytes())
        self._assigned: dict[str, tuple[int, int]] = {}  # first window and group
        self._counts: dict[int, NDArray[np.int64]] = {}  # by first window, rising
        if saved and saved["checksum"] == self._checksum:
            self._assigned = {sensor: (first, group) for sensor, (first, group) in saved["seats"].items()}
            self._counts = {first: np.array(counts) for first, counts in saved["counts"]}
            self._grow(max(map(len, self._counts.values()), default=0))

    def __len__(self) -> int:
        return len(self._assigned)

    def assign(self, present: Sequence[str], first_window: int) -> dict[str, Assignment]:
        """Give rows to exactly these sensors from `first_window` on. Returns the assignments that changed."""
        first_window = max([first_window, *self._counts])
        before = {sensor: group for sensor, (_, group) in self._assigned.items()}
        after = self._arrange(present, before)
        changed = {
            sensor: (first_window, group) for sensor, group in after.items() if group != before.get(sensor)
        }
        self._assigned = {sensor: changed.get(sensor) or self._assigned[sensor] for sensor in after}
        self._counts[first_window] = np.bincount(np.fromiter(after.values(), int), minlength=len(self._rows))
        return {sensor: self._assignment(*entry) for sensor, entry in changed.items()}

    def rewind(self, window: int) -> None:
        """Rows are never planned for later than the next window, unless the clock has gone back since."""
        if (last := max(self._counts, default=window)) > window + 1:
            self._counts = {window: self._counts[last]}
            self._assigned = {sensor: (window, group) for sensor, (_, group) in self._assigned.items()}

    def row(self, sensor: str) -> Assignment | None:
        return self._assignment(*self._assigned[sensor]) if sensor in self._assigned else None

    def in_window(self, window: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The rows that sensors had in this window, and how many had each."""
        begun = [first for first in self._counts if first <= window]
        counts = self._counts[begun[-1]] if begun else np.zeros(0, np.int64)
        used = np.flatnonzero(counts)
        return self._rows[used], counts[used]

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

    def _grow(self, sensors: int) -> None:
        if self._gaussian and sensors > len(self._rows):
            self._rows = weights.gaussian(sensors, self._slots)

    def _arrange(self, present: Sequence[str], before: Mapping[str, int]) -> dict[str, int]:
        after = {sensor: before.get(sensor, -1) for sensor in present}
        self._grow(len(after))
        rows = len(self._rows)
        shares = weights.shares_for(len(after), self._slots) if self.designed else np.full(rows, 1 / rows)
        usable = set(np.flatnonzero(shares).tolist())
        newcomers = [sensor for sensor, group in after.items() if group not in usable]
        sizes = np.bincount(
            np.array([group for group in after.values() if group in usable], int), minlength=rows
        )
        after.update(zip(newcomers, weights.turns(shares, sizes, len(newcomers)).tolist(), strict=True))
        if self.designed and after:
            _refill(after, {group: float(shares[group]) for group in sorted(usable)})
        return after


def _refill(groups: dict[str, int], shares: Mapping[int, float]) -> None:
    """Move sensors from the fullest group to the emptiest, until none is far below its share."""
    members: dict[int, list[str]] = {group: [] for group in shares}
    for sensor, group in groups.items():
        members[group].append(sensor)
    while True:
        emptiest = min(shares, key=lambda group: len(members[group]) / shares[group])
        if len(members[emptiest]) >= max(1, int(SHORTFALL * shares[emptiest] * len(groups))):
            return
        fullest = max(shares, key=lambda group: (len(members[group]) - 1) / shares[group])
        members[emptiest].append(members[fullest].pop())
        groups[members[emptiest][-1]] = emptiest
