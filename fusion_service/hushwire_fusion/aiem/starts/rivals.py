"""Starts at an answer's likeliest rivals, which a search that ends early would not meet.

Nearly symmetric weights give an answer twins, far away. A row that decides a direction almost alone
fits whichever packet it is given, so few or heavy-tailed rows give it many narrow optima nearby.
"""

import math

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.packets import Packets
from hushwire_fusion.aiem.starts.moments import Moments, Singles, leaders

_TWINS_PER_UNKNOWN = 128  # drawn, of which the best few are followed
_FOLLOWED_PER_UNKNOWN = 16
_NUDGES = (0.03, 0.5)  # the shortest and longest, in spreads
_STEPS = 4
_MOST_RIVALS = 16
_SAME_RIVAL = 0.01  # a rival can be this close and still be many standard errors away


def rivals(
    moments: Moments, packets: Packets, u: Floats, target: Singles | None, deadline: float
) -> list[tuple[Singles, float]]:
    """Directions and their misfits, best first. The default target is the moments of `u` itself."""
    symmetry = moments.symmetry
    if not (symmetry or moments.dominated):
        return []
    n, direction, rng = moments.basis.n, moments.direction(packets, u), np.random.default_rng(0)
    if target is None:
        target = moments.of_directions(direction[None], moments.many, deadline)[0]
    count, starts = _FOLLOWED_PER_UNKNOWN * n, []
    if symmetry:
        twins = (symmetry.rotations(_TWINS_PER_UNKNOWN * n, rng) @ direction).astype(np.float32)
        twins, _ = moments.ranked(twins, target, deadline)
        starts.append(twins[leaders(twins, 3 * _SAME_RIVAL)][:count])
    if moments.dominated:
        lengths = np.geomspace(*_NUDGES, 2 * count)[:, None] / math.sqrt(n)
        starts.append((direction + lengths * rng.standard_normal((2 * count, n))).astype(np.float32))
    found, costs = moments.ranked(
        moments.descend(np.vstack(starts), target, _STEPS, 1.0, deadline), target, deadline
    )
    distinct = leaders(found, _SAME_RIVAL)
    return list(zip(found[distinct], costs[distinct].tolist(), strict=True))[:_MOST_RIVALS]
