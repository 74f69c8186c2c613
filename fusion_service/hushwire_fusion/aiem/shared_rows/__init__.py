"""Shuffled regression when A is a few distinct rows, each shared by several sensors."""

import numpy as np
from numpy.typing import NDArray

from hushwire_fusion.aiem.solution import Solution


class SharedRows:
    def solve(self, y: NDArray[np.float64], deadline: float) -> Solution:
        raise NotImplementedError


def prepare(A: NDArray[np.float64]) -> SharedRows | None:
    """None sends every A to the general solver."""
    return None
