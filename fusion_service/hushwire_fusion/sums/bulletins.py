"""When to ask sensors to remove their lasting offsets.

Offsets blur the groups of sums and so hide a window's shape. A bulletin gives the fleet's mean in one
window, and each sensor takes its own distance from that to be its offset. That window is always one in
which no offsets were removed, so errors cannot build up from one bulletin to the next.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

from hushwire.protocol.sums import Bulletin
from hushwire_fusion.sums.level import Level

Record = TypeVar("Record")

SPAN = 256
"""The windows that a bulletin covers, for each that passes without offsets while it is renewed."""
HIDDEN_WINDOWS = 3
"""A fleet that has shown its shape unaided gets a bulletin after this many windows in a row without."""
USELESS_WINDOWS = 6
"""A bulletin is withdrawn after this many windows in a row in which it did no good."""
LONGEST_PAUSE = 1024
OFFSET_SHARE = 0.8
"""The part of a window's spread that is put down to the sensors; the rest is its shape."""


class Bulletins:
    """Issues a bulletin when a window's shape is hidden, and pauses ever longer while they do not help."""

    def __init__(self, saved: Mapping[str, Any] | None) -> None:
        self._bulletin = _restore(Bulletin, saved["bulletin"]) if saved else Bulletin(0, 0.0, 0)
        # The level of the bulletin's window.
        self._raw = _restore(Level, saved["raw"]) if saved else Level(0.0, 0.0, 0.0, 0.0, 1)
        self._arrival = -math.inf  # the last window that the bulletin may miss
        self._resume = -math.inf  # the first window that the next may describe
        self._pause = 0
        self._hidden = HIDDEN_WINDOWS  # in a row, without a bulletin
        self._useless = 0  # in a row, with one
        self._helped = 0

    def stderr(self, window: int, packets: int, moved: float) -> float:
        """The error that the bulletin in force adds to this window's level.

        The bulletin's level was blurred by lost packets and by each sensor's own movement, which is within
        the spread of that window and about what the fleet has `moved`. And a sensor that has since come or
        gone takes its offset with it.
        """
        if not self._bulletin.covers(window):
            return 0.0
        raw = self._raw
        blur = min(OFFSET_SHARE * raw.spread, 2 * moved) / math.sqrt(raw.packets)
        return math.hypot(raw.doubt, blur, raw.spread * math.sqrt(abs(packets - raw.packets)) / raw.packets)

    def in_force(self, window: int) -> bool:
        """Whether sensors removed their offsets from this window."""
        return self._bulletin.covers(window) and not self._in_transit(window)

    def _in_transit(self, window: int) -> bool:
        """Whether sensors may have summed this window before they heard the last bulletin."""
        return window <= self._arrival

    def learn(self, window: int, level: Level, trusted: bool, lag: int) -> Bulletin | None:
        """Take a window's outcome, known `lag` windows after it. Returns a bulletin if one is due."""
        if self._in_transit(window):
            return None
        if self._bulletin.covers(window):
            return self._review(window, level, trusted, lag)
        self._hidden = 0 if trusted else self._hidden + 1
        if self._hidden < HIDDEN_WINDOWS or window < self._resume:
            return None
        self._bulletin, self._raw = Bulletin(window, level.mean, SPAN * (1 + lag)), level
        self._arrival, self._useless, self._helped = window + lag, 0, 0
        return self._bulletin

    def state(self) -> dict[str, Any]:
        return {"bulletin": asdict(self._bulletin), "raw": asdict(self._raw)}

    def _review(self, window: int, level: Level, trusted: bool, lag: int) -> Bulletin | None:
        # A flat signal has no shape to trust, but its narrow spread shows that the offsets still hold.
        holding = level.spread < self._raw.spread / 4 and level.packets == self._raw.packets
        self._useless = 0 if trusted or holding else self._useless + 1
        self._helped += trusted
        if self._useless < USELESS_WINDOWS:
            return None
        self._pause = 0 if self._helped > USELESS_WINDOWS else min(4 * self._pause + 16, LONGEST_PAUSE)
        self._resume = window + 1 + 2 * lag + self._pause
        self._bulletin = Bulletin(window, self._bulletin.level, 0)
        return self._bulletin


def _restore(record: Callable[..., Record], saved: dict[str, Any] | list[Any]) -> Record:
    """Version 0.1.0 stored a record's fields as a list, in their order."""
    return record(*saved) if isinstance(saved, list) else record(**saved)
