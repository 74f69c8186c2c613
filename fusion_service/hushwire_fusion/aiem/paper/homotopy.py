"""All roots of a system of forms, by following n! paths at once.

The homotopy is H(p, t) = (1 − t) γ G(p) + t F(p), from the start system Gₖ = pₖ₋₁ᵏ − p₀ᵏ. Points
stay on the unit sphere of projective space, so a root that is far away costs no extra steps.
"""

import cmath
import itertools
import time

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_fusion.aiem.paper.polynomials import Complexes, Forms, newton, tangent_solve

# The angle of γ, and the largest error allowed in a prediction. Later attempts are more careful.
_ATTEMPTS = ((0.9, 3e-3), (2.3, 1e-4), (4.1, 1e-5))
_MAX_STEPS = 400
_SHORTEST_STEP = 1e-10


def tracked_roots(forms: Forms, deadline: float) -> Complexes:
    """The n! projective roots. At the deadline, on `time.monotonic`, paths stop where they are."""
    for angle, tolerance in _ATTEMPTS:
        points = _track(_Homotopy(forms, cmath.exp(1j * angle)), tolerance, deadline)
        if _distinct(points) or time.monotonic() > deadline:
            break
    return points


class _Homotopy:
    def __init__(self, forms: Forms, gamma: complex) -> None:
        self.forms, self._gamma = forms, gamma

    def starts(self) -> Complexes:
        circles = [np.exp(2j * np.pi * np.arange(k) / k) for k in range(1, self.forms.n + 1)]
        return _unit(np.array(list(itertools.product(*circles))))

    def velocity(self, points: Complexes, t: Floats) -> Complexes:
        start, target = self._jacobians(points)
        return self._cancel(start - target, start + t[:, None, None] * (target - start), points)

    def correction(self, points: Complexes, t: Floats) -> Complexes:
        start, target = self._jacobians(points)
        jacobian = start + t[:, None, None] * (target - start)
        return self._cancel(-jacobian, jacobian, points)

    def _jacobians(self, points: Complexes) -> tuple[Complexes, Complexes]:
        degrees = self.forms.degrees
        target = self.forms.jacobian(points)
        start = np.zeros_like(target)
        start[:, :, 0] = -self._gamma * degrees * points[:, :1] ** (degrees - 1)
        start[:, degrees - 2, degrees - 1] = self._gamma * degrees * points[:, 1:] ** (degrees - 1)
        return start, target

    def _cancel(self, of_values: Complexes, jacobian: Complexes, points: Complexes) -> Complexes:
        values = np.einsum("pij,pj->pi", of_values, points) / self.forms.degrees
        return tangent_solve(jacobian, points, values)


def _track(homotopy: _Homotopy, tolerance: float, deadline: float) -> Complexes:
    points = homotopy.starts()
    t, step = np.zeros(len(points)), np.full(len(points), 0.05)
    for _ in range(_MAX_STEPS):
        live = np.flatnonzero((t < 1) & (step > _SHORTEST_STEP))
        if live.size == 0 or time.monotonic() > deadline:
            break
        end = np.minimum(t[live] + step[live], 1.0)
        moved, error, converged = _correct(homotopy, _predict(homotopy, points[live], t[live], end), end)
        accepted = converged & (error < tolerance)
        points[live[accepted]], t[live[accepted]] = moved[accepted], end[accepted]
        growth = np.clip(0.7 * (tolerance / (error + 1e-300)) ** 0.2, 0.2, 2.0)
        step[live] *= np.where(accepted, growth, np.minimum(growth, 0.5))
    return newton(homotopy.forms, newton(homotopy.forms, points))


def _predict(homotopy: _Homotopy, points: Complexes, t: Floats, end: Floats) -> Complexes:
    """A classical Runge–Kutta step."""
    h, middle = (end - t)[:, None], (t + end) / 2
    k1 = homotopy.velocity(points, t)
    k2 = homotopy.velocity(points + h / 2 * k1, middle)
    k3 = homotopy.velocity(points + h / 2 * k2, middle)
    k4 = homotopy.velocity(points + h * k3, end)
    return _unit(points + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4))


def _correct(homotopy: _Homotopy, points: Complexes, t: Floats) -> tuple[Complexes, Floats, NDArray[np.bool]]:
    """Two Newton steps: the new points, how far off the old ones were, and whether Newton contracted."""
    first = homotopy.correction(points, t)
    second = homotopy.correction(points + first, t)
    error = np.linalg.norm(first, axis=1)
    return _unit(points + first + second), error, np.linalg.norm(second, axis=1) < 0.1 * error + 1e-10


def _unit(points: Complexes) -> Complexes:
    unit: Complexes = points / np.linalg.norm(points, axis=1, keepdims=True)
    return unit


def _distinct(points: Complexes) -> bool:
    """False when two paths ended together, which in a generic system means that one jumped."""
    unit = _unit(points)
    return int(np.count_nonzero(np.abs(unit @ unit.conj().T) > 1 - 1e-13)) == len(points)
