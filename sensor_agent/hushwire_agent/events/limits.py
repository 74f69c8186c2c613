"""A sensor's alarm limits: which readings must be sent at once, and where its forecast may lie."""

import math
from collections.abc import Sequence
from itertools import pairwise

from hushwire.alarms import NO_LIMITS, Limits, Side, calm_slots
from hushwire.protocol.runs import Run, runs_of
from hushwire.settings import FleetSettings

NEAR = 0.75
"""In thresholds. A forecast that is further back from its limit follows the readings to the safe side."""
_INSIDE = 1 - 1e-9  # a value at the limit itself would be safe


class LimitWatch:
    """An alarm *stands* from a crossing until the service will end it, by the same rule.

    `crossed` is set by a reading that the service must acknowledge, and cleared by whoever sends it.
    """

    def __init__(self, settings: FleetSettings) -> None:
        self.own = self.limits = NO_LIMITS
        self.is_set = self.crossed = False
        self.defers_end = False
        """While the plan is short, the end of an alarm waits for the next frame."""
        self._standing: Side | None = None
        self._calm_slots = calm_slots(settings.period_s)
        self._safe_slots: int | None = None
        """Since the first safe reading of a standing alarm."""
        self.configure(settings)

    def configure(self, settings: FleetSettings) -> None:
        self._of_fleet = settings.limits
        self.set_own(self.own)

    def set_own(self, own: Limits) -> None:
        self.own, limits = own, own.over(self._of_fleet)
        if limits != self.limits:
            self.limits, self.is_set, self._standing = limits, limits != NO_LIMITS, None

    def observe(self, value: float, shown: float, slots: int) -> bool:
        """Take a reading `slots` after the last, for which the service shows `shown`.

        True if it needs a frame: it begins or ends an alarm, or would be shown as safe.
        """
        side = self.limits.side(value)
        # The service judges the digits that a frame can carry.
        if side and (side, side) != (self._standing, self.limits.side(shown)):
            side = self.limits.side(runs_of([value])[0].last_reading)
            self.crossed |= side is not None
        if side:
            self._standing, self._safe_slots = side, None
        elif self._standing:
            self._safe_slots = 0 if self._safe_slots is None else self._safe_slots + slots
            if self._safe_slots >= self._calm_slots:
                self._standing = None
                return not self.defers_end
        return self.crossed and side is not None

    def confine(self, value: float, changes: Sequence[float], threshold: float) -> tuple[float, float]:
        """The least and the most by which a path may depart from the reading `value`.

        While an alarm stands the path stays past the limit, so that a dip and a second crossing cost no
        frame. Otherwise it stays safe, so that no forecast looks like an alarm.
        """
        most = math.inf if self.limits.above is None else self.limits.above - value
        least = -math.inf if self.limits.below is None else self.limits.below - value
        expected = changes[0] if changes else 0.0
        if self._standing == "above" and (most < 0 or most - expected < NEAR * threshold):
            return _beyond(most, threshold), math.inf
        if self._standing == "below" and (least > 0 or expected - least < NEAR * threshold):
            return -math.inf, -_beyond(-least, threshold)
        return min(least, 0), max(most, 0)

    def is_kept_by(self, values: Sequence[float], runs: Sequence[Run]) -> bool:
        """Whether runs that round these readings leave each on its side of the limits."""
        if not (self.is_set and any(run.rounding for run in runs)):
            return True
        rounded = [value for run in runs for value in run.values()]
        return list(map(self.limits.side, values)) == list(map(self.limits.side, rounded))

    def cut(self, values: Sequence[float]) -> list[Sequence[float]]:
        """The values in pieces, each one alarm's or all safe.

        Coarsening keeps a run's last reading and its range, so it cannot hide a piece's alarm or invent one.
        """
        episodes: list[tuple[Side, int, int]] = []
        for index, value in enumerate(values if self.is_set else ()):
            if side := self.limits.side(value):
                goes_on = episodes and episodes[-1][0] == side and index - episodes[-1][2] <= self._calm_slots
                first = episodes.pop()[1] if goes_on else index
                episodes.append((side, first, index + 1))
        edges = sorted({0, len(values), *(edge for _, *ends in episodes for edge in ends)})
        return [values[first:end] for first, end in pairwise(edges)]


def _beyond(change: float, threshold: float) -> float:
    return change * _INSIDE if change < 0 else change + threshold * (1 - _INSIDE)
