"""EM for a complete set of packets, accelerated by pooling neighbouring ranks.

The paper's EM matches packets to rows by sorting, and solves least squares. Where predictions lie
closer together than the noise, sorting absorbs most of the misfit, so EM crawls, stops in small
local minima, and leaves residuals that understate the noise.

Summing the matched equations over cells a few noise deviations wide cures all three. Swaps inside
a cell change nothing, so the sums are an ordinary regression with independent errors: its solution
is a Gauss–Newton step, its residuals measure the noise, and its covariance is honest. When the
noise is small enough to leave one row in each cell, this is the paper's EM.
"""

import math
import time

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.candidates import INFLATION, Fit
from hushwire_fusion.aiem.packets import Packets, cells

_CELL_DEVIATIONS = 3.0
_MAX_STEPS = 12
_STRAY_DEVIATIONS = 4.5
_STRAY_SHARE = 0.12  # of the whole misfit; strays inflate the noise, and so can pass the test above
# The misfit left by a wrong answer is smooth, so it has few degrees of freedom however many packets
# there are. The count is set so that leads between wrong answers are exponential, with mean about 1.
_CHANCE_FREEDOM = 16


def refine(basis: Basis, packets: Packets, u: Floats, noise: float, deadline: float) -> Fit:
    """The fit reached from `u` and a guess at the noise. It needs a packet for every row, and m > n."""
    rows, y, m, n = basis.rows, packets.values, basis.m, basis.n
    widest = packets.spread * 3 / (n + 4)
    width = min(max(_CELL_DEVIATIONS * noise, widest / 16), widest)
    for _ in range(_MAX_STEPS):
        matched = rows.take(rows.dot(u).argsort(), axis=0)
        predicted = matched.dot(u)
        starts, counts = cells(predicted, width)
        sums = np.add.reduceat(matched, starts)
        misfits = np.add.reduceat(y - predicted, starts)
        means = sums.T / counts
        inverse = np.linalg.inv(means.dot(sums) + basis.ridge)
        gradient = means.dot(misfits)
        step = inverse.dot(gradient)
        u = u + step

        explained = float(gradient.dot(step))
        unexplained = float(misfits.dot(misfits / counts)) - explained
        variance = max(unexplained / max(len(starts) - n - 2, 0.5), packets.resolution**2)
        wanted = min(_CELL_DEVIATIONS * math.sqrt(variance), widest)
        # A wrong u also looks like noise, but then a step explains a good share of every cell's misfit.
        small_step = explained <= variance * min(max(n, len(starts) / 8), 8 * n)
        settled = small_step and wanted / 2 <= width <= 2 * wanted
        if settled or time.monotonic() > deadline:
            break
        width = max(wanted, width / 30)

    predicted = rows.dot(u)
    predicted.sort()
    misfits = y - predicted
    misfits *= misfits
    squares = float(np.add.reduce(misfits))
    variance = max(variance, squares / (m - n))
    # Noise widens the packets' distribution, which biases a fit by up to about σ² / spread.
    bias = variance / packets.spread
    covariance = inverse * (INFLATION * variance) + basis.identity * (bias**2 / n)
    largest_usual = min(_STRAY_DEVIATIONS**2 * variance, squares * (_STRAY_SHARE + 10 / m))
    strays = np.maximum.reduce(misfits) > largest_usual
    noise, residual = math.sqrt(variance), math.sqrt(squares / m)
    return Fit(u, covariance, evidence(basis, packets, squares), noise, residual, strays)


def evidence(basis: Basis, packets: Packets, squares: float) -> float:
    """The log-likelihood of a sum of squared residuals, with the noise unknown."""
    freedom = min(basis.m - basis.n, 5 * basis.n + 1, _CHANCE_FREEDOM)
    return -freedom / 2 * math.log(max(squares, basis.m * packets.resolution**2))
