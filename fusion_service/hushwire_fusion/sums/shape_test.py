"""The test that a window's shape must pass on a real fleet."""

import math

import numpy as np

from hushwire.arrays import Floats
from hushwire.protocol.sums import SUM_PRECISION
from hushwire_fusion.aiem import Solution
from hushwire_fusion.records import Job

EVIDENCE = 8.0
"""The log-likelihood by which a shape must beat sensors that merely disagree."""
SAMPLE = 256
"""The test looks at no more than this many order statistics."""


def convincing(job: Job, sums: Floats, solution: Solution, moved: float) -> bool:
    """Whether a fitted shape explains the sums better than sensors that merely disagree.

    The solver assumes that all sensors see one signal. Real ones have offsets, and some shape always fits
    those tolerably. So the fit must beat two kernel densities of the sums: a smooth one, for scattered
    offsets, and a fine one (leaving each sum out), for sensors in a few tight clusters. A shape much larger
    than `moved`, what the windows' means suggest, is unlikely, and is compared with narrower kernels.
    """
    size = min(len(sums), SAMPLE)
    sample = np.sort(sums)[((np.arange(size) + 0.5) * len(sums) / size).astype(int)]
    centres, shares = job.rows @ solution.x, job.counts / job.expected
    spread = math.sqrt(np.cov(centres, aweights=shares, ddof=0))
    rounding = SUM_PRECISION * float(np.abs(centres).max())
    noise = max(solution.residual, rounding)
    if spread <= noise:
        return bool(np.ptp(sample) <= rounding)
    surprise = max(float(solution.x.std()) / max(moved, spread / 20), 1)
    floor = 0.01 / spread  # so that a stray rules out nothing
    fit = _kernels(sample, centres, noise) @ shares + floor
    smooth = _kernels(sample, sample, spread * max(0.6 / surprise, 0.2)).mean(axis=1) + floor
    others = _kernels(sample, sample, noise * max(4 / surprise, 1))
    np.fill_diagonal(others, 0)
    fine = others.sum(axis=1) / (size - 1) + floor
    return bool(
        np.log(fit / smooth).sum() > EVIDENCE + 2.5 * math.log(surprise) and np.log(fit / fine).sum() > 0
    )


def _kernels(points: Floats, centres: Floats, width: float) -> Floats:
    z = np.clip((points[:, None] - centres) / width, -20, 20)
    return np.exp(-z * z / 2) / (math.sqrt(2 * math.pi) * width)
