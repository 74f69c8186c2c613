"""Coordinates in which every set of weights looks alike."""

import math
from functools import cached_property

import numpy as np

from hushwire.arrays import Floats
from hushwire.errors import InputError

_ROUNDING = 16 * float(np.finfo(np.float64).eps)
_MAX_CONDITION = 1e12
_REPEAT_ABOVE_CONDITION = 100  # one whitening leaves errors that a large common level would magnify


class Basis:
    """A x = Q u, where QᵀQ = m I and every column of Q but the first has mean zero.

    The first column is `level` + `sway` · z, where z has mean 0 and variance 1, and
    level² + sway² = 1. The first two power sums of v = Q u are then a plane and a sphere:

        mean(v) = level · u₀        var(v) = (sway · u₀)² + u₁² + … + uₙ₋₁²

    Weights with a constant column have sway = 0, and weights with centred columns have level = 0.

    Attributes:
        rows: Q, shape (m, n).
        transform, scales: x = transform · u / scales, kept apart so that no square of a scale is taken.
        symmetric: whether every answer has a twin.
        ridge: added to a Gram matrix of rows, to keep it invertible.
        rounding: the relative error that rounding leaves in Q.
    """

    def __init__(self, weights: Floats) -> None:
        self.m, self.n = weights.shape
        scales = np.abs(weights.T, order="C").max(axis=1)
        if scales.min() < np.finfo(np.float64).tiny:
            raise InputError(f"A is rank deficient: column {scales.argmin()} is zero")
        self.scales: Floats = scales
        self.smallest_scale = float(scales.min())
        scaled = weights / scales
        self.transform, condition = _whitening(scaled)
        self.rows: Floats = scaled @ self.transform
        self.rounding = _ROUNDING * condition
        if condition > _REPEAT_ABOVE_CONDITION:
            correction, _ = _whitening(self.rows)
            self.transform, self.rows = self.transform @ correction, self.rows @ correction

        level, sway = float(self.rows[:, 0].mean()), float(self.rows[:, 0].std())
        self.level = level if level > self.rounding else 0.0
        spurious_sway = _ROUNDING * (_REPEAT_ABOVE_CONDITION + np.abs(self.transform[:, 0]).sum())
        self.sway = sway if sway > spurious_sway else 0.0
        self.symmetric = self._is_symmetric()
        self.identity = np.eye(self.n)
        self.ridge = 1e-9 * self.identity

    def resolution(self, spread: float) -> float:
        """The rounding error in values of Q u that have this spread and a size of about 1."""
        return _ROUNDING + self.rounding * spread

    @cached_property
    def centred(self) -> Floats:
        """Q with z for its first column, or zero where there is no z."""
        centred = self.rows.copy()
        centred[:, 0] = (centred[:, 0] - self.level) / self.sway if self.sway else 0.0
        return centred

    def _is_symmetric(self) -> bool:
        """Whether some other x always gives the same values in another order.

        Such a symmetry is a rotation of u that permutes the rows of Q. It preserves each row's
        length, and its product with any weighted mean of the rows that depends on lengths alone.
        So it shows as two different rows that agree in both, which chance hardly ever produces.
        """
        lengths = np.sqrt(np.einsum("ij,ij->i", self.rows, self.rows))
        key = lengths + self.rows @ ((1 + lengths) @ self.rows / self.m)
        order = key.argsort()
        tolerance = 1e-11 + 10 * self.rounding
        tied = np.flatnonzero(np.diff(key[order]) < tolerance)
        first, second = order[tied], order[tied + 1]
        alike = np.abs(lengths[first] - lengths[second]) < tolerance
        twins = (np.abs(self.rows[first[alike]] - self.rows[second[alike]]) > 1e-2).any(axis=1)
        return bool(twins.sum() > self.m // 10_000)

    @cached_property
    def reach(self) -> float:
        """How far any value of A x can lie from the others, in standard deviations of their core."""
        distances = np.einsum("ij,ij->i", self.centred, self.centred)
        for _ in range(3):
            core = self.centred[distances <= np.quantile(distances, 0.85)]
            offsets = self.centred - core.mean(axis=0)
            scatter = np.cov(core.T, bias=True) + 1e-9 * np.eye(self.n)
            distances = np.einsum("ij,ij->i", offsets @ np.linalg.inv(scatter), offsets)
        return math.sqrt(distances.max())


def _whitening(matrix: Floats) -> tuple[Floats, float]:
    """The T that gives `matrix` · T the properties of Q, and the matrix's condition number."""
    m, n = matrix.shape
    _, singular, right = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    rank = np.count_nonzero(singular * _MAX_CONDITION > singular[0])
    if rank < n:
        raise InputError(f"A is rank deficient: its {n} columns have rank {rank}")
    whiten = right.T * (math.sqrt(m) / singular)
    means = np.full(m, 1 / m) @ (matrix @ whiten)
    rotation, triangle = np.linalg.qr(means[:, None], mode="complete")
    return whiten @ rotation * math.copysign(1.0, triangle[0, 0]), float(singular[0] / singular[-1])
