"""Coordinates in which every set of weights looks alike."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from hushwire.arrays import Floats
from hushwire.errors import InputError

_ROUNDING = 16 * float(np.finfo(np.float64).eps)
_MAX_CONDITION = 1e12
_WELL_CONDITIONED = 100  # beyond this, one whitening leaves errors that a large common level would magnify
_MOST_GROUPS_PER_UNKNOWN = 6  # more distinct rows than this overlap too much to be told apart
_MOST_NOISE_TOLERANCE = 4.0  # with more noise the groups merge, however large they are
_SAMPLED_ROWS = 40  # enough to show whether a column has few values, and which
_UNEVENNESS = 10  # a group this many times smaller than another is hard to tell from strays


@dataclass(frozen=True)
class Groups:
    """The distinct rows of Q, and how many sensors share each."""

    rows: Floats
    sizes: Floats


class Basis:
    """A x = Q u, where QᵀQ = m I and every column of Q but the first has mean zero.

    The first column is `level` + `sway` · z, where z has mean 0 and variance 1, and
    level² + sway² = 1. The first two power sums of v = Q u are then a plane and a sphere:

        mean(v) = level · u₀        var(v) = (sway · u₀)² + u₁² + … + uₙ₋₁²

    Weights with a constant column have sway = 0, and weights with centred columns have level = 0.

    Attributes:
        rows: Q, shape (m, n).
        transform, scales: x = transform · u / scales, kept apart so that no square of a scale is taken.
        groups: the distinct rows, if they are few and shared; otherwise None.
        noise_tolerance: how many times more noise leaves an answer clear than with rows that all differ.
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
        self.rows: Floats = scaled.dot(self.transform)
        self.rounding = _ROUNDING * condition
        if condition > _WELL_CONDITIONED:
            correction, _ = _whitening(self.rows)
            self.transform, self.rows = self.transform @ correction, self.rows @ correction

        level = float(np.add.reduce(self.rows[:, 0])) / self.m
        swaying = self.rows[:, 0] - level
        sway = math.sqrt(swaying.dot(swaying) / self.m)
        self.level = level if level > self.rounding else 0.0
        spurious_sway = _ROUNDING * (_WELL_CONDITIONED + sum(map(abs, self.transform[:, 0].tolist())))
        self.sway = sway if sway > spurious_sway else 0.0
        self.groups = self._groups(weights)
        self._mirrors = _mirrors(scaled)
        # A wrong answer must match each group's count and mean too, so larger groups tolerate more noise.
        self.noise_tolerance = (
            min(math.sqrt(self.m / len(self.groups.rows)), _MOST_NOISE_TOLERANCE) if self.groups else 1.0
        )
        self.identity = np.eye(self.n)
        self.ridge = 1e-9 * self.identity

    def resolution(self, spread: float) -> float:
        """The rounding error in values of Q u that have this spread and a size of about 1."""
        return _ROUNDING + self.rounding * spread

    def spread(self, u: Floats) -> float:
        """The standard deviation of Q u."""
        height, *rest = u.tolist()
        return math.hypot(self.sway * height, *rest)

    def mirrored(self, u: Floats) -> Iterator[Floats]:
        """The answers with two unknowns exchanged or a sign changed, where the weights' values allow it.

        With weights of few values, such as 0 and 1, one of these can by chance give the very same packets.
        """
        for first, second, sign in self._mirrors:
            x = self.transform @ u
            x[[first, second]] = sign * x[[second, first]]
            yield np.asarray(np.linalg.solve(self.transform, x), np.float64)

    @cached_property
    def centred(self) -> Floats:
        """Q with z for its first column, or zero where there is no z."""
        centred = self.rows.copy()
        centred[:, 0] = (centred[:, 0] - self.level) / self.sway if self.sway else 0.0
        return centred

    def _groups(self, weights: Floats) -> Groups | None:
        most = min(max(self.m // 3, 2 * self.n), _MOST_GROUPS_PER_UNKNOWN * self.n, self.m - 1)
        if len(set(weights[: most + 1, 0].tolist())) > most:
            return None
        order = np.lexsort(weights.T)
        firsts = np.flatnonzero(np.r_[True, (weights[order[1:]] != weights[order[:-1]]).any(axis=1)])
        sizes = np.diff(firsts, append=self.m)
        if len(sizes) > most or sizes.max() > _UNEVENNESS * sizes.min():
            return None
        return Groups(self.rows[order[firsts]], sizes.astype(np.float64))

    @cached_property
    def symmetric(self) -> bool:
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


def _mirrors(weights: Floats) -> list[tuple[int, int, int]]:
    """Two columns and a sign, where the first takes the same few values as the second times the sign."""
    sample = weights[:_SAMPLED_ROWS].T.tolist()
    few = {at: values for at, column in enumerate(sample) if 2 * len(values := set(column)) <= len(column)}
    return [
        (first, second, sign)
        for first, second in combinations_with_replacement(few, 2)
        for sign in ((-1,) if first == second else (1, -1))
        if few[first] == {sign * value for value in few[second]}
    ]


def _whitening(matrix: Floats) -> tuple[Floats, float]:
    """The T that gives `matrix` · T the properties of Q, and the matrix's condition number."""
    m, n = matrix.shape
    squares, axes = np.linalg.eigh(matrix.T.dot(matrix))
    if squares[0] * _WELL_CONDITIONED > squares[-1]:
        singular = np.sqrt(squares)
    else:  # the Gram matrix has lost the weak directions to rounding
        _, singular, right = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
        singular, axes = singular[::-1], right[::-1].T
        rank = np.count_nonzero(singular * _MAX_CONDITION > singular[-1])
        if rank < n:
            raise InputError(f"A is rank deficient: its {n} columns have rank {rank}")
    whiten = axes * (math.sqrt(m) / singular)
    # A reflection that takes the columns' means to the first axis.
    mirror = np.full(m, 1 / m).dot(matrix.dot(whiten))
    sign = math.copysign(1.0, mirror[0])
    mirror[0] += sign * (math.sqrt(mirror.dot(mirror)) + 1e-100)
    reflected = whiten.dot(mirror)[:, None] * (mirror * (2 / mirror.dot(mirror))) - whiten
    return sign * reflected, float(singular[-1] / singular[0])
