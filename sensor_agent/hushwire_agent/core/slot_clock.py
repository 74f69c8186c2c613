"""Following the service's slot clock on the agent's monotonic clock."""

import math

DRIFT = 50e-6
"""What a common crystal gains or loses."""


class SlotClock:
    """Until the first `synchronise` the position is a guess from the wall clock, which may be far out."""

    def __init__(self, period_s: float, position: float, now: float) -> None:
        self.period_s = period_s
        self.tolerance_s = max(period_s / 4, 0.05)
        self.synchronised = False
        self._zero = now - position * period_s
        self._set_at = now
        self._round_trip_s = math.inf

    def position(self, now: float) -> float:
        return (now - self._zero) / self.period_s

    def time_of(self, slot: int) -> float:
        return self._zero + slot * self.period_s

    def doubt_s(self, now: float) -> float:
        """How far out the clock may be, by the last round trip and the drift since."""
        return self._round_trip_s / 2 + DRIFT * (now - self._set_at)

    def agrees(self, position: float, now: float) -> bool:
        """Whether a position that the service just sent fits this clock, and the clock was set closely."""
        ahead_s = (self.position(now) - position) * self.period_s
        return abs(ahead_s) <= self.tolerance_s + self._round_trip_s <= 3 * self.tolerance_s

    def synchronise(self, position: float, asked_at: float, now: float) -> float:
        """Take the service's answer to a question sent at `asked_at`. Returns the jump, in slots."""
        before = self.position(now)
        round_trip_s = now - asked_at
        possible = 0 <= (before - position) * self.period_s <= round_trip_s
        if not possible or round_trip_s / 2 <= self.doubt_s(now):
            # A slow answer says little, so a wall clock that it does not contradict is the better guess.
            if not possible or self.synchronised or round_trip_s / 2 <= self.tolerance_s:
                self._zero = now - round_trip_s / 2 - position * self.period_s
            self._set_at, self._round_trip_s = now, round_trip_s
        self.synchronised = True
        return self.position(now) - before
