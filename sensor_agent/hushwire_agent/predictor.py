"""What a sensor expects of its next readings: a learned path, or the paper's constant centre."""

import math
from array import array

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hushwire.forecast import KNOTS
from hushwire.threshold.kde import Floats
from hushwire_agent import season

LARGEST = 1e300
"""Readings and errors are learned from as if no larger, so that their sums stay finite."""

_KEPT = 4096
_BLOCK = 256
_MEMORY = 4000
_PERIOD_EVERY = 1024
_FAR = 1e6  # thresholds
_LAGS, _MEANS = (1, 2, 3), (8, 32, 128)
_PAST = max(_MEANS)
_AGES = np.array(KNOTS)[:, None]
_NOW_AND_KNOTS = np.array([0, *KNOTS])[:, None]
_BACK = np.arange(_PAST)[::-1]
_FILTERS = [lag == _BACK for lag in _LAGS] + [(count > _BACK) / count for count in _MEANS]
# Each filter twice, free and clipped to ±1, and then a column clipped to exactly 1: the constant.
_AVERAGES = np.array([*_FILTERS, *_FILTERS, np.zeros(_PAST)]).T
_HIGHEST = np.array([_FAR] * len(_FILTERS) + [1] * len(_FILTERS) + [1])
_LOWEST = np.append(-_HIGHEST[:-1], 1)
_RECENT = len(_HIGHEST)
_FEATURES = _RECENT + 2
_DIAGONAL = np.arange(_FEATURES)


class History:
    """A sensor's latest readings, one for each slot. The first is repeated to give it a past."""

    def __init__(self) -> None:
        self.count = 0
        self._readings = array("d")

    def add(self, value: float) -> None:
        if not -LARGEST < value < LARGEST:
            value = math.copysign(LARGEST, value)
        if not self.count % _BLOCK:
            self._readings = self._readings[-_KEPT:] or array("d", [value] * _PAST)
        self._readings.append(value)
        self.count += 1

    def skip(self, slots: int) -> None:
        """Hold the last reading over missing ones, which keeps a cycle in phase."""
        for _ in range(min(slots, _KEPT) if self.count else 0):
            self.add(self._readings[-1])

    def last(self, count: int, *, padded: bool = False) -> Floats:
        """A copy of at most `count` readings, oldest first; without the made-up past unless `padded`."""
        return np.frombuffer(self._readings[-(count if padded else min(count, self.count)) :])


class Predictor:
    """One robust ridge regression for each knot, of the change until then on features of the past.

    Everything is measured from the latest reading and in thresholds. The features are three lags and three
    running means; the same clipped to ±1, so that a spike may be treated unlike a ripple; a constant; and the
    usual cycle's present height and its change until the knot. With no evidence the forecast is a hold.

    A forecast is renewed as soon as it is a threshold wrong, so it matters little how wrong it would have
    become. An example with error e, after a worst error w at the earlier knots, weighs 1 / (m(e) m(w)),
    where m(e) = 1 + 1.5 e².
    """

    def __init__(self, history: History) -> None:
        self.weights = np.zeros((len(KNOTS), _FEATURES))
        self._history = history
        self._gram = np.zeros((len(KNOTS), _FEATURES, _FEATURES))
        self._moment = np.zeros((len(KNOTS), _FEATURES))
        self._examples = 0.0
        self._fitted = self._searched = self._period = 0
        self._cycle = np.zeros(1)

    def moves(self, threshold: float) -> list[float]:
        """The expected change from the latest reading at each knot, in thresholds."""
        moves = self.weights[:, :_RECENT] @ _recent(self._history.last(_PAST, padded=True), threshold)
        if self._period:
            height, change = self._seasonal(np.array([self._history.count - self._fitted]), threshold)
            moves += self.weights[:, -2] * height + self.weights[:, -1] * change[:, 0]
        return moves.tolist()  # type: ignore[no-any-return]

    def learn(self, threshold: float) -> None:
        """Refit, if enough readings have come since the last time."""
        count = self._history.count
        fresh = count - self._fitted
        restored = not self._examples and self.weights.any()
        if fresh < (_BLOCK if restored else min(_BLOCK, self._fitted // 2)):
            return
        if threshold > 0:
            self._fit(min(fresh, 2 * _BLOCK), fresh, threshold)
        self._fitted = count
        readings = self._history.last(_KEPT)
        if count >= 64 and count - self._searched >= min(self._searched // 2, _PERIOD_EVERY):
            self._period, self._searched = season.find_period(readings), count
        if self._period:
            self._cycle = season.fold(readings, self._period)

    def forget(self) -> None:
        """Go back to a hold, and learn afresh from the readings to come."""
        self.weights, self._gram, self._moment = map(np.zeros_like, (self.weights, self._gram, self._moment))
        self._examples, self._fitted, self._period = 0.0, self._history.count, 0

    def _seasonal(self, phases: NDArray[np.intp], threshold: float) -> tuple[Floats, Floats]:
        """The cycle's height, and its change until each knot. `phases` count from when it was folded."""
        heights = in_thresholds(self._cycle[(phases + _NOW_AND_KNOTS) % self._period], threshold)
        return heights[0], heights[1:] - heights[0]

    def _fit(self, targets: int, fresh: int, threshold: float) -> None:
        """Add the examples whose outcomes are the last `targets` readings, and solve."""
        origins = min(targets + KNOTS[-1], self._history.count)
        readings = self._history.last(origins + _PAST - 1, padded=True)
        latest, index = readings[-origins:], np.arange(origins)
        features = np.zeros((len(KNOTS), origins, _FEATURES))
        features[:, :, :_RECENT] = _recent(sliding_window_view(readings, _PAST), threshold)
        if self._period:
            features[:, :, -2], features[:, :, -1] = self._seasonal(index + fresh - origins + 1, threshold)
        outcome = index + _AGES
        moves = in_thresholds(latest.take(outcome, mode="clip") - latest, threshold)
        misses = 1 + 1.5 * (moves - (features @ self.weights[:, :, None])[:, :, 0]) ** 2
        weights = ((origins - targets <= outcome) & (outcome < origins)) / (
            misses + 0.001 * np.vecdot(features, features)
        )
        weights[1:] /= np.maximum.accumulate(misses[:-1])
        weighted = features.transpose(0, 2, 1) * weights[:, None, :]
        kept = math.exp(-targets / _MEMORY)
        self._gram = kept * self._gram + weighted @ features
        self._moment = kept * self._moment + (weighted @ moves[:, :, None])[:, :, 0]
        self._examples = kept * self._examples + targets
        # Examples overlap more at later knots, so they are weaker evidence there and the ridge is higher.
        system = self._gram.copy()
        system[:, _DIAGONAL, _DIAGONAL] *= 1 + 25 * _AGES**0.5 / self._examples
        system[:, _DIAGONAL, _DIAGONAL] += 0.5 * _AGES**0.25
        self.weights = np.linalg.solve(system, self._moment[:, :, None])[:, :, 0]


def best_centre(readings: Floats, silent_share: float) -> float:
    """The constant forecast with the least squared error when all but `silent_share` of readings are sent.

    The silent readings are then a run of the sorted ones, and the centre is their mean. Trying every run
    finds the global optimum, of which a skewed density can have several local ones.
    """
    ordered = np.sort(readings)
    middle = float(ordered[len(ordered) // 2])
    scale = float(np.abs(ordered - middle).max()) or 1.0
    scaled = (ordered - middle) / scale
    run = max(math.ceil(silent_share * len(ordered)), 1)
    sums, squares = (np.concatenate([[0], np.cumsum(terms)]) for terms in (scaled, scaled**2))
    first = int(np.argmin(squares[run:] - squares[:-run] - (sums[run:] - sums[:-run]) ** 2 / run))
    kept = ordered[first : first + run]
    return float(kept[0] + (kept - kept[0]).mean())


def _recent(pasts: Floats, threshold: float) -> Floats:
    """The features that all knots share, from the last axis of `pasts`."""
    scaled = in_thresholds((pasts - pasts[..., -1:]) @ _AVERAGES, threshold)
    return np.minimum(np.maximum(scaled, _LOWEST), _HIGHEST)


def in_thresholds(values: Floats, threshold: float, limit: float = _FAR) -> Floats:
    """`values` over `threshold`, held within ±`limit` so that nothing overflows."""
    return np.minimum(np.maximum(values, -limit * threshold), limit * threshold) / threshold
