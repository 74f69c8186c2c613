"""What a channel asks of a threshold δ.

A channel sees a density through two numbers: the `share` of readings that are sent, P(|X| ≥ δ), and their
`energy` in units of the threshold, E[X²; |X| ≥ δ] / δ². Its `pressure` lies in [−1, 1], falls as δ widens,
and crosses zero at the best threshold. Its `smoothing` scales the default bandwidth: smoothing widens a
threshold, which costs little near a flat minimum of the error but leaves part of a budget unspent.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hushwire.errors import InputError

MAX_SENSORS = 1_000_000

# Where a gap in the samples leaves a range of thresholds that spend the budget exactly, take the narrowest.
_TIE_BREAK = 1e-6
_NEGLIGIBLE = 1e-15
_CERTAIN = 1e100


@dataclass(frozen=True, slots=True)
class Budget:
    """Nothing is dropped, and the share `budget` of readings may be sent."""

    budget: float
    smoothing: ClassVar[float] = 0.5

    def pressure(self, share: float, energy: float) -> float:
        return (share - self.budget - _TIE_BREAK) / (share + self.budget + _TIE_BREAK)


@dataclass(frozen=True, slots=True)
class Collision:
    """A slot's packets are all lost when more than `capacity` of the `sensors` speak.

    With n sensors, capacity k and p = P(|X| ≥ δ), the mean squared error is

        J(δ) = E[X²] − E[X²; |X| ≥ δ] · BinomialCDF(k − 1; n − 1, p).
    """

    sensors: int
    capacity: int
    smoothing: ClassVar[float] = 0.85

    def pressure(self, share: float, energy: float) -> float:
        """Has the sign of −J′(δ). For two sensors that is the sign of E[X²; |X| ≥ δ] − δ² P(|X| < δ)."""
        spared = (self.sensors - self.capacity) * energy
        silenced = (1 - share) * self._cdf_over_pmf(share) if share < 1 else 0.0
        return (spared - silenced) / (spared + silenced)

    def delivery(self, share: float) -> float:
        """The chance that a packet gets through, BinomialCDF(k − 1; n − 1, p)."""
        if not 0 < share < 1:
            return float(share <= 0)
        ratio = self._cdf_over_pmf(share)
        if ratio == _CERTAIN:
            return 1.0
        n, k = self.sensors, self.capacity
        log_choices = math.lgamma(n) - math.lgamma(k) - math.lgamma(n - k + 1)
        return ratio * math.exp(log_choices + (k - 1) * math.log(share) + (n - k) * math.log1p(-share))

    def _cdf_over_pmf(self, share: float) -> float:
        """The binomial CDF at k − 1 over its last term. Both underflow in a large fleet; the ratio cannot."""
        if self.capacity == 1:
            return 1.0
        odds = (1 - share) / share if share > 0 else math.inf
        term = total = 1.0
        for others in range(self.capacity - 1, 0, -1):
            term *= odds * others / (self.sensors - others)
            total += term
            if not _NEGLIGIBLE < term < _CERTAIN:
                break
        return min(total, _CERTAIN)


Channel = Budget | Collision


def channel_for(sensors: int, capacity: int, budget: float | None) -> Channel:
    """The channel that the public options describe. One with room for every sensor has no limit."""
    for name, count in (("sensors", sensors), ("capacity", capacity)):
        if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_SENSORS:
            raise InputError(f"{name} must be a whole number from 1 to {MAX_SENSORS:,}, not {count!r}")
    if budget is None:
        return Collision(int(sensors), int(capacity)) if capacity < sensors else Budget(1.0)
    if not isinstance(budget, int | float | np.floating) or not 0 < budget <= 1:
        raise InputError(f"budget must be a share above 0 and at most 1, not {budget!r}")
    return Budget(float(budget))
