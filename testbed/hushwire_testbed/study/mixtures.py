"""Gaussian mixtures: densities whose cost and best threshold are known exactly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from hushwire.arrays import Floats


@dataclass(frozen=True)
class Mixture:
    """A density that is symmetric about zero, shared by `sensors` on a collision channel."""

    weights: tuple[float, ...]
    means: tuple[float, ...]
    variances: tuple[float, ...]
    sensors: int = 2
    capacity: int = 1

    def sample(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Floats:
        parts = rng.choice(len(self.weights), shape, p=self.weights)
        return rng.normal(np.take(self.means, parts), np.sqrt(self.variances)[parts])

    def density(self, x: Floats) -> Floats:
        return np.asarray(stats.norm.pdf(x[:, None], self.means, np.sqrt(self.variances)) @ self.weights)

    def tails(self, thresholds: ArrayLike) -> tuple[Floats, Floats]:
        """P(|X| ≥ δ) and E[X²; |X| ≥ δ] at each threshold δ."""
        edges = np.asarray(thresholds, dtype=float)[..., None]
        means, sigmas = np.array(self.means), np.sqrt(self.variances)
        z = (edges - means) / sigmas
        mass = stats.norm.sf(z)
        energy = (means**2 + sigmas**2) * mass + sigmas * (means + edges) * stats.norm.pdf(z)
        return 2 * mass @ self.weights, 2 * energy @ self.weights

    def cost(self, thresholds: ArrayLike) -> Floats:
        """J(δ), the mean squared error."""
        share, energy = self.tails(thresholds)
        return self.tails(0)[1] - energy * stats.binom.cdf(self.capacity - 1, self.sensors - 1, share)

    @cached_property
    def best_threshold(self) -> float:
        # A grid comes first because a large fleet's cost is flat near zero.
        grid = np.linspace(0, 5 * np.sqrt(self.tails(0)[1]), 501)
        nearest = self.cost(grid).argmin()
        bracket = grid[nearest - 1], grid[nearest], grid[nearest + 1]
        return float(optimize.minimize_scalar(lambda threshold: float(self.cost(threshold)), bracket).x)

    def regret(self, thresholds: ArrayLike) -> Floats:
        """J(δ) / J* − 1."""
        return self.cost(thresholds) / self.cost(self.best_threshold) - 1


PAPER = Mixture((1 / 3, 1 / 3, 1 / 3), (-5, 0, 5), (1, 2, 1))
NORMAL = Mixture((1,), (0,), (1,))
HEAVY_TAILED = Mixture((0.9, 0.1), (0, 0), (1, 25))
