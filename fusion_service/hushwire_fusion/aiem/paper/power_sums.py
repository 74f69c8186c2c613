"""The paper's power-sum system, Σ (A x)ᵢᵏ = Σ yᵢᵏ for k = 1 to n, and all of its roots."""

import math

import numpy as np

from hushwire.arrays import Floats
from hushwire.errors import InputError
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.paper.homotopy import tracked_roots
from hushwire_fusion.aiem.paper.polynomials import Complexes, Forms, eigen_roots, exponents, multinomials

MAX_UNKNOWNS = 6
_MAX_EIGEN_UNKNOWNS = 4
_BLOCK_ROWS = 2048


class PowerSums:
    """The side of the system that depends on A alone.

    The first equation fixes u₀ and the second is a sphere. The others are replaced by sums of
    Hermite polynomials, which have the same roots and are far better conditioned. Their
    coefficients come from the addition theorem, in which Heₖ(·; s) has variance s:

        Heₖ(z · w; |w|²) = Σ over |α| = k of multinomial(α) wᵅ Π He_αᵢ(zᵢ; 1)
    """

    def __init__(self, basis: Basis) -> None:
        n = basis.n
        if n > MAX_UNKNOWNS:
            raise InputError(
                f"the power-sum system has n! roots, so its limit is {MAX_UNKNOWNS} columns, and A has {n}; "
                "the default method reaches further"
            )
        if not basis.level:
            raise InputError(
                "every column of A sums to zero, so the power-sum system has no isolated roots; "
                "the default method does not need them"
            )
        self._basis = basis
        sums = [np.zeros(len(exponents(n, degree))) for degree in range(3, n + 1)]
        for first in range(0, basis.m, _BLOCK_ROWS):
            table = _hermite(basis.centred[first : first + _BLOCK_ROWS].T, 1.0, n)
            for degree, total in enumerate(sums, start=3):
                total += table[exponents(n, degree), np.arange(n)].prod(axis=1).sum(axis=1)
        sphere = (exponents(n, 2).max(axis=1) == 2).astype(np.float64)
        self._forms = [sphere] + [total * multinomials(n, k) / basis.m for k, total in enumerate(sums, 3)]

    def roots(self, packets: Floats, deadline: float) -> Complexes:
        """The n! roots in the basis's coordinates, shape (n!, n). A root at infinity is huge or NaN."""
        basis, n = self._basis, self._basis.n
        if len(packets) != basis.m:
            raise InputError(
                f"power sums need a packet for every row, but A has {basis.m:,} rows and y has "
                f"{len(packets):,} values; the default method copes with lost and stray packets"
            )
        mean = float(packets.mean())
        found = np.zeros((math.factorial(n), n), dtype=np.complex128)
        found[:, 0] = mean / basis.level
        height = basis.sway * mean / basis.level
        scale = max(float(np.abs(packets - mean).max()) / 3, abs(height))
        if n > 1 and scale > 0:
            forms = self._system((packets - mean) / scale, height / scale)
            points = eigen_roots(forms) if n <= _MAX_EIGEN_UNKNOWNS else tracked_roots(forms, deadline)
            with np.errstate(divide="ignore", invalid="ignore"):
                found[:, 1:] = scale * points[:, 1:] / points[:, :1]
        return found

    def _system(self, centred: Floats, height: float) -> Forms:
        """The equations in p, where w = (height · p₀, p₁, …) / p₀, each with unit Bombieri norm."""
        n = self._basis.n
        variance = float(centred @ centred) / len(centred)
        targets = [variance, *_hermite(centred, variance, n)[3:].mean(axis=1)]
        coefficients = []
        for degree, (prepared, target) in enumerate(zip(self._forms, targets, strict=True), start=2):
            form = prepared * height ** exponents(n, degree)[:, 0]
            form[0] -= target
            coefficients.append(form / (math.sqrt(form @ (form / multinomials(n, degree))) or 1.0))
        return Forms(coefficients)


def _hermite(values: Floats, variance: float, degree: int) -> Floats:
    """He₀ to He_degree of every value, stacked along a new first axis."""
    table = np.ones((degree + 1, *values.shape))
    table[1] = values
    for k in range(1, degree):
        table[k + 1] = values * table[k] - k * variance * table[k - 1]
    return table
