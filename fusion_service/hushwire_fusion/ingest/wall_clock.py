"""The time that the cores are given: the wall clock's, but it steps only when the loop is ready for that."""

import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path

from hushwire_fusion.records import WallClock

LEAST_STEP_S = 1.0
"""Agents follow a smaller one as they follow their own drift."""
_READING_S = 0.01
"""Two clocks that were read further apart than this cannot be compared."""

# The steady clock must count the time that a machine sleeps, or waking would look like a step.
if sys.platform == "linux":
    _STEADY, _BOOT = time.CLOCK_BOOTTIME, Path("/proc/sys/kernel/random/boot_id").read_text().strip()
else:
    _STEADY, _BOOT = time.CLOCK_MONOTONIC, secrets.token_hex()


class WatchedClock:
    def __init__(self, wall_s: Callable[[], float]) -> None:
        self._wall_s = wall_s
        self._offset_s = self._read_offset_s()
        self.present = WallClock.of(_BOOT, self._offset_s)

    def now(self) -> float:
        return time.clock_gettime(_STEADY) + self._offset_s

    def follow(self) -> float:
        """Take the wall clock's time. If it has stepped, `present` is new, and this returns by how much."""
        self._offset_s = self._read_offset_s()
        if abs(step_s := self._offset_s - self.present.offset_s) <= LEAST_STEP_S:
            return 0.0
        self.present = WallClock.of(_BOOT, self._offset_s)
        return step_s

    def _read_offset_s(self) -> float:
        while True:
            before_s, wall_s = time.clock_gettime(_STEADY), self._wall_s()
            if time.clock_gettime(_STEADY) - before_s < _READING_S:
                return wall_s - before_s
