"""The search, EM and verdict for a matrix of shared rows."""

import time

import numpy as np
from numpy.typing import NDArray

from hushwire_fusion.aiem.shared_rows.mixture import Fits, Floats, Mixture
from hushwire_fusion.aiem.shared_rows.search import Search
from hushwire_fusion.aiem.solution import Solution

ROWS_PER_UNKNOWN = 6
"""More distinct rows than this for each unknown overlap too much for a mixture to help."""
CANDIDATES = 6
WIDE_CANDIDATES = 48
VALUES_PER_GROUP = (16, 64)
"""Candidates are sifted, and the best then compared, on this many order statistics for each group."""
CLEAR_LEAD = 30.0
"""A lead in log-likelihood that ends the search early."""
TIE = 5.0
"""A smaller lead than this leaves two answers open."""


def prepare(A: Floats) -> "SharedRows | None":
    """A solver for A if it is a few distinct rows, shared by 1.5 sensors or more on average; else None."""
    most = min(ROWS_PER_UNKNOWN * A.shape[1], 2 * len(A) // 3)
    if len(set(map(bytes, A[: most + 1] + 0.0))) > most:
        return None
    order = np.lexsort(A.T)
    firsts = np.flatnonzero(np.r_[True, np.diff(A[order], axis=0).any(axis=1)])
    return SharedRows(A[order[firsts]], np.diff(firsts, append=len(A))) if len(firsts) <= most else None


class SharedRows:
    """Solves y = shuffle(A x) + noise, where A has `counts[g]` copies of `rows[g]` and full column rank."""

    def __init__(self, rows: Floats, counts: NDArray[np.int64]) -> None:
        self._rows = rows
        self._sensors = int(counts.sum())
        self._shares = counts / self._sensors
        root = np.sqrt(self._shares)[:, None]
        orthonormal, triangle = np.linalg.qr(rows * root)
        self._basis = orthonormal / root
        self._to_x = np.linalg.inv(triangle)
        self._level = self._shares @ self._basis  # the ξ whose centres are nearest to all ones

        # Measured: each further unknown makes the true order about three times harder to come across.
        size = rows.shape[1] - np.allclose(self._basis @ self._level, 1)
        effort = int(40 * 3.3 ** max(size, 2))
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
        astray = abs(len(y) - self._sensors) / self._sensors
        looseness = min(astray + 0.05, 0.9)
        mixture = Mixture(self._basis, origin, self._shares, values, 1.0, looseness, resolution / spread)

        search = Search(self._basis, origin, self._shares, (core - middle) / spread)
        fits, reason = self._find(search, mixture, deadline)
        best = mixture.refine(fits[:1], steps=6, tolerance=0.05)
        covariance = mixture.covariance(best)
        if covariance is None:
            covariance, reason = np.eye(len(self._level)), "the packets do not determine every component"

        # Rivals count with the square root of their odds: the likelihood is itself an approximation.
        gaps, leads = fits.ξ - fits.ξ[0], fits.loglik[0] - fits.loglik
        odds = np.exp(-leads / 2)
        apart = (gaps**2).sum(axis=1) > max(25 * np.trace(covariance), 0.01)
        if not reason and (leads[apart] < TIE).any():
            reason = "two different answers fit about equally well"
        if len(y) <= len(self._level):
            reason = "there are too few packets to check an answer"
        covariance = covariance + (gaps.T * odds) @ gaps / (1 + odds[apart].sum())
        if reason:
            covariance += np.eye(len(self._level)) / len(self._level)
        return Solution(
            x=self._to_x @ (spread * best.ξ[0] + middle * self._level),
            stderr=spread * np.sqrt(((self._to_x @ covariance) * self._to_x).sum(axis=1)),
            trusted=not reason,
            residual=float(spread * best.σ[0]),
            reason=reason,
        )

    def _without_strays(self, y: Floats) -> Floats:
        """The sorted values, less any that are far out or, where groups are large, lonely."""
        low, high = y[len(y) // 8], y[-1 - len(y) // 8]
        y = np.compress((y >= low - 3 * (high - low)) & (y <= high + 3 * (high - low)), y)
        company = int(len(y) * self._shares.min() / 3)
        if company < 2:
            return y
        spans = np.pad(y[company:] - y[:-company], company, constant_values=np.inf)
        loneliness = np.minimum(spans[company:], spans[:-company])
        usual = np.partition(loneliness, len(y) * 3 // 4)[len(y) * 3 // 4]
        return np.compress(loneliness <= 8 * usual, y)

    def _find(self, search: Search, mixture: Mixture, deadline: float) -> tuple[Fits, str | None]:
        """The best distinct fits, best first, and why the first may not be the best there is.

        A clear winner ends the search at once. Otherwise it runs its rounds and then one that refines many
        more candidates; if the best still leaves too much unexplained, all that is done again, twice.
        """
        rng = np.random.default_rng(0)
        coarse, fine = (mixture.thinned(values * len(self._shares)) for values in VALUES_PER_GROUP)

        def refined(ξ: Floats) -> Fits:
            return coarse.refine(coarse.start(ξ), steps=8, tolerance=0.5 * coarse.weight).ranked()

        pool: Fits | None = None
        for done in range(3 * self._rounds + 1):
            wide = done > 0 and done % self._rounds == 0
            keep = WIDE_CANDIDATES if wide else CANDIDATES
            found = refined(search.explore(self._starts, self._steps, keep, rng))
            improved = pool is None or found.loglik[0] > pool.loglik[0]
            pool = _distinct(found if pool is None else found + pool)
            if improved or wide:
                pool = _distinct(pool + refined(search.around(pool.ξ[0], self._starts, keep, rng)))
                close = pool[pool.loglik > pool.loglik[0] - CLEAR_LEAD - 3 * coarse.weight]
                fits = _distinct(fine.refine(close[: 2 * CANDIDATES], steps=30, tolerance=0.05))
                unexplained = mixture.unexplained(fits[:1])
            distant = ((pool.ξ - pool.ξ[0]) ** 2).sum(axis=1) > 0.1
            lead = pool.loglik[0] - pool.loglik[distant].max(initial=-np.inf)
            clear = lead > max(CLEAR_LEAD, 0.1 * len(mixture.values)) and unexplained == 0
            if clear or (done >= self._rounds and unexplained <= lead / 2):
                return fits, None
            if time.monotonic() > deadline:
                return fits, "time ran out before the search had finished"
        return fits, "no answer explains the packets"


def _distinct(fits: Fits) -> Fits:
    """The best few fits, best first, without those that only repeat a better one."""
    fits = fits.ranked()
    distances = np.linalg.norm(fits.ξ[:, None] - fits.ξ, axis=2)
    repeats = np.tril(distances < 0.1 * fits.σ, -1).any(axis=1)
    return fits[~repeats][: 4 * CANDIDATES]
