"""A prepared table of moments, which replaces the random search for three or four unknowns.

The first power sum fixes a direction's height, w₀, and the second its length. What is left, a circle
or an ordinary sphere, is small enough to cover with a grid. The table has a page for each height.
"""

import functools
import math
import time
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hushwire_fusion.aiem.candidates import QUIET
from hushwire_fusion.aiem.starts.moments import Moments, Singles

BASIN = 0.45  # the angle within which grid points lead to the same fit
_PAGE_ANGLE = 0.05
_TOP_PAGE = int(math.pi / 2 / _PAGE_ANGLE)
_MAX_HEIGHT_ERROR = 0.1
_MAX_EAGER_VALUES = 200_000_000  # about half a second of sorting


class Atlas:
    """Pages are worked out on first use and kept, so `fill` changes the speed and never the result."""

    def __init__(self, moments: Moments) -> None:
        self._moments = moments
        self._grid, self._neighbours = _grid(moments.basis.n)
        self._pages: dict[int, tuple[Singles, Singles]] = {}

    @classmethod
    def of(cls, moments: Moments) -> Self | None:
        """None for other numbers of unknowns, and where the mean says too little about the height."""
        informative = moments.tilt * math.sqrt(moments.basis.m) * _MAX_HEIGHT_ERROR > QUIET
        return cls(moments) if moments.basis.n in (3, 4) and informative else None

    def fill(self) -> None:
        """Work out every page now, if that is quick."""
        pages = range(-_TOP_PAGE, _TOP_PAGE + 1)
        if len(pages) * len(self._grid) * self._moments.basis.m <= _MAX_EAGER_VALUES:
            for page in pages:
                self._work_out(page, math.inf)

    def nearest(self, height: float, target: Singles, deadline: float) -> tuple[Singles, Singles, int]:
        """A page's directions and misfits, best first, and the place of the first from another basin."""
        page = round(math.asin(min(max(height, -1.0), 1.0)) / _PAGE_ANGLE)
        directions, table = self._pages.get(page) or self._work_out(page, deadline)
        gaps = table - target[1:]
        costs = np.vecdot(gaps, gaps)
        order = costs.argsort()
        elsewhere = int(self._neighbours[order.item(0)].take(order).argmin())
        return directions.take(order, axis=0), costs.take(order), elsewhere

    def _work_out(self, page: int, deadline: float) -> tuple[Singles, Singles]:
        angle = page * _PAGE_ANGLE
        directions = self._grid * math.cos(angle)
        directions[:, 0] = math.sin(angle)
        # The mean is left out: it would only measure the rounding of the height.
        table = self._moments.of_directions(directions, self._moments.many, deadline)[:, 1:].copy()
        if time.monotonic() <= deadline:  # otherwise it may be unfinished
            self._pages[page] = directions, table
        return directions, table


@functools.cache
def _grid(n: int) -> tuple[Singles, NDArray[np.bool]]:
    """Directions of height zero, and which of them share a basin."""
    grid = np.insert(_circle(64) if n == 3 else _sphere(192), 0, 0, axis=1)
    return grid, grid @ grid.T > math.cos(BASIN)


def _circle(count: int) -> Singles:
    angle = np.arange(count) * (2 * np.pi / count)
    return np.column_stack([np.cos(angle), np.sin(angle)]).astype(np.float32)


def _sphere(count: int) -> Singles:
    """A Fibonacci lattice."""
    z = np.linspace(-1, 1, 2 * count + 1)[1::2]
    angle, radius = np.arange(count) * (np.pi * (3 - math.sqrt(5))), np.sqrt(1 - z**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z]).astype(np.float32)
