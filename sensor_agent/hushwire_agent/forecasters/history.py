"""The readings that a forecaster learns from."""

import math
from array import array

import numpy as np

from hushwire.arrays import Floats

LARGEST = 1e300
"""Readings and errors are learned from as if no larger, so that their sums stay finite."""
FAR = 1e6
"""In thresholds, likewise."""
KEPT = 4096
PAST = 128
"""The made-up readings before the first: as many as a forecaster looks back."""

_TRIMMED_EVERY = 512


class History:
    """A sensor's latest readings, one for each slot. The first is repeated to give it a past."""

    def __init__(self) -> None:
        self.count = 0
        self._readings = array("d")

    def add(self, value: float) -> None:
        if not -LARGEST < value < LARGEST:
            value = math.copysign(LARGEST, value)
        if not self.count % _TRIMMED_EVERY:
            self._readings = self._readings[-KEPT:] or array("d", [value] * PAST)
        self._readings.append(value)
        self.count += 1

    def skip(self, slots: int) -> None:
        """Hold the last reading over missing ones, which keeps a cycle in phase."""
        for _ in range(min(slots, KEPT) if self.count else 0):
            self.add(self._readings[-1])

    def last(self, count: int, *, padded: bool = False) -> Floats:
        """A copy of at most `count` readings, oldest first; without the made-up past unless `padded`."""
        return np.frombuffer(self._readings[-(count if padded else min(count, self.count)) :])


def in_thresholds(values: Floats, threshold: float, limit: float = FAR) -> Floats:
    """`values` over `threshold`, held within ±`limit` so that nothing overflows."""
    return np.minimum(np.maximum(values, -limit * threshold), limit * threshold) / threshold
