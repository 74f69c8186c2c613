"""Starting points: orders of the groups that nearly fit the sorted values.

Given the order of the groups along the line, each owns a known block of the sorted values, and the block's
mean estimates its centre. The true centres lie both in this finite set and in the column space of the rows.
Alternating between the two sets sticks at once. Reflecting in each (relaxed Douglas–Rachford) wanders
until it finds where they meet.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]

RELAXATION = 1.3
QUANTILES = 4096
SETTLING_STEPS = 3


class Search:
    """Works on many vectors of centres at once, one a row, in the units of `values`.

    The feasible centres are `origin + basis @ ξ`, with `basis` orthonormal under `shares`.
    """

    def __init__(self, basis: Floats, origin: Floats, shares: Floats, values: Floats) -> None:
        self._basis = basis.astype(np.float32)
        self._dual = (basis * shares[:, None]).astype(np.float32)
        self._origin = origin.astype(np.float32)
        self._shares = shares.astype(np.float32)
        self._widths = np.maximum(np.round(shares * QUANTILES), 1).astype(np.intp)
        steps = self._widths.sum()
        integral = np.concatenate([[0], np.cumsum(values)]) * (steps / len(values))
        positions = np.linspace(0, len(values), steps + 1)
        self._integral = np.interp(positions, np.arange(len(integral)), integral).astype(np.float32)

    def explore(self, starts: int, steps: int, keep: int, rng: np.random.Generator) -> Floats:
        """The best `keep` distinct ξ that walks from random orders come across."""
        walk = rng.standard_normal((starts, len(self._shares)), np.float32)
        best, least = np.zeros((starts, self._basis.shape[1]), np.float32), np.full(starts, np.inf)
        walk = self._centres(self._blocks(walk) @ self._dual)
        for _ in range(steps):
            blocks = self._blocks(walk)
            ξ = blocks @ self._dual
            cost = self._cost(blocks, ξ)
            better = cost < least
            best[better], least[better] = ξ[better], cost[better]
            walk += RELAXATION * (self._centres(2 * ξ - walk @ self._dual) - blocks)
        return self._settle(best, keep)

    def around(self, ξ: Floats, starts: int, keep: int, rng: np.random.Generator) -> Floats:
        """The best `keep` distinct ξ near this one: its rivals, which swap a few neighbouring groups."""
        radii = np.geomspace(0.03, 0.7, starts)[:, None] / np.sqrt(len(ξ))
        return self._settle((ξ + radii * rng.standard_normal((starts, len(ξ)))).astype(np.float32), keep)

    def _settle(self, ξ: Singles, keep: int) -> Floats:
        for _ in range(SETTLING_STEPS):
            blocks = self._blocks(self._centres(ξ))
            ξ = blocks @ self._dual
        _, distinct = np.unique(ξ @ np.sqrt(np.arange(2, 2 + ξ.shape[1])), return_index=True)
        ranked = distinct[np.argsort(self._cost(blocks[distinct], ξ[distinct]), kind="stable")]
        return ξ[ranked[:keep]].astype(np.float64)

    def _centres(self, ξ: Singles) -> Singles:
        return ξ @ self._basis.T + self._origin

    def _cost(self, blocks: Singles, ξ: Singles) -> Singles:
        """The squared Wasserstein distance from the values to the centres, less a constant."""
        centres = self._centres(ξ)
        return (centres * (centres - 2 * blocks)) @ self._shares

    def _blocks(self, centres: Singles) -> Singles:
        """The mean of each group's block of the sorted values, when the groups lie in this order."""
        order = np.argsort(centres, axis=1)
        widths = self._widths[order]
        ends = np.cumsum(widths, axis=1)
        blocks = np.empty_like(centres)
        order += np.arange(0, order.size, order.shape[1])[:, None]
        blocks.ravel()[order] = (self._integral[ends] - self._integral[ends - widths]) / widths
        return blocks
