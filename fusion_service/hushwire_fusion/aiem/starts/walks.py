"""Orders of the groups, found by random walks.

Given the order of the groups along the line, each owns a known block of the sorted values, and the block's
mean estimates its centre. The true centres lie both in this finite set and in the column space of the rows.
Alternating between the two sets sticks at once. Reflecting in each (relaxed Douglas–Rachford) wanders
until it finds where they meet.
"""

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_fusion.aiem.starts.moments import Singles

Widths = NDArray[np.intp]

RELAXATION = 1.3
QUANTILES = 4096
SETTLING_STEPS = 3


class Walks:
    """Works on many vectors of centres at once, one a row, in the units of `values`.

    The feasible centres are `origin + rows @ ξ`, with `rows` orthonormal under `shares`.
    """

    def __init__(self, rows: Floats, origin: Floats, shares: Floats, values: Floats) -> None:
        self._rows = rows.astype(np.float32)
        self._dual = (rows * shares[:, None]).astype(np.float32)
        self._origin = origin.astype(np.float32)
        self._shares = shares
        integral = np.concatenate([[0], np.cumsum(values)]) * (QUANTILES / len(values))
        positions = np.linspace(0, len(values), QUANTILES + 1)
        self._integral = np.interp(positions, np.arange(len(integral)), integral).astype(np.float32)

    def explore(self, starts: int, steps: int, keep: int, jitter: Floats, rng: np.random.Generator) -> Floats:
        """The best `keep` distinct ξ that walks from random orders come across.

        Each walk guesses how lost packets changed the groups' sizes; `jitter` is the relative spread of each.
        """
        widths = self._widths(self._shares * np.exp(jitter * rng.standard_normal((starts, len(jitter)))))
        walk = self._centres(self._blocks(rng.standard_normal(widths.shape, np.float32), widths) @ self._dual)
        best, least = np.zeros((starts, self._rows.shape[1]), np.float32), np.full(starts, np.inf)
        for _ in range(steps):
            blocks = self._blocks(walk, widths)
            ξ = blocks @ self._dual
            cost = self._cost(blocks, ξ, widths)
            better = cost < least
            best[better], least[better] = ξ[better], cost[better]
            walk += RELAXATION * (self._centres(2 * ξ - walk @ self._dual) - blocks)
        return self._settle(best, widths, keep)

    def around(self, ξ: Floats, starts: int, keep: int, rng: np.random.Generator) -> Floats:
        """The best `keep` distinct ξ near this one: its rivals, which swap a few neighbouring groups."""
        radii = np.geomspace(0.03, 0.7, starts)[:, None] / np.sqrt(len(ξ))
        nearby = (ξ + radii * rng.standard_normal((starts, len(ξ)))).astype(np.float32)
        return self._settle(nearby, self._widths(np.tile(self._shares, (starts, 1))), keep)

    def _settle(self, ξ: Singles, widths: Widths, keep: int) -> Floats:
        for _ in range(SETTLING_STEPS):
            blocks = self._blocks(self._centres(ξ), widths)
            ξ = blocks @ self._dual
        ξ = ξ[np.argsort(self._cost(blocks, ξ, widths), kind="stable")]
        # Sums of square roots tell the orders apart far faster than comparing them would.
        orders = np.argsort(self._centres(ξ), axis=1) @ np.sqrt(np.pi + np.arange(len(self._shares)))
        return ξ[np.sort(np.unique(orders, return_index=True)[1])[:keep]].astype(np.float64)

    def _centres(self, ξ: Singles) -> Singles:
        return ξ @ self._rows.T + self._origin

    def _cost(self, blocks: Singles, ξ: Singles, widths: Widths) -> Singles:
        """The squared Wasserstein distance from the values to the centres, up to constants."""
        centres = self._centres(ξ)
        cost: Singles = np.einsum("sg,sg,sg->s", centres, centres - 2 * blocks, widths.astype(np.float32))
        return cost

    @staticmethod
    def _widths(sizes: Floats) -> Widths:
        """How many of the `QUANTILES` each group owns: at least one, and all of them together."""
        spare = QUANTILES - sizes.shape[1]
        ends = np.round(np.cumsum(sizes, axis=1) * (spare / sizes.sum(axis=1, keepdims=True)))
        return np.asarray(np.diff(ends, axis=1, prepend=0) + 1, np.intp)

    def _blocks(self, centres: Singles, widths: Widths) -> Singles:
        """The mean of each group's block of the sorted values, when the groups lie in this order."""
        order = np.argsort(centres, axis=1)
        order += np.arange(0, order.size, order.shape[1])[:, None]
        widths = widths.ravel()[order]
        ends = np.cumsum(widths, axis=1)
        blocks = np.empty_like(centres)
        blocks.ravel()[order] = (self._integral[ends] - self._integral[ends - widths]) / widths
        return blocks
