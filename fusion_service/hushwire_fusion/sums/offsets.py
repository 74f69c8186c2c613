"""When to ask sensors to remove their lasting offsets.

Offsets blur the groups of sums and so hide a window's shape. A bulletin gives the fleet's mean in one window,
and each sensor takes its own distance from that to be its offset. The window is always one in which no
offsets were removed, so errors cannot build up from one bulletin to the next.
"""

import math
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from hushwire.sums import Bulletin
from hushwire_fusion.sums.level import Level

SPAN = 256
"""The windows that a bulletin covers, for each that passes without offsets while it is renewed."""
PATIENCE = 6
"""A bulletin is withdrawn after this many windows in a row in which it did no good."""
LONGEST_PAUSE = 1024
OFFSET_SHARE = 0.8
"""The part of a window's spread that is put down to offsets; the rest is its shape."""


class Offsets:
    """Issues a bulletin when a window's shape is hidden, and pauses ever longer while they do not help."""

    def __init__(self, saved: Mapping[str, Any] | None) -> None:
        self._bulletin = Bulletin(*saved["bulletin"]) if saved else Bulletin(0, 0.0, 0)
        self._raw_spread: float = saved["raw_spread"] if saved else 0.0
        self._sensors: int = saved["sensors"] if saved else 1
        self._next_window = -math.inf  # the first that a new bulletin may describe
        self._arrival = -math.inf  # the last window that the bulletin may miss
        self._pause = 0
        self._futile = 0  # windows in a row
        self._helped = 0

    def stderr(self, window: int) -> float:
        """How well the sensors' offsets, a sample of all possible ones, fix the level in this window."""
        if not self._bulletin.covers(window):
            return 0.0
        return OFFSET_SHARE * self._raw_spread / math.sqrt(self._sensors)

    def on_its_way(self, window: int) -> bool:
        """Whether sensors may have summed this window before they heard the last bulletin."""
        return window <= self._arrival

    def learn(self, window: int, level: Level, packets: int, trusted: bool, lag: int) -> Bulletin | None:
        """Take a window's outcome, known `lag` windows after it. Returns a bulletin if one is due."""
        if self.on_its_way(window):
            return None
        if self._bulletin.covers(window):
            return self._review(window, level, trusted, lag)
        if trusted or window < self._next_window:
            return None
        self._bulletin = Bulletin(window, level.mean, SPAN * (1 + lag))
        self._raw_spread, self._sensors = level.spread, packets
        self._arrival, self._futile, self._helped = window + lag, 0, 0
        return self._bulletin

    def state(self) -> dict[str, Any]:
        return {
            "bulletin": list(astuple(self._bulletin)),
            "raw_spread": self._raw_spread,
            "sensors": self._sensors,
        }

    def _review(self, window: int, level: Level, trusted: bool, lag: int) -> Bulletin | None:
        # A flat signal has no shape to trust, but its narrow spread shows that the offsets still hold.
        useful = trusted or level.spread < self._raw_spread / 4
        self._futile = 0 if useful else self._futile + 1
        self._helped += trusted
        if self._futile < PATIENCE:
            return None
        self._pause = 0 if self._helped > PATIENCE else min(4 * self._pause + 16, LONGEST_PAUSE)
        self._arrival = window + 2 * lag
        self._next_window = self._arrival + self._pause
        self._bulletin = Bulletin(window, self._bulletin.level, 0)
        return self._bulletin
