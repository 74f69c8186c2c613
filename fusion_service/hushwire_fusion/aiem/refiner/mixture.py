"""Matching by likelihood, for lost or stray packets and for shared rows.

Ranks mean little once packets go missing, so each packet is taken as a draw from

    p(y) = (1 − ε) · meanᵢ Normal(y; (A x)ᵢ, σ²) + ε · Cauchy(y).

Predictions and packets are pooled in cells at most σ / 2 wide, so a step costs time linear in their
number however many lie within σ of each other.

Plain EM crawls where predictions overlap. So the regression's information counts each packet only by
the share of its pull that the rows near it agree on, which makes a step nearly one of Fisher scoring.
"""

import math

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis, Groups
from hushwire_fusion.aiem.packets import Packets, cells
from hushwire_fusion.aiem.refiner.em import Match

_TEMPERING = 0.8  # set so that leads between wrong answers have a mean of about 1
_SETTLED_VARIANCES = 0.2  # a gain of 0.1 in log-likelihood
_REACH_DEVIATIONS = 5.0
_NEIGHBOURS = np.arange(int(4 * _REACH_DEVIATIONS) + 2)
_FREE_PRECISION = 0.04  # of the spread: a fit with less noise than this is charged for its precision
_USUAL_UNOWNED = 0.02  # the background takes about this share of the packets even when none is stray
_LEAST_LOOSENESS = 0.05  # losses and repeats can cancel in the count, so even a full set may have some
_MOST_LOOSENESS = 0.9
_LEAST_PULL = 0.02  # of a lone group's variance: in directions with less, the pulls are far from Gaussian
_SPARE_FREEDOM = 4  # with few groups, chance alone takes χ² far above its mean


class Mixture:
    longest_step = 1.0
    steady = 0.03

    def __init__(self, basis: Basis, packets: Packets) -> None:
        self.basis, self.packets = basis, packets
        count = len(packets.values)
        # ε: the packets in excess of the rows, and too few more to bias a fit when there are none.
        self._strays = 1 - min(1.0, basis.m / count) * (1 - 0.2 / math.sqrt(count))

    def match(self, u: Floats, noise: float) -> Match:
        basis, packets, count = self.basis, self.packets, len(self.packets.values)
        # Pooling packets flatters the likelihood by about count · (width / spread)² / 24.
        starts, pooled = cells(packets.values, min(noise / 2, packets.spread / math.sqrt(count)))
        counts = pooled.astype(np.float64)
        y = np.add.reduceat(packets.values, starts) / counts
        rows, centres, sizes = self._near(y, u, noise)

        z = ((y[:, None] - centres) / noise).clip(-30, 30)
        z_squared = z * z
        shares = np.exp(z_squared * -0.5)
        shares *= sizes * ((1 - self._strays) / (basis.m * noise * math.sqrt(2 * math.pi)))
        background = 1 / (1 + ((y - packets.mean) / packets.spread) ** 2)
        density = shares.sum(axis=1) + background * (self._strays / (math.pi * packets.spread))
        shares /= density[:, None]

        # An exact fit pulls nowhere, which says nothing of its precision.
        pulls = shares * np.where(z == 0, 1e-9, z)
        owned, squares = shares.sum(axis=1), np.vecdot(shares, z_squared) + 1e-18
        scores = (pulls[:, None] @ rows)[:, 0]
        z_squared -= 1
        pace = (counts @ np.vecdot(shares * z_squared, z_squared) + 1e-9) / (
            counts @ (squares - owned) ** 2 + 1e-9
        )
        # Any n packets can be matched exactly. Charging for the precision that takes keeps σ from vanishing.
        charge = basis.n * math.log(min(noise, _FREE_PRECISION * packets.spread))
        match = Match(
            _TEMPERING * (float(counts @ np.log(density)) + charge),
            (scores.T * (counts / squares)) @ scores,
            counts @ scores * noise,
            float(counts @ squares) * noise**2,
            max(float(counts @ owned) - basis.n / pace, 0.5),
            _SETTLED_VARIANCES,
            pace,
            strays=max(min(count, basis.m) * (1 - _USUAL_UNOWNED) - float(counts @ owned) - 1, 0.0),
        )
        if basis.groups:
            self._add_counts(match, basis.groups, shares, counts, pulls, scores, noise)
        return match

    def residual(self, u: Floats) -> float:
        """To the nearest prediction, leaving out the furthest packets as strays."""
        rows = self.basis.groups.rows if self.basis.groups else self.basis.rows
        predicted, y = np.sort(rows @ u), self.packets.values
        nearest = predicted[((predicted[1:] + predicted[:-1]) / 2).searchsorted(y)]
        return math.sqrt(np.sort((y - nearest) ** 2)[: math.ceil(len(y) * (1 - self._strays))].mean())

    def _near(self, y: Floats, u: Floats, noise: float) -> tuple[Floats, Floats, Floats]:
        """The rows that could have sent each value, their predictions, and the sensors behind each."""
        if groups := self.basis.groups:
            return groups.rows, groups.rows @ u, groups.sizes
        ranked = self.basis.rows.take((self.basis.rows @ u).argsort(), axis=0)
        starts, sizes = cells(ranked @ u, noise / 2)
        rows = np.add.reduceat(ranked, starts) / sizes[:, None]
        centres = rows @ u
        near = centres.searchsorted(y - _REACH_DEVIATIONS * noise)[:, None] + _NEIGHBOURS
        exists = near < len(centres)
        near *= exists
        return rows.take(near, axis=0), centres.take(near), sizes.astype(np.float64).take(near) * exists

    def _add_counts(
        self,
        match: Match,
        groups: Groups,
        shares: Floats,
        counts: Floats,
        pulls: Floats,
        scores: Floats,
        noise: float,
    ) -> None:
        """Add what the known sizes of the groups say.

        A mixture lets each group's count vary as if packets were drawn with replacement. It varies only by
        what is lost, which is the share ρ of that. So the gaps r between the packets that the groups own and
        their due cost rᵀS⁻¹r / 2, where S = Cov(owned | packets) + diag(due) · ρ / (1 − ρ).
        """
        m, n = self.basis.m, self.basis.n
        looseness = min(abs(len(self.packets.values) / m - 1) + _LEAST_LOOSENESS, _MOST_LOOSENESS)
        weighted = shares.T * counts
        owned = weighted.sum(axis=1)
        due = groups.sizes * (max(owned.sum(), 1) / m)
        stiffness = np.linalg.inv(np.diag(owned + due * (looseness / (1 - looseness))) - weighted @ shares)
        slopes = groups.rows * (counts @ pulls)[:, None] - weighted @ scores
        tilt = stiffness @ (owned - due)
        miscount = float((owned - due) @ tilt)
        match.evidence -= _TEMPERING * miscount / 2
        match.gradient -= tilt @ slopes * noise
        match.information += slopes.T @ stiffness @ slopes
        # The χ² of the groups' counts and means.
        displacement, freedom = _displacement(pulls, counts, owned)
        match.misfit = (miscount + displacement) / (len(due) + max(freedom - n, 0) + _SPARE_FREEDOM)


def _displacement(pulls: Floats, counts: Floats, owned: Floats) -> tuple[float, float]:
    """The χ² of the pulls on the groups' centres, and its degrees of freedom.

    Groups that overlap share their packets, so they are pulled less, and together. Judged as if they stood
    apart, they would leave room in χ² for a wrong order.
    """
    total, scatter = counts @ pulls, (pulls.T * counts) @ pulls
    precision = np.linalg.inv(scatter + np.diag(_LEAST_PULL * owned + 1))
    return float(total @ precision @ total), float(np.vdot(precision, scatter))
