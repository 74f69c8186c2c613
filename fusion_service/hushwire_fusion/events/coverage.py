"""Which slots have arrived, so that a reading which is sent again is counted once.

This is only for counting: the store drops repeats by itself.
"""

import math
from collections.abc import Mapping

from hushwire.protocol.runs import Run

MOST_INTERVALS = 16
"""Beyond this the oldest hole is forgotten, and readings that fill it later are stored but not counted."""

Channel = tuple[int, float]
"""A sensor's number, and a period."""


class Coverage:
    """`latest` has the last slot that is stored for each channel. All before it count as having arrived."""

    def __init__(self, latest: Mapping[Channel, int]) -> None:
        self._intervals = {channel: [[-(2**62), slot]] for channel, slot in latest.items()}

    def add(self, channel: Channel, last_slot: int, run: Run) -> int | None:
        """How many of the run's readings are new; None if none of its slots is."""
        first_slot = last_slot - run.slots + 1
        intervals = self._intervals.setdefault(channel, [])
        if intervals and intervals[-1][1] == first_slot - 1:
            intervals[-1][1] = last_slot
            return run.readings
        new: list[float | None] = list(run.values())
        joined, apart = [first_slot, last_slot], []
        for first, last in intervals:
            if first > last_slot + 1 or last < first_slot - 1:
                apart.append([first, last])
                continue
            known = slice(max(first - first_slot, 0), last - first_slot + 1)
            new[known] = [None] * len(new[known])
            joined = [min(first, joined[0]), max(last, joined[1])]
        intervals[:] = sorted([*apart, joined])
        if len(intervals) > MOST_INTERVALS:
            intervals[:2] = [[intervals[0][0], intervals[1][1]]]
        values = [value for value in new if value is not None]
        return sum(not math.isnan(value) for value in values) if values else None
