"""The search, EM and verdict for a matrix of shared rows."""

import time

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_fusion.aiem.shared_rows.mixture import Fits, Mixture
from hushwire_fusion.aiem.shared_rows.search import Search
from hushwire_fusion.aiem.solution import Solution
from hushwire_fusion.aiem.verdict import SYMMETRIC

ROWS_PER_UNKNOWN = 6
"""More distinct rows than this for each unknown overlap too much for a mixture to help."""
UNEVENNESS = 10
"""A group this many times smaller than another is hard to tell from strays."""
CANDIDATES = 6
WIDE_CANDIDATES = 48
VALUES_PER_GROUP = (16, 64)
"""Candidates are sifted, and the best then compared, on this many order statistics for each group."""
CLEAR_LEAD = 30.0
"""A lead in log-likelihood that can end the search early."""
TIE = 5.0
"""A smaller lead than this leaves two answers open."""
BLUR = 0.4
"""Noise beyond this part of the values' spread merges the groups."""
COUNTABLE = 0.1
"""Noise beyond this part of the values' spread hides the size of each group."""


def prepare(A: Floats) -> "SharedRows | None":
    """A solver for A if it is a few distinct rows, each shared by several sensors; otherwise None."""
    m, n = A.shape
    most = min(ROWS_PER_UNKNOWN * n, m // 3) if m >= 6 * n else min(2 * n, 2 * m // 3)
    if len(set(map(tuple, A[: most + 1].tolist()))) > most:
        return None
    order = np.lexsort(A.T)
    firsts = np.flatnonzero(np.r_[True, np.diff(A[order], axis=0).any(axis=1)])
    counts = np.diff(firsts, append=m)
    if len(counts) > most or counts.max() > UNEVENNESS * counts.min():
        return None
    return SharedRows(A[order[firsts]], counts)


class SharedRows:
    """Solves y = shuffle(A x) + noise, where A has `counts[g]` copies of `rows[g]` and full column rank.

    The work is done on standardised values, in coordinates ξ for which the rows are orthonormal.
    """

    def __init__(self, rows: Floats, counts: NDArray[np.int64]) -> None:
        self._sensors = int(counts.sum())
        self._shares = counts / self._sensors
        root = np.sqrt(self._shares)[:, None]
        orthonormal, triangle = np.linalg.qr(rows * root)
        self._basis = orthonormal / root
        self._to_x = np.linalg.inv(triangle)
        self._level = self._shares @ self._basis  # the ξ whose centres are nearest to all ones

        # Rows that a linear map can permute give several answers with the same centres. Only the groups'
        # sizes can tell those apart, and nothing can if the map keeps the sizes too.
        self._symmetric = _has_twins(self._basis @ np.linalg.pinv(self._basis))
        self._ambiguous = self._symmetric and _has_twins(self._basis @ self._basis.T + self._shares)

        # Each further unknown makes the true order about three times harder to come across; a level is free.
        unknowns = rows.shape[1] - np.allclose(self._basis @ self._level, 1)
        effort = int(40 * 3.3 ** max(unknowns, 2))
        self._steps = int(np.clip(np.sqrt(effort) / 7, 6, 150))
        self._starts = min(effort // self._steps, 512)
        self._rounds = -(-effort // (self._steps * self._starts))

    def solve(self, y: Floats, deadline: float) -> Solution:
        """Estimate x from finite values, some lost or stray. `deadline` is on `time.monotonic`."""
        y = np.sort(y)
        core = self._without_strays(y)
        middle = core.mean()
        resolution = max(1e-14 * np.abs(core).max(), 1e-150)
        spread = max(core.std(), 1e3 * resolution)
        origin = (self._basis @ self._level - 1) * (middle / spread)
        values = np.clip(y - middle, -1e9 * spread, 1e9 * spread) / spread
        # Losses and repeats can cancel in the count, so even a full set is allowed a little of each.
        looseness = min(abs(len(y) / self._sensors - 1) + 0.05, 0.9)
        mixture = Mixture(self._basis, origin, self._shares, values, looseness, resolution / spread)
        search = Search(self._basis, origin, self._shares, (core - middle) / spread)

        fits, reason = self._find(search, mixture, deadline)
        best = mixture.refine(fits[:1], steps=6, tolerance=0.05)
        covariance, objection = self._judge(mixture, best, fits)
        reason = reason or objection
        if reason:
            covariance += np.eye(len(covariance)) / len(covariance)
        return Solution(
            x=self._to_x @ (spread * best.ξ[0] + middle * self._level),
            stderr=spread * np.sqrt(((self._to_x @ covariance) * self._to_x).sum(axis=1)),
            trusted=not reason,
            residual=float(spread * best.σ[0]),
            reason=reason,
        )

    def _without_strays(self, y: Floats) -> Floats:
        """The sorted values, less any that are beyond the rows' reach or, where groups are large, lonely."""
        low, high = y[len(y) // 8], y[-1 - len(y) // 8]
        leverage = (self._basis**2).sum(axis=1)
        reach = 3 * (high - low) * leverage.max() / max(leverage.min(), 0.01)
        y = np.compress((y >= low - reach) & (y <= high + reach), y)
        company = int(len(y) * self._shares.min() / 3)
        if company < 2:
            return y
        spans = np.pad(y[company:] - y[:-company], company, constant_values=np.inf)
        loneliness = np.minimum(spans[company:], spans[:-company])
        usual = np.partition(loneliness, len(y) * 3 // 4)[len(y) * 3 // 4]
        return np.compress(loneliness <= 8 * usual, y)

    def _find(self, search: Search, mixture: Mixture, deadline: float) -> tuple[Fits, str | None]:
        """The best distinct fits, best first, and why the first may not be the best there is.

        A clear winner ends the search at once. Otherwise it runs its rounds and then a wide one, which
        refines many more candidates; while the best leaves too much unexplained, it goes on, twice more.
        """
        rng = np.random.default_rng(0)
        packets = len(mixture.values)
        coarse, fine = (mixture.thinned(values * len(self._shares)) for values in VALUES_PER_GROUP)
        jitter = np.minimum(np.sqrt(max(1 - packets / self._sensors, 0) / (packets * self._shares)), 0.7)
        may_hurry = not self._symmetric and jitter.max() < 0.15

        def refined(ξ: Floats) -> Fits:
            return coarse.refine(coarse.start(ξ), steps=8, tolerance=0.5 * coarse.weight).ranked()

        pool: Fits | None = None
        for done in range(3 * self._rounds + 1):
            wide = done > 0 and done % self._rounds == 0
            starts, keep = (max(self._starts, 512), WIDE_CANDIDATES) if wide else (self._starts, CANDIDATES)
            found = refined(search.explore(starts, self._steps, keep, jitter * (done > 0), rng))
            improved = pool is None or found.loglik[0] > pool.loglik[0]
            pool = _distinct(found if pool is None else found + pool)
            if improved or wide:
                rivals = np.vstack([search.around(pool.ξ[0], self._starts, keep, rng), -pool.ξ[0]])
                pool = _distinct(pool + refined(rivals))
                close = pool[pool.loglik > pool.loglik[0] - CLEAR_LEAD - 3 * coarse.weight]
                fits = _distinct(fine.refine(close[: 2 * CANDIDATES], steps=30, tolerance=0.05))
                unexplained = mixture.unexplained(fits[:1])

            distant = ((pool.ξ - pool.ξ[0]) ** 2).sum(axis=1) > 0.1
            lead = pool.loglik[0] - pool.loglik[distant].max(initial=-np.inf)
            clear = may_hurry and lead > max(CLEAR_LEAD, 0.1 * packets) and unexplained == 0
            if clear or (done >= self._rounds and unexplained <= lead / 2):
                return fits, None
            if time.monotonic() > deadline:
                return fits, "time ran out before the search had finished"
        return fits, "no answer explains the packets"

    def _judge(self, mixture: Mixture, best: Fits, fits: Fits) -> tuple[Floats, str | None]:
        """The covariance of the best ξ, rivals included, and any reason not to trust it."""
        groups, size = self._basis.shape
        packets = len(mixture.values)
        local = mixture.covariance(best)
        if packets <= size or packets < min(3 * groups, self._sensors / 2):
            return np.eye(size), "there are too few packets to check an answer"
        if self._ambiguous:
            return np.eye(size), SYMMETRIC
        if self._symmetric and (packets != self._sensors or best.σ[0] > COUNTABLE):
            return np.eye(size), "the weights are symmetric but for their counts, which loss or noise hides"
        if local is None:
            return np.eye(size), "the packets do not determine every component"

        # Rivals count with the square root of their odds: the likelihood is itself an approximation.
        gaps, leads = fits.ξ - fits.ξ[0], fits.loglik[0] - fits.loglik
        odds = np.exp(-leads / 2)
        apart = (gaps**2).sum(axis=1) > max(25 * np.trace(local), 0.01)
        covariance = local + (gaps.T * odds) @ gaps / (1 + odds[apart].sum())
        if (leads[apart] < TIE).any():
            return covariance, "two different answers fit about equally well"
        if groups > 1 and best.σ[0] > BLUR:
            return covariance, "noise hides which packets belong to which row"
        return covariance, None


def _has_twins(products: Floats) -> bool:
    """Whether two rows hold the same numbers in some order, as they do if a symmetry exchanges them."""
    return len(np.unique(np.sort(products, axis=1).round(6), axis=0)) < len(products)


def _distinct(fits: Fits) -> Fits:
    """The best few fits, best first, without those that only repeat a better one."""
    fits = fits.ranked()
    distances = np.linalg.norm(fits.ξ[:, None] - fits.ξ, axis=2)
    repeats = np.tril(distances < 0.1 * fits.σ, -1).any(axis=1)
    return fits[~repeats][: 4 * CANDIDATES]
