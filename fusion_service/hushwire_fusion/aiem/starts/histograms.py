"""Many directions moved at once, until their histograms match that of the packets.

This bridges the gap between moments, which lost packets blur, and the mixture's likelihood, whose
peak is only as wide as the noise. The cells shrink level by level, and the worse directions drop out.
Histograms use quadratic B-splines, which makes them smooth in the direction.
"""

import math
import time

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_fusion.aiem.starts.moments import BLOCK_VALUES, Singles, leaders

_NARROWEST = 0.03
_NARROWING = 0.7
_SURVIVING_SHARE = 0.6
_FEWEST_SURVIVORS = 4
_STEPS_PER_LEVEL = 2
_BACKGROUND = 0.25  # packets per unit where nothing is predicted, so that a stray is no catastrophe
_EMPTY_CELL = 0.1  # added to a cell's variance


def sharpen(
    rows: Singles,
    values: Singles,
    directions: Singles,
    width: float,
    rng: np.random.Generator,
    deadline: float,
) -> tuple[Singles, Floats]:
    """Each direction where its likelihood peaked, best first, and the noise that its cells stood for.

    `values` are sorted, with unit variance, and `width` is that of the first cells.
    """
    count, n = directions.shape
    current, peaks = directions.copy(), directions.copy()
    heights, widths = np.full(count, -np.inf), np.full(count, width)
    live, survivors = np.arange(count), float(count)
    while width > _NARROWEST and time.monotonic() <= deadline:
        # Without a shake, coarse levels would gather every direction into the same few optima.
        current[live] += rng.normal(0, 0.9 * width / math.sqrt(n), (len(live), n))
        grid, scores = _Grid(rows, values, width), np.full(count, -np.inf)
        block = max(1, BLOCK_VALUES // (4 * max(len(rows), grid.size)))
        for first in range(0, len(live), block):
            chosen = live[first : first + block]
            for _ in range(_STEPS_PER_LEVEL):
                current[chosen] += grid.step(current[chosen])
            scores[chosen] = grid.log_likelihood(current[chosen])
            if time.monotonic() > deadline:
                break
        higher = scores > heights
        peaks[higher], heights[higher], widths[higher] = current[higher], scores[higher], width

        survivors = max(survivors * _SURVIVING_SHARE, _FEWEST_SURVIVORS)
        live = live[np.argsort(-scores[live])]
        live = live[leaders(current[live], width / 4)][: int(survivors)]
        width *= _NARROWING
    order = np.argsort(-heights)
    return peaks[order], widths[order] / 2


class _Grid:
    """The packets' histogram at one cell width. Predictions beyond it pile up in cells that are ignored."""

    def __init__(self, rows: Singles, values: Singles, width: float) -> None:
        self._rows, self._width = rows, width
        self._origin = float(values[0]) - 5 * width
        self.size = int((float(values[-1]) - self._origin) / width) + 7
        self._share = len(values) / len(rows)
        cell, offset = self._locate(values[None])
        self._observed = self._histogram(cell, offset)[0]
        self._counts = self._sums(cell, None)[0, 3:-3]

    def log_likelihood(self, directions: Singles) -> Floats:
        """Of the packets, as draws from each direction's histogram. Comparable between widths."""
        expected = self._share * self._histogram(*self._locate(directions @ self._rows.T))
        scores: Floats = np.log(expected / self._width + _BACKGROUND) @ self._counts
        return scores

    def step(self, directions: Singles) -> Singles:
        """One step of Fisher scoring on the Poisson likelihood of the cells, no longer than a cell."""
        cell, offset = self._locate(directions @ self._rows.T)
        expected = self._share * self._histogram(cell, offset)
        n = self._rows.shape[1]
        jacobian = np.empty((len(directions), n, self.size - 6))
        for index, column in enumerate(self._rows.T):
            whole, lean = (
                self._sums(cell, np.broadcast_to(column, offset.shape)),
                self._sums(cell, column * offset),
            )
            jacobian[:, index] = _spread(lean - whole / 2, -2 * lean, lean + whole / 2)
        weighted = jacobian / (expected + _EMPTY_CELL)[:, None]
        information = self._share * weighted @ jacobian.transpose(0, 2, 1) + 0.5 * np.eye(n)
        steps = np.linalg.solve(information, weighted @ (self._observed - expected)[:, :, None])[:, :, 0]
        steps /= np.maximum(1.0, np.linalg.norm(steps, axis=1, keepdims=True))
        return (self._width * steps).astype(np.float32)

    def _locate(self, values: Singles) -> tuple[NDArray[np.intp], Singles]:
        """Each value's nearest cell, numbered on through the rows, and its offset from the centre."""
        position = ((values - self._origin) / self._width).clip(1, self.size - 2)
        nearest = np.rint(position)
        return nearest.astype(np.intp) + self.size * np.arange(len(values))[:, None], position - nearest

    def _sums(self, cell: NDArray[np.intp], weights: Singles | None) -> Floats:
        flat = None if weights is None else weights.ravel()
        sums = np.bincount(cell.ravel(), flat, len(cell) * self.size)
        return sums.astype(np.float64, copy=False).reshape(len(cell), self.size)

    def _histogram(self, cell: NDArray[np.intp], offset: Singles) -> Floats:
        count, first, second = (
            self._sums(cell, None),
            self._sums(cell, offset),
            self._sums(cell, offset * offset),
        )
        sides = (second + count / 4) / 2
        return _spread(sides - first / 2, count - 2 * sides, sides + first / 2).clip(min=0)


def _spread(left: Floats, middle: Floats, right: Floats) -> Floats:
    """Add up what each cell gives to its left neighbour, to itself and to its right neighbour."""
    return left[:, 4:-2] + middle[:, 3:-3] + right[:, 2:-4]
