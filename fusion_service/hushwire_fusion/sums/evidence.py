"""The test that a window's shape must pass on a real fleet."""

import math

import numpy as np
from numpy.typing import NDArray

from hushwire.sums import SUM_PRECISION
from hushwire_fusion.aiem import Solution
from hushwire_fusion.sums.job import Job

Floats = NDArray[np.float64]

EVIDENCE = 8.0
"""The log-likelihood by which a shape must beat sensors that merely disagree."""


def convincing(job: Job, sums: Floats, solution: Solution, moved: float) -> bool:
    """Whether a fitted shape explains the sums better than sensors that merely disagree.

    The solver assumes that all sensors see one signal. Real ones have offsets, and some shape always fits
    those tolerably. The rival here is a smooth density of the sums. A shape much larger than the movement
    of the windows' means is unlikely, so it must beat a finer rival, and by more.
    """
    kept = min(len(sums), 256)
    sample = np.sort(sums)[((np.arange(kept) + 0.5) * len(sums) / kept).astype(int)]
    centres, shares = job.rows @ solution.x, job.counts / job.expected
    spread = math.sqrt(np.cov(centres, aweights=shares, ddof=0))
    noise = max(solution.residual, SUM_PRECISION * np.abs(centres).max())
    if spread <= noise:
        return False
    surprise = max(float(solution.x.std()) / max(moved, 1e-3 * spread), 1)
    width = spread * max(0.6 / surprise, 0.2)
    floor = 0.01 / spread  # so that neither is ruled out by a stray
    fit = _density(sample, centres, shares, noise) + floor
    rival = _density(sample, sample, np.full(kept, 1 / kept), width) + floor
    return bool(np.log(fit / rival).sum() > EVIDENCE + 3 * math.log(surprise))


def _density(points: Floats, centres: Floats, shares: Floats, width: float) -> Floats:
    z = np.clip((points[:, None] - centres) / width, -20, 20)
    density: Floats = np.exp(-z * z / 2) @ shares / (math.sqrt(2 * math.pi) * width)
    return density
