"""What a window's sums say whatever their order: its mean, and how far its slots may lie from that."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RECENT_LEVELS = 16
"""How many earlier windows `movement` looks at."""
MEMORY = 0.85
"""The weight of each earlier window, relative to the one after it."""


@dataclass(frozen=True)
class Level:
    """The mean and standard deviation of a window's sums."""

    mean: float
    spread: float
    typical: float
    """The median distance of a sum from the middle one."""
    doubt: float
    """The standard error that lost and surplus packets give the mean."""
    packets: int


def level_of(sums: NDArray[np.float64], expected: int) -> Level:
    """The level of at least one finite sum.

    A glitching sensor is part of the fleet's mean and a stray packet is not, but only the count of packets
    can tell them apart. So outliers are dropped readily from a surplus, and hardly ever from a full set.
    """
    middle = float(np.median(sums))
    distances = np.abs(sums - middle)
    typical, scale = np.quantile(distances, [0.5, 0.75], method="lower").tolist()
    if len(sums) > expected:
        limit = 5 * scale
    elif 20 <= len(sums) < expected:
        limit = max(50 * scale, 8 * abs(middle))
    else:
        limit = 1e4 * max(scale, abs(middle))
    kept = sums[distances <= (limit or np.inf)]
    mean, spread = float(kept.mean()), float(kept.std())
    if len(sums) == expected:
        return Level(mean, spread, typical, 0.0, len(sums))
    # Outliers that were kept may be strays, and those dropped beyond the surplus may be sensors.
    outlying = kept[np.abs(kept - middle) > 5 * scale] - middle
    uncertain = abs(len(sums) - expected) + len(sums) - len(kept)
    doubt = math.hypot(spread * math.sqrt(uncertain), outlying.sum()) / len(kept)
    return Level(mean, spread, typical, doubt, len(sums))


def movement(levels: NDArray[np.float64], slots: int) -> float:
    """The RMS distance of a window's slots from their mean, judged by two or more means ending with its own.

    Take the signal to be a ramp plus white noise. With n slots, d the step from one mean to the next and e
    the change in that step, the noise gives (n − 1)·e²/6 and the ramp (n² − 1)·d²/(12 n²). For a random
    walk this is nearly twice too large. A lively window raises the figure at once and quiet ones lower it
    slowly; a short history raises it too.
    """
    steps = np.diff(levels)
    bends = np.diff(steps) if len(steps) > 1 else steps
    squares = (slots - 1) / 6 * bends**2 + (1 - 1 / slots**2) / 12 * steps[-len(bends) :] ** 2
    usual = np.average(squares, weights=MEMORY ** np.arange(len(squares))[::-1])
    return math.sqrt(max(usual, (squares[-1] + usual) / 2) * (1 + 3 / len(squares) ** 2))
