"""The solver's entry points."""

import time

import numpy as np
from numpy.typing import ArrayLike

from hushwire_fusion.aiem import paper
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.inputs import checked_weights, sorted_packets
from hushwire_fusion.aiem.polynomials import Complexes
from hushwire_fusion.aiem.power_sums import PowerSums
from hushwire_fusion.aiem.solution import Solution

METHODS = ("default", "paper")
DEFAULT_TIME_LIMIT_S = 60.0


class Solver:
    """Shuffled regression with the work on A done once."""

    def __init__(self, A: ArrayLike, *, method: str = "default") -> None:
        self._basis = Basis(checked_weights(A))

    def solve(
        self, y: ArrayLike, *, method: str | None = None, time_limit_s: float = DEFAULT_TIME_LIMIT_S
    ) -> Solution:
        basis, packets, deadline = self._basis, sorted_packets(y), time.monotonic() + time_limit_s
        packets = np.quantile(packets, np.linspace(0, 1, basis.m))
        u = paper.most_suitable(basis, packets, PowerSums(basis).roots(packets, deadline), deadline)
        u = paper.expectation_maximization(basis, packets, u, deadline)
        residual = float(np.std(np.sort(basis.rows @ u) - packets))
        stderr = residual * np.linalg.norm(basis.to_x, axis=1)
        return Solution(basis.to_x @ u, stderr, False, residual, "rival answers were not examined")


def solve(
    A: ArrayLike, y: ArrayLike, *, method: str = "default", time_limit_s: float = DEFAULT_TIME_LIMIT_S
) -> Solution:
    """Estimate x from y = shuffle(A x + noise)."""
    return Solver(A, method=method).solve(y, time_limit_s=time_limit_s)


def roots(A: ArrayLike, y: ArrayLike) -> Complexes:
    """All complex roots of the power-sum system, shape (n!, n)."""
    basis = Basis(checked_weights(A))
    return PowerSums(basis).roots(sorted_packets(y)) @ basis.to_x.T
