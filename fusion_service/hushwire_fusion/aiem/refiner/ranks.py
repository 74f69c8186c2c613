"""Matching a complete set of packets by sorting, with neighbouring ranks pooled.

The paper's EM matches packets to rows by sorting, and solves least squares. Where predictions lie
closer together than the noise, sorting absorbs most of the misfit, so EM crawls, stops in small
local minima, and leaves residuals that understate the noise.

Summing the matched equations over cells a few noise deviations wide cures all three. Swaps inside
a cell change nothing, so the sums are an ordinary regression with independent errors: its solution
is a Gauss–Newton step, its residuals measure the noise, and its covariance is honest. When the
noise is small enough to leave one row in each cell, this is the paper's EM.
"""

import math

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.packets import Packets, cells
from hushwire_fusion.aiem.refiner.em import Match

_CELL_DEVIATIONS = 3.0
_STRAY_DEVIATIONS = 4.5
_STRAY_SHARE = 0.12  # of the whole misfit; strays inflate the noise, and so can pass the test above
# The misfit left by a wrong answer is smooth, so it has few degrees of freedom however many packets
# there are. The count is set so that leads between wrong answers are exponential, with mean about 1.
_CHANCE_FREEDOM = 16


class Ranks:
    """It needs a packet for every row, and more rows than columns."""

    longest_step = math.inf
    steady = math.log(2)

    def __init__(self, basis: Basis, packets: Packets) -> None:
        self.basis, self.packets = basis, packets
        self._widest = packets.spread * 3 / (basis.n + 4)  # leaves more cells than unknowns

    def match(self, u: Floats, noise: float) -> Match:
        rows, m, n = self.basis.rows, self.basis.m, self.basis.n
        matched = rows.take(rows.dot(u).argsort(), axis=0)
        predicted = matched.dot(u)
        starts, counts = cells(predicted, min(_CELL_DEVIATIONS * noise, self._widest))
        misfits = self.packets.values - predicted
        sums, pooled = np.add.reduceat(matched, starts), np.add.reduceat(misfits, starts)
        sizes = counts.astype(np.float64)
        means = sums.T / sizes

        squares = float(misfits.dot(misfits))
        freedom = max(len(starts) - n - 2, 0.5)
        pooled_squares = float(pooled.dot(pooled / sizes))
        variance = max(pooled_squares / freedom, squares / (m - n), self.packets.resolution**2)
        largest_usual = min(_STRAY_DEVIATIONS**2 * variance, squares * (_STRAY_SHARE + 10 / m))
        furthest = max(misfits.item(misfits.argmax()), -misfits.item(misfits.argmin()))
        return Match(
            evidence(self.basis, self.packets, squares),
            means.dot(sums),
            means.dot(pooled),
            variance * freedom,
            freedom,
            # A wrong u also looks like noise, but then a step explains a good share of every cell's misfit.
            tolerance=min(max(n, len(starts) / 8), 8 * n),
            # Noise widens the packets' distribution, which biases a fit by up to about σ² / spread.
            bias=(variance / self.packets.spread) ** 2 / n,
            strays=float(furthest * furthest > largest_usual),
        )

    def residual(self, u: Floats) -> float:
        misfits = self.basis.rows.dot(u)
        misfits.sort()
        misfits -= self.packets.values
        return math.sqrt(misfits.dot(misfits) / len(misfits))


def evidence(basis: Basis, packets: Packets, squares: float) -> float:
    """The log-likelihood of a sum of squared residuals, with the noise unknown."""
    freedom = min(max(basis.m - basis.n - 1, 1), 5 * basis.n + 1, _CHANCE_FREEDOM)
    return -freedom / 2 * math.log(max(squares, basis.m * packets.resolution**2))
