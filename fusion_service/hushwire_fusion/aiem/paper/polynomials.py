"""Systems of homogeneous polynomials: n − 1 forms of degrees 2 to n in n variables."""

import itertools
import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats

Complexes = NDArray[np.complex128]
Indices = NDArray[np.intp]


@cache
def exponents(n: int, degree: int) -> Indices:
    """The monomials of one degree, a row of exponents each. The first is p₀ to that degree."""
    factors = itertools.combinations_with_replacement(range(n), degree)
    return np.array([[chosen.count(variable) for variable in range(n)] for chosen in factors])


@cache
def multinomials(n: int, degree: int) -> Floats:
    """The coefficients of (p₀ + … + pₙ₋₁) to the given degree."""
    divisors = [math.prod(map(math.factorial, row)) for row in exponents(n, degree).tolist()]
    return math.factorial(degree) / np.array(divisors, dtype=np.float64)


@cache
def products(n: int, left: int, right: int) -> Indices:
    """Where the product of monomial i of degree `left` and monomial j of degree `right` is listed."""
    place = {tuple(row): index for index, row in enumerate(exponents(n, left + right).tolist())}
    sums = exponents(n, left)[:, None] + exponents(n, right)
    return np.array([[place[tuple(row)] for row in block] for block in sums.tolist()])


@cache
def _factors(n: int, degree: int) -> tuple[Indices, Indices]:
    """Each monomial of `degree` as one of the degree below, times a variable."""
    _, first = np.unique(products(n, degree - 1, 1), return_index=True)
    return first // n, first % n


class Forms:
    """Forms of degrees 2 to n, given by their coefficients in the order of `exponents`."""

    def __init__(self, coefficients: list[Floats]) -> None:
        self.n = len(coefficients) + 1
        self.coefficients = coefficients
        self.degrees = np.arange(2, self.n + 1)
        self._derivatives = [
            (form[products(self.n, below, 1)] * (exponents(self.n, below) + 1)).T
            for below, form in enumerate(coefficients, start=1)
        ]

    def jacobian(self, points: Complexes) -> Complexes:
        """Shape (points, n − 1, n). By Euler's theorem the forms' values are J p / degree."""
        variables = monomials = np.ascontiguousarray(points.T)
        gradients = np.empty((self.n - 1, self.n, len(points)), dtype=np.complex128)
        for below, derivative in enumerate(self._derivatives, start=1):
            if below > 1:
                lower, variable = _factors(self.n, below)
                monomials = monomials[lower] * variables[variable]
            # Real coefficients act on real and imaginary parts alike, at half the cost.
            np.matmul(derivative, monomials.view(np.float64), out=gradients[below - 1].view(np.float64))
        return gradients.transpose(2, 0, 1)


def tangent_solve(jacobian: Complexes, points: Complexes, right: Complexes) -> Complexes:
    """The steps d with J d = `right` that are orthogonal to their points, as projective space needs."""
    square = np.concatenate([jacobian, points.conj()[:, None]], axis=1)
    padded = np.zeros((*points.shape, 1), dtype=np.complex128)
    padded[:, :-1, 0] = right
    try:
        steps = np.linalg.solve(square, padded)
    except np.linalg.LinAlgError:  # a multiple root
        steps = np.linalg.pinv(square) @ padded
    return np.asarray(steps[..., 0], dtype=np.complex128)


def newton(forms: Forms, points: Complexes) -> Complexes:
    """One step of Newton's method towards the forms' common roots."""
    jacobian = forms.jacobian(points)
    values = np.einsum("pij,pj->pi", jacobian, points) / forms.degrees
    return points - tangent_solve(jacobian, points, values)


def eigen_roots(forms: Forms) -> Complexes:
    """All n! projective roots, from the null space of the Macaulay matrix.

    At degree 1 + Σ(dᵢ − 1), the null space is spanned by the roots' vectors of monomials.
    Multiplication by a ratio of two linear forms maps it to itself, with those vectors as
    eigenvectors. The matrix has 120 columns at n = 4 and 1,365 at n = 5, where tracking is faster.
    """
    n, count = forms.n, math.factorial(forms.n)
    top = n * (n - 1) // 2 + 1
    blocks = []
    for degree, form in enumerate(forms.coefficients, start=2):
        columns = products(n, top - degree, degree)
        block = np.zeros((len(columns), len(exponents(n, top))))
        block[np.arange(len(columns))[:, None], columns] = form
        blocks.append(block)
    null = np.linalg.svd(np.concatenate(blocks))[2][-count:].T

    shifted = null[products(n, top - 1, 1)].transpose(0, 2, 1)
    generic = np.arange(1.0, n + 1)
    denominator, numerator = shifted @ np.cos(generic), shifted @ np.sin(generic**2)
    vectors = np.linalg.eig(np.linalg.lstsq(denominator, numerator)[0])[1]
    points = np.einsum("ar,aki,kr->ri", (denominator @ vectors).conj(), shifted, vectors)
    return newton(forms, (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.complex128))
