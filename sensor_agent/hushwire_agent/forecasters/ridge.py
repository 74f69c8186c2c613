"""What a sensor expects of its next readings: a path, learned by ridge regression."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.protocol.forecast import KNOTS
from hushwire_agent.forecasters import season
from hushwire_agent.forecasters.history import FAR, KEPT, LARGEST, PAST, History, in_thresholds

_FEWEST_READINGS = 16
_BLOCK = 512
"""Readings between fits. A young sensor is fitted whenever it has a quarter more."""
_GROWTH = 4
_STRIDE = 4
"""Neighbouring examples say much the same, so once there are plenty only one in so many is worked out."""
_EXAMPLES_AT_ONCE = 64
"""More would be a little faster, and would set the agent's peak memory."""
_MEMORY = 4000
_TRUST_MEMORY = 2000
"""These two are the readings over which examples, and the record of each trust, fade."""
_PERIOD_FROM = 64
_PERIOD_EVERY = 2048
"""The search for a cycle is slow, and is repeated at most this many readings apart."""
_MISS_COST = 1.5
_LEVERAGE_COST = 0.001
"""Keeps one example with extreme features from deciding the fit."""
_TRUSTS = np.array([0.5, 0, 0.25, 0.75, 1])  # a tie goes to the first
_MISSED = 0.7
"""In squared thresholds: a forecast that is this wrong is as good as renewed."""
_LARGEST_WEIGHT = 1e12

_LAGS, _MEANS = (1, 2, 3), (8, 32, PAST)
_AGES = np.array(KNOTS)[:, None]
# Examples overlap more at later knots, so they are weaker evidence there and the ridge is higher.
_RIDGE, _FADING_RIDGE = 0.5 * _AGES**0.25, 12 * _AGES**0.5
_NOW_AND_KNOTS = np.array([0, *KNOTS])[:, None]
_BACK = np.arange(PAST)[::-1]
_FILTERS = [lag == _BACK for lag in _LAGS] + [(count > _BACK) / count for count in _MEANS]
# Each filter twice, free and clipped to ±1, and then a column clipped to exactly 1: the constant.
_AVERAGES = np.array([*_FILTERS, *_FILTERS, np.zeros(PAST)]).T
_HIGHEST = np.array([FAR] * len(_FILTERS) + [1] * len(_FILTERS) + [1])
_LIMITS = np.array([[*-_HIGHEST[:-1], 1], _HIGHEST])
_RECENT = len(_HIGHEST)
_FEATURES = _RECENT + 2
_DIAGONAL = np.arange(_FEATURES)


class Ridge:
    """One robust ridge regression for each knot, of the change until then on features of the past.

    Everything is measured from the latest reading and in thresholds. The features are three lags and three
    running means; the same clipped to ±1, so that a spike may be treated unlike a ripple; a constant; and the
    usual cycle's present height and its change until the knot. With no evidence the forecast is a hold.

    A forecast is renewed as soon as it is a threshold wrong, so it matters little how wrong it would have
    become. An example with error e, after a worst error w at the earlier knots, weighs 1 / (m(e) m(w)),
    where m(e) = 1 + 1.5 e².

    On a drift or on steps no fit beats a hold, and its noise does harm. So the forecast is scaled by the
    `trust`, from 0 to 1, that the fit has earned at the moments when forecasts were really made.
    """

    renews = True

    def __init__(self, history: History) -> None:
        self._history = history
        self._searched, self._fitted = 0, history.count
        """The history's count at the last search for a cycle, and at the last fit."""
        self._period, self._cycle = 0, np.zeros(1)
        self.weights: Floats = np.zeros((len(KNOTS), _FEATURES))
        self.trust = 0.0
        self._gram: Floats = np.zeros((len(KNOTS), _FEATURES, _FEATURES))
        self._moment: Floats = np.zeros((len(KNOTS), _FEATURES))
        self._losses: Floats = np.zeros(len(_TRUSTS))
        self._renewals: list[int] = []
        self._examples = 0.0

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights.round(4).tolist(), "trust": self.trust}

    def restore(self, state: Mapping[str, Any]) -> None:
        weights = np.array(state.get("weights", self.weights), dtype=float)
        trust = float(state.get("trust", 0))
        if not (0 <= trust <= 1 and np.abs(weights).max() < _LARGEST_WEIGHT):
            raise ValueError("a number is out of range")
        self.weights, self.trust = weights.reshape(self.weights.shape), trust

    def forecast(self, value: float, threshold: float) -> Sequence[float]:
        self._renewals.append(self._history.count)
        if not self.trust:
            return []
        moves = self.weights[:, :_RECENT] @ _recent(self._history.last(PAST, padded=True), threshold)
        if self._period:
            height, change = self._seasonal(self._history.count - self._fitted, threshold)
            moves += self.weights[:, -2] * height + self.weights[:, -1] * change[:, 0]
        return [self.trust * move * threshold for move in moves.tolist()]

    def learn(self, threshold: float) -> None:
        """Refit, if enough readings have come since the last time."""
        count = self._history.count
        fresh = count - self._fitted
        restored = not self._examples and self.weights.any()
        if count < _FEWEST_READINGS or fresh < (_BLOCK if restored else min(_BLOCK, self._fitted // _GROWTH)):
            return
        if threshold > 0:
            self._fit(min(fresh, 2 * _BLOCK), fresh, threshold)
        self._fitted = count
        del self._renewals[: -KNOTS[-1]]
        readings = self._history.last(KEPT)
        if count >= _PERIOD_FROM and count - self._searched >= min(self._searched // 2, _PERIOD_EVERY):
            self._period, self._searched = season.find_period(readings), count
        if self._period:
            self._cycle = season.fold(readings, self._period)

    def _seasonal(self, phases: NDArray[np.intp] | int, threshold: float) -> tuple[Floats, Floats]:
        """The cycle's height, and its change until each knot. `phases` count from when it was folded."""
        heights = in_thresholds(self._cycle[(phases + _NOW_AND_KNOTS) % self._period], threshold)
        return heights[0], heights[1:] - heights[0]

    def _fit(self, targets: int, fresh: int, threshold: float) -> None:
        """Add the examples whose outcomes are the last `targets` readings, and solve."""
        count = self._history.count
        span = min(targets + KNOTS[-1], count)
        readings = self._history.last(span + PAST - 1, padded=True)
        self._renewals = [renewal for renewal in self._renewals if renewal > count - span]
        renewed = np.zeros(span, bool)
        renewed[np.array(self._renewals, int) - count - 1] = True
        stride = 1 if self._examples < 2 * _BLOCK else _STRIDE
        origins = np.flatnonzero(renewed | (np.arange(span) % stride == 0))
        self._fade(targets)
        pasts, latest = sliding_window_view(readings, PAST), readings[-span:]
        for first in range(0, len(origins), _EXAMPLES_AT_ONCE):
            some = origins[first : first + _EXAMPLES_AT_ONCE]
            features = np.zeros((len(KNOTS), len(some), _FEATURES))
            features[:, :, :_RECENT] = _recent(pasts[some], threshold)
            if self._period:
                features[:, :, -2], features[:, :, -1] = self._seasonal(some + fresh - span + 1, threshold)
            outcomes, judged = some + _AGES, renewed[some]
            moves = in_thresholds(latest.take(outcomes, mode="clip") - latest[some], threshold)
            expected = (features @ self.weights[:, :, None])[:, :, 0]
            new = (span - targets <= outcomes) & (outcomes < span)
            self._judge(moves[:, judged], expected[:, judged], new[:, judged])
            self._add(features, moves, expected, new * (span / len(origins)))
        self._solve()

    def _fade(self, targets: int) -> None:
        kept = math.exp(-targets / _MEMORY)
        self._gram *= kept
        self._moment *= kept
        self._examples = kept * self._examples + targets
        self._losses *= math.exp(-targets / _TRUST_MEMORY)

    def _judge(self, moves: Floats, expected: Floats, new: NDArray[np.bool_]) -> None:
        """Score each trust on outcomes that the fit has not yet seen."""
        squares = np.minimum((moves - _TRUSTS[:, None, None] * expected) ** 2, _MISSED)
        self._losses += (np.maximum.accumulate(squares, axis=1) * new).sum(axis=(1, 2))

    def _add(self, features: Floats, moves: Floats, expected: Floats, counts: Floats) -> None:
        misses = 1 + _MISS_COST * (moves - expected) ** 2
        weights = counts / (misses + _LEVERAGE_COST * np.vecdot(features, features))
        weights[1:] /= np.maximum.accumulate(misses[:-1])
        weighted = (features * weights[:, :, None]).transpose(0, 2, 1)
        self._gram += weighted @ features
        self._moment += (weighted @ moves[:, :, None])[:, :, 0]

    def _solve(self) -> None:
        system = self._gram.copy()
        system[:, _DIAGONAL, _DIAGONAL] *= 1 + _FADING_RIDGE / self._examples
        system[:, _DIAGONAL, _DIAGONAL] += _RIDGE
        self.weights = np.linalg.solve(system, self._moment[:, :, None])[:, :, 0].astype(float, copy=False)
        self.trust = float(_TRUSTS[np.argmin(self._losses)])


def _recent(pasts: Floats, threshold: float) -> Floats:
    """The features that all knots share, from the last axis of `pasts`."""
    changes = (pasts - pasts[..., -1:]) @ _AVERAGES
    lowest, highest = _LIMITS * min(threshold, LARGEST)
    limited: Floats = np.minimum(np.maximum(changes, lowest), highest)
    return limited / threshold
