"""Rotations of u that nearly permute the rows of Q, and so give an answer a twin.

Such a rotation R keeps every row's length. So it fixes each mean of the rows that is weighted by
their lengths, and commutes with each such mean of their outer products. These conditions are linear in
X = R − I. For weights drawn at random only X = 0 meets them. Otherwise the X that nearly do span a
small space, which holds every symmetry, exact or not.
"""

import math
from typing import Self

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis

# How badly an X may miss the conditions. Weights drawn at random miss by 0.3 or more, and rows moved from
# symmetry by 5% of their size by less than this. Beyond that, a twin fits too poorly to end a search.
_NEARLY = 0.2


class NearSymmetry:
    """The space of X, with a matrix for each of its directions."""

    def __init__(self, directions: Floats, misses: Floats) -> None:
        self._directions, self._misses = directions, misses

    @classmethod
    def of(cls, basis: Basis) -> Self | None:
        """None when no rotation comes near."""
        conditions = _conditions(basis)
        if np.linalg.eigvalsh(conditions)[0] > _NEARLY**2:
            return None
        squared_misses, directions = np.linalg.eigh(conditions)
        near = squared_misses < (1.25 * _NEARLY) ** 2
        return cls(directions.T[near].reshape(-1, basis.n, basis.n), np.sqrt(squared_misses[near].clip(1e-4)))

    def rotations(self, count: int, rng: np.random.Generator) -> Floats:
        """Random rotations that meet the conditions, shape (count, n, n). Some are near each symmetry."""
        # Each draw leaves out the directions beyond a random miss, since the last few may be chance.
        used = self._misses <= rng.choice(self._misses, (count, 1)) * 2
        changes = np.tensordot(3 * rng.standard_normal(used.shape) * used, self._directions, 1)
        left, _, right = np.linalg.svd(np.eye(changes.shape[1]) + changes)
        rotations: Floats = left @ right
        return rotations


def _conditions(basis: Basis) -> Floats:
    """The quadratic form, in the entries of X, that sums the squared misses of the conditions."""
    m, n = basis.m, basis.n
    columns, size = np.ascontiguousarray(basis.centred.T, np.float32), math.sqrt(n)
    lengths = np.sqrt(np.add.reduce(columns * columns))
    # Bounded features of a row, so that no few rows decide. Their sums over random rows are about √m.
    columns *= size / np.maximum(lengths, size)
    lengths *= 2
    mean = min(basis.level * math.sqrt(m), size)
    weights = np.array([np.sin(lengths), np.cos(lengths), columns[0] * (mean / size)])
    weights -= np.add.reduce(weights, axis=1, keepdims=True) / m
    vectors = weights.dot(columns.T)
    matrices = (columns * weights[:, None]).reshape(-1, m).dot(columns.T)

    # Σ |X M − M X|² + n |X v|² is a sum of Kronecker products, leftₖ ⊗ rightₖ.
    squares = matrices.T.dot(matrices)
    fixed = vectors.T.dot(vectors)
    fixed[0, 0] += mean**2 * m / 2
    left = np.concatenate([basis.identity, squares, -2 * matrices]).reshape(-1, n * n)
    right = np.concatenate([squares + n * fixed, basis.identity, matrices]).reshape(-1, n * n)
    form: Floats = left.T.dot(right).reshape(n, n, n, n).transpose(0, 2, 1, 3).reshape(n * n, n * n)
    form /= 2 * n * m
    return form
