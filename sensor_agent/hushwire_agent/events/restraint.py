"""When a sensor keeps to a threshold of its own: before the fleet has one, and after going wild."""

import math

import numpy as np

from hushwire.settings import HEARTBEAT_EVENTS
from hushwire_agent.forecasters.history import LARGEST, History

_WINDOW = 48
_GAIN = 0.2
_LEAST_OVERSPENT, _WILD_OVERSPENT, _MOST_OVERSPENT = -5, 3, 50  # messages
_NOISE_EXCESS, _BURST_EXCESS = 24, 100  # messages
_HARM_WEIGHT = 4  # for an excess that has made the fleet's threshold rise
_LONGEST_BURST = 2 * _WINDOW
_SETTLING_SPANS, _USUAL_SPANS = 3, 30
_START_UP_PACE = 0.6  # low, since the first few readings are all sent
_ROUGH_LAG, _ROUGH_RATIO = 8, 1.45  # the ratio is 1 for noise and √8 for a drift
_VERY_LOUD, _HARMFUL_RISE, _REJOINING = 8, 2, 1.2  # thresholds


class Restraint:
    """Watches one sensor's spending.

    A sensor has gone wild when it sends more than twice its usual rate, and twice the budget, for too long.
    Little is lost by holding noise back, so that is stopped early. A real burst is worth its messages, and
    is stopped only if it goes on and nearly every reading crosses the threshold. Either is stopped sooner
    once the fleet's threshold has had to rise for it.

    The sensor's own threshold is the size of its recent movements, times a factor that grows with every
    message over its share and shrinks with every one saved.
    """

    def __init__(self, history: History, budget: float) -> None:
        self.budget = budget
        self.wild = False
        self.spare = 0.0
        """The further share of readings that the service says nobody else wants."""
        self._usual = 0.0  # the share of its readings that it sends under the fleet's threshold
        self._history = history
        self._watched = self._calm_at = 0
        self._excess = self._overspent = self._spread = self._threshold_before = 0.0

    @property
    def threshold(self) -> float:
        return min(self._spread * math.exp(_GAIN * self._overspent), LARGEST)

    def rough(self) -> bool:
        """Whether readings differ about as much from their neighbours as from those further away."""
        return self._movement(_ROUGH_LAG) < _ROUGH_RATIO * self._movement(1)

    def spend(self, readings: int, fleet_threshold: float | None) -> None:
        """Count one message, which came `readings` readings after the one before."""
        if fleet_threshold is None or self.wild:
            wild_share = min(max(self._usual, self.budget / 2), self.budget) + self.spare
            share = wild_share if self.wild else _START_UP_PACE * self.budget
            overspent = self._overspent + 1 - share * readings
            self._overspent = min(max(overspent, _LEAST_OVERSPENT), _MOST_OVERSPENT)
            return
        self._watched += readings
        tolerated = 2 * max(self._usual, self.budget) + self.spare
        self._excess = max(self._excess + 1 - tolerated * readings, 0)
        if self._excess < 2:
            self._threshold_before, self._calm_at = fleet_threshold, self._watched
        span = HEARTBEAT_EVENTS / self.budget
        if self._gone_wild(fleet_threshold, settled=self._watched > _SETTLING_SPANS * span):
            self.wild, self._excess, self._overspent = True, 0, _WILD_OVERSPENT
            self.review(fleet_threshold)
        else:
            memory = min(max(self._watched, span), _USUAL_SPANS * span)
            self._usual += (1 - self._usual * readings) / max(memory, readings)

    def review(self, fleet_threshold: float | None) -> None:
        """Follow the size of recent movements, and rejoin the fleet when its threshold will do.

        The size is a quantile that starts low, so that an early step or spike is not taken for the rule.
        """
        readings = self._history.last(_WINDOW)
        full_lag = math.ceil(0.3 / self.budget)
        lag = min(full_lag, 1 + len(readings) // 8)
        moves = np.sort(np.abs(readings[lag:] - readings[:-lag]))
        # Three moves outvote a spike, but until then every change is sent, which a small budget feels.
        if len(moves) < (3 if self.budget > 0.05 else 1):
            return
        rank = max(int(min(0.7, 1 - 1.3 * self.budget) * len(moves)) - 1, 0)
        # At first only short lags can be measured, and a drift grows with the root of the lag.
        self._spread = float(moves[rank]) * (1 if self.wild else math.sqrt(full_lag / lag))
        # The more generous the budget, the further over it a start with no error is worth trying.
        affordable = max(min(self.budget * (1 + 5 * self.budget), 0.75), self.budget) * len(readings)
        changed = np.count_nonzero(np.diff(readings)) - min(2, len(moves) - 1)
        if changed <= affordable and self._overspent < 5 + 30 * self.budget:
            self._spread = 0.0  # it may be able to afford every change
        elif not self._spread and moves[-1]:
            self._spread = float(np.median(moves[moves > 0]))
        if fleet_threshold is not None and self.threshold <= _REJOINING * fleet_threshold:
            self.wild = False

    def _gone_wild(self, fleet_threshold: float, *, settled: bool) -> bool:
        """Until its usual rate has `settled`, only very loud noise counts."""
        threshold = self._threshold_before
        harmful = fleet_threshold > _HARMFUL_RISE * threshold > 0
        if self._excess * (_HARM_WEIGHT if harmful else 1) <= _NOISE_EXCESS:
            return False
        step = self._movement(1)
        if not settled:
            return step > _VERY_LOUD * threshold > 0 and self.rough()
        if harmful and self._watched - self._calm_at > _LONGEST_BURST and step > _VERY_LOUD * threshold:
            return True
        return self.rough() or (self._excess > _BURST_EXCESS and step > 2 * threshold)

    def _movement(self, lag: int) -> float:
        readings = self._history.last(_WINDOW + lag, padded=True)
        return float(np.abs(readings[lag:] - readings[:-lag]).sum()) / _WINDOW
