"""The model of the sensors' offsets: whether the sums' spread is theirs, or may be a shape.

A sum is the window's mean, plus its row times the shape, plus its sensor's lasting offset, plus noise.
The sums are anonymous, but their deciles can be followed from window to window. Offsets keep the deciles
in proportion, and noise shakes them.

The solver fails on a shape only if noise or offsets blur it. When it fails although the noise is slight,
the spread is therefore put down to offsets. Otherwise it may hide a shape that repeats in every window.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from hushwire.arrays import Floats

MEMORY_WINDOWS = 16
SLIGHT_NOISE = 0.17
"""Of the spread. With less noise, and no offsets, the solver finds most shapes in a large fleet."""
SLIGHT_NOISE_PER_ROOT = 0.025
"""A small fleet bears less: this, times the square root of its size."""
SPREAD_OUT = 2.0
"""Sums that are spread so many times more than in any recent window have something new in them."""
_DECILES = np.linspace(0.1, 0.9, 9)
_DECILES_DEVIATION = 0.77  # the standard deviation of a standard normal's deciles


class Spread(NamedTuple):
    """What the model makes of one window."""

    shape: float
    """The standard deviation that a shape may have given the sums."""
    unusual: bool


class Offsets:
    """Follows the windows in order. Sums from which offsets were removed need a model of their own."""

    def __init__(self) -> None:
        self._pattern: Floats | None = None  # the last deciles, less their mean and scaled to unit deviation
        self._spreads: deque[float] = deque(maxlen=MEMORY_WINDOWS)
        self._noises: deque[float] = deque(maxlen=MEMORY_WINDOWS)  # as shares of the spread

    def explain(self, sums: Floats) -> Spread:
        """Take the next window's finite sums, at least one."""
        deciles = np.quantile(sums, _DECILES)
        deviation = float(deciles.std())
        before, self._pattern = self._pattern, (deciles - deciles.mean()) / (deviation or 1)
        if before is not None:
            # Noise of deviation σ moves a decile of m sums by about σ / √m, in each of two windows.
            self._noises.append(float((self._pattern - before).std()) * math.sqrt(len(sums) / 2))

        spread = deviation / _DECILES_DEVIATION
        unusual = spread > SPREAD_OUT * max(self._spreads, default=math.inf)
        if unusual:
            self._spreads.clear()
        self._spreads.append(spread)
        noisy = min(self._noises, default=0) > min(SLIGHT_NOISE, SLIGHT_NOISE_PER_ROOT * math.sqrt(len(sums)))
        # A shape that repeats is in every window since it began, so the least spread limits it.
        return Spread(min(self._spreads) if noisy or unusual else 0.0, unusual)
