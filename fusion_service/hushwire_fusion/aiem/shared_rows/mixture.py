"""The likelihood of unlabelled values from groups of known size, and EM on it.

A value is a group's centre plus Gaussian noise, or else a stray from a wide Cauchy density u. An ordinary
mixture would let the groups' counts vary as if drawn with replacement. They vary only by what is lost, which
is far less, so each share π is tilted by a multiplier θ that pulls its count towards the expected N:

    ℓ = min over θ of  Σᵢ log(Σ_g π_g exp(θ_g) φ((yᵢ − c_g)/σ)/σ + ε uᵢ) − Σ_g N_g (θ_g − λ θ_g² / 2).

With λ = ρ / (1 − ρ) the counts have ρ times their multinomial variance: λ → ∞ is the ordinary mixture, and
λ → 0 is Sinkhorn's relaxation of a matching.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats

_erfc = np.vectorize(math.erfc, otypes=[float])  # importing SciPy for this would double a command's start-up

STRAY_SHARE = (1e-3, 0.2)
"""The least and greatest ε."""


@dataclass(frozen=True)
class Fits:
    """Several candidates at once: the first axis of every array counts them."""

    ξ: Floats
    σ: Floats
    ε: Floats
    θ: Floats
    loglik: Floats

    def __getitem__(self, chosen: NDArray[np.intp] | NDArray[np.bool_] | slice) -> Self:
        return type(self)(*(field[chosen] for field in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def ranked(self) -> Self:
        return self[np.argsort(-self.loglik, kind="stable")]


@dataclass(frozen=True)
class Mixture:
    """Sorted `values` of about unit spread, each standing for `weight` packets, and the model of them.

    The centres are `origin + basis @ ξ`. `looseness` is ρ, and σ is never below `least_σ`.
    """

    basis: Floats
    origin: Floats
    shares: Floats
    values: Floats
    looseness: float
    least_σ: float
    weight: float = 1.0

    def centres(self, ξ: Floats) -> Floats:
        return ξ @ self.basis.T + self.origin

    def thinned(self, most: int) -> Self:
        """The same model on at most `most` evenly spaced order statistics."""
        kept = min(len(self.values), most)
        weight = len(self.values) / kept
        return replace(
            self, values=self.values[((np.arange(kept) + 0.5) * weight).astype(int)], weight=weight
        )

    def start(self, ξ: Floats) -> Fits:
        """Candidates whose σ is wide enough to reach the values that belong to each centre."""
        centres = self.centres(ξ)
        nearest = np.abs(self.values - centres[:, :, None]).min(axis=1)
        σ = np.maximum(2 * np.sort(nearest)[:, int(0.7 * len(self.values))], self.least_σ)
        return Fits(ξ, σ, np.full(len(ξ), 0.02), np.zeros_like(centres), np.zeros(len(ξ)))

    def refine(self, fits: Fits, steps: int, tolerance: float) -> Fits:
        """EM, until no candidate gains `tolerance` in a step."""
        for step in range(steps):
            before, fits = fits, self._step(fits)
            if step and np.abs(fits.loglik - before.loglik).max() < tolerance:
                break
        return fits

    def covariance(self, fit: Fits) -> Floats | None:
        """The covariance of one fit's ξ from the observed information (Louis), or None if that is singular.

        It is widened when the groups' means miss their centres by more than noise explains.
        """
        groups, size = self.basis.shape
        z, members, _ = (array[0] for array in self._expect(fit))
        moments = [(members * z**power).sum(axis=1) for power in range(5)]
        # A value in group g has the score z·basis_g for ξ/σ, z² − 1 for log σ, and 1 for θ_g.
        scores = np.vstack([self.basis.T @ (members * z), (members * (z * z - 1)).sum(axis=0), members])
        lift = np.zeros((3, groups, len(scores)))
        lift[0, :, size], lift[0, :, size + 1 :] = -1, np.eye(groups)
        lift[1, :, :size], lift[2, :, size] = self.basis, 1
        second = sum((lift[p].T * moments[p + q]) @ lift[q] for p in range(3) for q in range(3))
        missing = second - scores @ scores.T

        complete = np.zeros((size + 1, size + 1))
        complete[:size, :size] = (self.basis.T * moments[0]) @ self.basis
        complete[size, size] = 2 * moments[0].sum()
        own, tilt = slice(size + 1), slice(size + 1, None)
        stiffness = missing[tilt, tilt] + np.diag(self._λ * self.shares * len(self.values))
        regained = missing[own, tilt] @ np.linalg.solve(stiffness, missing[tilt, own])
        strengths, axes = np.linalg.eigh(complete - missing[own, own] + regained)
        if strengths[0] < 1e-6:
            return None
        misfit = (moments[1] ** 2 / np.maximum(moments[0], 1)).sum() / max(groups - size, 1)
        covariance: Floats = (axes[:size] / strengths) @ axes[:size].T
        return covariance * float(fit.σ[0] ** 2 * max(misfit, 1))

    def unexplained(self, fit: Fits) -> float:
        """The log-likelihood that a better density could still gain: half of Pearson's χ², beyond chance."""
        bins = min(4 * len(self.shares), len(self.values) // 5)
        if bins < 4:
            return 0.0
        # An edge lies just below a value, so that values which differ only by rounding stay together.
        edges = self.values[np.linspace(0, len(self.values), bins + 1).astype(int)[1:-1]] - 10 * self.least_σ
        seen = np.diff(np.searchsorted(self.values, edges), prepend=0, append=len(self.values))
        counts = self._expect(fit)[1][0].sum(axis=1)
        below = counts @ _erfc((self.centres(fit.ξ).T - edges) / (fit.σ * math.sqrt(2))) / 2
        due = np.diff(below, prepend=0, append=counts.sum())
        χ2 = 2 * ((seen - due) ** 2 / (seen + due + 1)).sum()
        return max(float(χ2 - bins - 3 * np.sqrt(2 * bins)), 0) / 2

    @property
    def _λ(self) -> float:
        return self.looseness / (1 - self.looseness)

    def _expect(self, fits: Fits) -> tuple[Floats, Floats, Floats]:
        """Standardised residuals and responsibilities, by candidate, group and value; and each density."""
        z = self.values - self.centres(fits.ξ)[:, :, None]
        z /= fits.σ[:, None, None]
        np.clip(z, -20, 20, out=z)
        members = z * z
        members *= -0.5
        np.exp(members, out=members)
        heights = self.shares * np.exp(fits.θ) * ((1 - fits.ε) / (np.sqrt(2 * np.pi) * fits.σ))[:, None]
        members *= heights[:, :, None]
        density = members.sum(axis=1) + fits.ε[:, None] * (3 / np.pi / (9 + self.values**2))
        members /= density[:, None]
        return z, members, density

    def _step(self, fits: Fits) -> Fits:
        """One step of EM, with one of Sinkhorn's for θ. The likelihood is that of the candidates given."""
        z, members, density = self._expect(fits)
        counts = members.sum(axis=2) + 1e-9
        kept = counts.sum(axis=1)
        due = kept[:, None] * self.shares
        divergence = counts * np.log(counts / due) - counts + due
        tilt = (counts * fits.θ + divergence / self._λ).sum(axis=1)
        loglik = self.weight * (np.log(density).sum(axis=1) - tilt)

        members *= z
        pull = members.sum(axis=2) @ self.basis
        move = np.linalg.solve((self.basis.T * counts[:, None]) @ self.basis, pull[:, :, None])[:, :, 0]
        squares = np.einsum("kgi,kgi->k", members, z) - (pull * move).sum(axis=1)
        freedom = np.maximum(kept - self.basis.shape[1] / self.weight, 0.5)
        σ = np.clip(fits.σ * np.sqrt(np.maximum(squares, 0) / freedom), self.least_σ, 100)
        θ = np.clip((fits.θ + np.log(due / counts)) / (1 + self._λ), -10, 10)
        ε = np.clip(1 - kept / len(self.values), *STRAY_SHARE)
        return Fits(fits.ξ + fits.σ[:, None] * move, σ, ε, θ, loglik)
