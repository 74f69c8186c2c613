"""Following the service's clock, which defines the slots, on the agent's monotonic clock."""

import math

DRIFT = 50e-6
"""What a common crystal gains or loses."""
LEAST_TOLERANCE_S = 0.05


class SlotClock:
    """Until the first `synchronise` the time is a guess from the wall clock, which may be far out."""

    def __init__(self, time_s: float, now: float) -> None:
        self.shortest_period_s = math.inf
        self.synchronised = False
        self.id = 0
        """The name of the service's clock that was last followed, in this boot or before."""
        self.steps_s = 0.0
        """The sum of the steps of the service's clock that it has followed."""
        self._offset_s = time_s - now
        self._set_at = now
        self._round_trip_s = math.inf

    @property
    def tolerance_s(self) -> float:
        return max(self.shortest_period_s / 4, LEAST_TOLERANCE_S)

    def time_s(self, now: float) -> float:
        return now + self._offset_s

    def doubt_s(self, now: float) -> float:
        """How far out the clock may be, by the last round trip and the drift since."""
        return self._round_trip_s / 2 + DRIFT * (now - self._set_at)

    def agrees(self, time_s: float, now: float) -> bool:
        """Whether a time that the service just sent fits this clock, and the clock was set closely."""
        fits = abs(self.time_s(now) - time_s) <= self.tolerance_s + self._round_trip_s
        return fits and self._round_trip_s <= 2 * self.tolerance_s

    def synchronise(self, time_s: float, asked_at: float, now: float) -> float:
        """Take the service's answer to a question sent at `asked_at`. Returns the jump, in seconds."""
        before = self.time_s(now)
        round_trip_s = now - asked_at
        possible = 0 <= before - time_s <= round_trip_s
        if not possible or round_trip_s / 2 <= self.doubt_s(now):
            # A slow answer says little, so a wall clock that it does not contradict is the better guess.
            if not possible or self.synchronised or round_trip_s / 2 <= self.tolerance_s:
                self._offset_s = time_s + round_trip_s / 2 - now
            self._set_at, self._round_trip_s = now, round_trip_s
        self.synchronised = True
        return self.time_s(now) - before
