"""Orders of the groups, built from both ends of the sorted values inwards.

A group of known size takes the next block of values. That is likely if the block is no wider than the
noise, if it ends at a gap, and if its mean is where the groups placed so far predict. Each partial order
keeps that prediction in a Kalman filter, and only the likeliest orders go on. Sizes say much when few
packets are lost, and then this finds in milliseconds what random walks need seconds for.
"""

import math
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_fusion.aiem.starts.moments import Singles

_MOST_VALUES = 4096
_CLUSTERING_STEPS = 8
_CLUSTER_SHRINKAGE = 2.5  # k-means splits lone groups, so its variance is about this much too small
_BLOCK_ERROR = 0.5  # of the noise: where groups overlap, a block's mean misses its centre by about this
_WIDTH_DOUBT = 0.1  # in the logarithm of a block's variance, beyond sampling
_SPARE_LEVELS = 3  # this long after the unknowns are fixed, wrong orders have begun to show
_NARROWEST = 16


class _Blocks(NamedTuple):
    """For each position in the values and each group: the block that the group would take from there."""

    ends: NDArray[np.intp]
    means: Singles
    variances: Singles
    costs: Singles


class Beam:
    """The centres are `origin + rows @ ξ`. `values` are sorted, and `lost` is the share that is missing."""

    def __init__(self, rows: Floats, origin: Floats, shares: Floats, values: Floats, lost: float) -> None:
        self._rows, self._origin = rows.astype(np.float32), origin.astype(np.float32)
        self._dual = rows * shares[:, None]
        count = min(len(values), _MOST_VALUES)
        self._values = values[((np.arange(count) + 0.5) * (len(values) / count)).astype(int)]
        self._sums = np.r_[0, np.cumsum(self._values)], np.r_[0, np.cumsum(self._values**2)]
        sizes, variance = shares * count, self._noise_variance(len(shares))
        slack = math.sqrt(0.01 + 1.5 * lost * sizes.mean() * count / len(values))
        # A gap is measured against the spacing at the middle of a group.
        gaps = np.log1p(np.r_[1, np.diff(self._values), 1] * (sizes.mean() / (4 * math.sqrt(variance))))
        self._sides = [self._blocks(sign * sizes, gaps, slack, variance) for sign in (1, -1)]

    def search(self, width: int, keep: int, deadline: float) -> Floats:
        """The ξ of the `keep` likeliest orders, following `width` of them at a time."""
        rows, (groups, n) = self._rows, self._rows.shape
        # The values have mean 0 and variance 1, and so have the centres.
        level = self._dual.sum(axis=0)
        covariance = ((np.eye(n) - 0.999 * np.outer(level, level) / max(level @ level, 1e-9)) / n).astype(
            np.float32
        )[None]
        centres, doubts = self._origin[None], np.vecdot(rows @ covariance[0], rows)[None]
        costs, taken = np.zeros((1, 1), np.float32), np.zeros((1, groups), np.float32)
        positions = np.array([[0, len(self._values)]])
        for placed in range(groups):
            side = placed % 2
            block = _Blocks(*(table[positions[:, side]] for table in self._sides[side]))
            misses, variances = block.means - centres, doubts + block.variances
            totals = (
                costs + taken + block.costs + (misses * misses / variances + np.log(variances)) / 2
            ).ravel()
            late = time.monotonic() > deadline
            most = _NARROWEST if late else max(width >> max(placed - n - _SPARE_LEVELS + 2, 0), _NARROWEST)
            most = min(most, len(costs) * (groups - placed))
            chosen = np.argpartition(totals, most - 1)[:most]
            parent, group = np.divmod(chosen, groups)

            variance, covariance = variances.ravel()[chosen, None], covariance[parent]
            gain = np.einsum("wij,wj->wi", covariance, rows[group])
            links = gain @ rows.T
            centres = centres[parent] + links * (misses.ravel()[chosen, None] / variance)
            doubts = np.maximum(doubts[parent] - links * links / variance, 0)
            covariance -= gain[:, :, None] * (gain / variance)[:, None]
            costs, taken, positions = totals[chosen, None], taken[parent], positions[parent]
            taken[np.arange(most), group] = np.inf
            positions[:, side] = block.ends.ravel()[chosen]
        return (centres[costs[:, 0].argsort()[:keep]] - self._origin) @ self._dual

    def _moments(self, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """The mean and variance of the values between two positions, in either order."""
        counts = np.where(ends == starts, 1, ends - starts)
        first, second = ((sums[ends] - sums[starts]) / counts for sums in self._sums)
        return first, second - first * first

    def _noise_variance(self, groups: int) -> float:
        """From k-means with free centres. It is never too small for single precision."""
        values = self._values
        edges = np.unique(np.linspace(0, len(values), groups + 1).astype(np.intp))
        for _ in range(_CLUSTERING_STEPS):
            means, variances = self._moments(edges[:-1], edges[1:])
            edges = np.unique(np.r_[0, values.searchsorted((means[1:] + means[:-1]) / 2), len(values)])
        return max(_CLUSTER_SHRINKAGE * float(np.median(variances)), 1e-4)

    def _blocks(self, sizes: Floats, gaps: Floats, slack: float, variance: float) -> _Blocks:
        """Blocks of about these signed sizes. Each ends at the widest gap that lost packets could excuse."""
        positions = np.arange(len(gaps))
        shifts = np.arange(-int(3 * slack), int(3 * slack) + 1)
        strains = (shifts / slack) ** 2 / 2
        nearby = (positions[:, None] + shifts).clip(0, len(gaps) - 1)
        best = (2 * gaps[nearby] - strains).argmax(axis=1)
        due = (positions[:, None] + np.rint(sizes).astype(np.intp)).clip(0, len(gaps) - 1)
        ends = nearby[positions, best][due]
        means, variances = self._moments(positions[:, None], ends)
        widths = np.maximum(variances / variance, 1)
        costs = (
            strains[best][due] - gaps[ends] + np.log(widths) ** 2 / (4 / np.abs(sizes) + 2 * _WIDTH_DOUBT**2)
        )
        errors = _BLOCK_ERROR**2 * variance * widths
        return _Blocks(ends, means.astype(np.float32), errors.astype(np.float32), costs.astype(np.float32))
