"""The paper's forecast: one centre, whatever the latest reading was."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hushwire.arrays import Floats
from hushwire.settings import FleetSettings
from hushwire_agent.forecasters.history import History

_FEWEST_READINGS = 2000
_LONGEST_PAUSE = 256
"""In readings. A young sensor's centre is renewed whenever it has a quarter more."""


class Constant:
    renews = False

    def __init__(self, history: History, settings: FleetSettings) -> None:
        self._history, self._readings = history, max(settings.buffer, _FEWEST_READINGS)
        self._silent_share = 1 - settings.budget if settings.channel == "budget" else 1
        self._centre, self._centred = 0.0, 0

    def learn(self, threshold: float) -> None:
        count = self._history.count
        if count and count - self._centred >= min(self._centred // 4, _LONGEST_PAUSE):
            self._centre = best_centre(self._history.last(self._readings), self._silent_share)
            self._centred = count

    def forecast(self, value: float, threshold: float) -> Sequence[float]:
        return [self._centre - value]

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The centre is soon found again."""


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
