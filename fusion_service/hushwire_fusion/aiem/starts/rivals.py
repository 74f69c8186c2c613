"""Starts at an answer's likeliest rivals, which a search that ends early would not meet.

Nearly symmetric weights give an answer twins, far away. A row that decides a direction almost alone
fits whichever packet it is given, so few or heavy-tailed rows give it many narrow optima nearby.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_fusion.aiem.packets import Packets
from hushwire_fusion.aiem.starts.moments import Moments, Singles, leaders

_TWINS_PER_UNKNOWN = 128  # drawn, of which the best few are followed
_FOLLOWED_PER_UNKNOWN = 16
_NUDGES = (0.03, 0.5)  # the shortest and longest, in spreads
_STEPS = 4
_MOST_RIVALS = 16
_BESIDE_MIRROR = 0.1
_CROSSINGS = np.array([-0.04, -0.012, -0.004, 0.004, 0.012, 0.04])
_ROUNDING = 1e-5  # of directions in single precision
_SAME_RIVAL = 0.01  # a rival can be this close and still be many standard errors away


def rivals(
    moments: Moments, packets: Packets, u: Floats, target: Singles | None, deadline: float
) -> list[tuple[Singles, float]]:
    """Directions and their misfits. The default target is the moments of `u` itself."""
    symmetry = moments.symmetry
    if not (symmetry or moments.dominated):
        return []
    n, direction, rng = moments.basis.n, moments.direction(packets, u), np.random.default_rng(0)
    if target is None:
        target = moments.of_directions(direction[None], moments.many, deadline)[0]
    count, starts, close = _FOLLOWED_PER_UNKNOWN * n, [], []
    if symmetry:
        rotations = symmetry.rotations(_TWINS_PER_UNKNOWN * n, rng)
        twins, _ = moments.ranked((rotations @ direction).astype(np.float32), target, deadline)
        starts.append(twins[_distinct(twins, direction, 3 * _SAME_RIVAL)][:count])
        close = _across_mirror(direction, rotations)
    if moments.dominated:
        lengths = np.geomspace(*_NUDGES, 2 * count)[:, None] / math.sqrt(n)
        starts.append((direction + lengths * rng.standard_normal((2 * count, n))).astype(np.float32))
    found, costs = moments.ranked(
        moments.descend(np.vstack(starts), target, _STEPS, 1.0, deadline), target, deadline
    )
    distinct = _distinct(found, direction, _SAME_RIVAL)
    return list(zip(found[distinct], costs[distinct].tolist(), strict=True))[:_MOST_RIVALS] + close


def _distinct(directions: Singles, own: Singles, radius: float) -> NDArray[np.bool]:
    """Which have no earlier one nearby. The radius shrinks near `own`, whose twin may be very close."""
    offsets = directions - own
    return leaders(offsets, (np.linalg.norm(offsets, axis=1, keepdims=True) / 3).clip(_ROUNDING, radius))


def _across_mirror(direction: Singles, rotations: Floats) -> list[tuple[Singles, float]]:
    """Steps across a mirror that this direction lies beside, if there is one.

    Unless the symmetry is nearly exact, the moments merge so close a twin with the answer.
    """
    changes = rotations - np.eye(len(direction))
    moved = np.linalg.norm(changes @ direction, axis=1) / np.maximum(
        np.linalg.norm(changes, axis=(1, 2)), 1e-9
    )
    moved[np.linalg.det(rotations) > 0] = np.inf
    if moved.min() > _BESIDE_MIRROR / 2:
        return []
    normal = np.linalg.svd(changes[moved.argmin()]).Vh[0]
    return [(start, 0.0) for start in (direction + _CROSSINGS[:, None] * normal).astype(np.float32)]
