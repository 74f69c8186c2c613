"""A fleet's demand for messages: how many readings would cross each threshold."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.protocol.rounds import RUNGS, RUNGS_PER_OCTAVE, Summary
from hushwire.threshold import learn_binned
from hushwire.threshold.channels import MAX_SENSORS

_BINS_PER_RUNG = 8
_REACH = 2 * RUNGS[-1]
_EDGES = np.arange(-_REACH * _BINS_PER_RUNG, _REACH * _BINS_PER_RUNG + 1)
_INTERPOLATION = np.array(
    [np.interp(_EDGES / _BINS_PER_RUNG, (-_REACH, *RUNGS, _REACH), row) for row in np.eye(len(RUNGS) + 2)]
)
_FLOOR = 0.1  # crossings; gives a count of zero a logarithm
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True, slots=True)
class Demand:
    """A histogram whose mass above a threshold is the number of `readings` that would cross it.

    For a constant forecast it is the histogram of the errors' sizes.
    """

    readings: float = 0.0
    bins: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    mass: Floats = field(default_factory=lambda: np.zeros(0))

    def joined(self, later: "Demand", kept: float = 1.0) -> "Demand":
        """Both together, with only the share `kept` of this one."""
        bins, index = np.unique(np.concatenate([self.bins, later.bins]), return_inverse=True)
        mass = np.bincount(index, np.concatenate([kept * self.mass, later.mass])).astype(float)
        large = mass > _NEGLIGIBLE
        return Demand(kept * self.readings + later.readings, bins[large], mass[large])

    def for_budget(self, share: float) -> float:
        """The threshold that `share` of the readings would cross."""
        return learn_binned(*self._samples(), budget=min(share, 1.0))

    def for_collisions(self, sensors: int, capacity: int) -> float:
        return learn_binned(*self._samples(), sensors=min(max(sensors, 1), MAX_SENSORS), capacity=capacity)

    def state(self) -> dict[str, Any]:
        mass = [float(f"{count:.4g}") for count in self.mass]
        return {"readings": self.readings, "bins": self.bins.tolist(), "mass": mass}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        return cls(state["readings"], np.array(state["bins"], np.int64), np.array(state["mass"]))

    def _samples(self) -> tuple[Floats, Floats]:
        sizes = 2 ** ((self.bins + 0.5) / (_BINS_PER_RUNG * RUNGS_PER_OCTAVE))
        return np.append(sizes, 0), np.append(self.mass, max(self.readings - self.mass.sum(), _NEGLIGIBLE))


class Tally:
    """Adds summaries up as they come, so that closing a round costs the same for any number of sensors."""

    def __init__(self) -> None:
        self._readings = 0
        self._counts: dict[int, Floats] = {}  # by reference

    def add(self, summary: Summary) -> None:
        self._readings += summary.readings
        self._counts[summary.reference] = self._counts.get(summary.reference, 0.0) + np.array(summary.demand)

    def demand(self) -> Demand:
        """Below its rungs, demand rises to every changed reading. Above them it falls as 1 / threshold."""
        references, counts = np.array(list(self._counts)), np.array(list(self._counts.values()))
        curves = np.hstack([counts, counts[:, -1:] / 2 ** (RUNGS[-1] / RUNGS_PER_OCTAVE)])
        curves = np.minimum.accumulate(curves, axis=1)
        mass = -np.diff(np.exp(np.log(curves + _FLOOR) @ _INTERPOLATION) - _FLOOR, append=0)
        bins = references[:, None] * _BINS_PER_RUNG + _EDGES
        return Demand().joined(Demand(self._readings, bins.ravel(), mass.ravel()))
