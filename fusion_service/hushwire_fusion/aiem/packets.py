"""The received values, made ready for a search."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis

_PLAUSIBLE_DEVIATIONS = 5.0


@dataclass(slots=True)
class Packets:
    """Values in ascending order, divided by `unit` so that the largest is 1 in size.

    `spread` is their standard deviation, and `resolution` the misfit that rounding alone can cause.
    """

    values: Floats
    unit: float
    mean: float
    spread: float
    resolution: float

    @classmethod
    def of(cls, ascending: Floats, basis: Basis) -> Self:
        unit = max(-ascending.item(0), ascending.item(-1)) or 1.0
        values = ascending / unit
        mean = float(np.add.reduce(values)) / len(values)
        offsets = values - mean
        spread = math.sqrt(offsets.dot(offsets) / len(values))
        return cls(values, unit, mean, spread, basis.resolution(spread))

    @property
    def core_spread(self) -> float:
        """The spread without what heavy tails add to it."""
        return min(self.spread, _deviation(self.values) or self.spread)


def without_outliers(ascending: Floats, basis: Basis) -> Floats:
    """Drop the values that no row of A could have produced. They may be up to a tenth at each end."""
    middle, deviation = ascending.item(len(ascending) // 2), _deviation(ascending)
    furthest = max(middle - ascending.item(0), ascending.item(-1) - middle)
    if furthest <= _PLAUSIBLE_DEVIATIONS * deviation or (
        not deviation and basis.reach > _PLAUSIBLE_DEVIATIONS
    ):
        return ascending
    limit = max(_PLAUSIBLE_DEVIATIONS, 1.3 * basis.reach) * deviation
    return ascending[ascending.searchsorted(middle - limit) : ascending.searchsorted(middle + limit, "right")]


def cells(ascending: Floats, width: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Cut sorted values into cells of a grid: where each occupied cell starts, and how many it holds.

    One cell is centred on the median, so that no edge cuts through a narrow peak there.
    """
    cell = ascending - ascending.item(len(ascending) // 2)
    cell *= 1 / width
    np.rint(cell, cell)
    boundary = np.empty(len(cell) + 1, dtype=np.bool)
    boundary[0] = boundary[-1] = True
    np.not_equal(cell[1:], cell[:-1], boundary[1:-1])
    edges = boundary.nonzero()[0]
    starts = edges[:-1]
    return starts, edges[1:] - starts


def _deviation(ascending: Floats) -> float:
    """The standard deviation of a normal distribution with the same first and last deciles."""
    tenth = len(ascending) // 10
    return (ascending.item(-1 - tenth) - ascending.item(tenth)) / 2.563
