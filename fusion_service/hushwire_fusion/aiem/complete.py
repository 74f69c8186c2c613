"""The search when there is a packet for every row."""

import math
import time

import numpy as np

from hushwire_fusion.aiem import matching
from hushwire_fusion.aiem.contest import QUIET, Contest
from hushwire_fusion.aiem.moments import Moments, Singles, leaders
from hushwire_fusion.aiem.packets import Packets

_SCREENED_PER_START = 8
_REFINED_PER_ROUND = 5
_SAME_START = 0.08
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_CIRCLE = np.column_stack([np.ones_like(_ANGLES), np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)


def search(moments: Moments, packets: Packets, deadline: float) -> Contest:
    """Rounds of random starts, until one fit leads decisively, the rounds are spent or time runs out."""
    basis = moments.basis
    target = moments.of_values(moments.standardised(packets), moments.many)
    if basis.n == 3 and (scanned := _scan_circle(moments, packets, target, deadline)):
        return scanned

    rng = np.random.default_rng(0)
    contest = Contest(packets.spread)
    tried = np.empty((0, basis.n), dtype=np.float32)
    for _ in range(moments.rounds):
        starts = moments.random_directions(
            packets, moments.starts_per_round * _SCREENED_PER_START, QUIET, rng
        )
        directions, costs = _explore(moments, starts, target, deadline)
        fresh = leaders(np.concatenate([tried, directions]), _SAME_START)[len(tried) :]
        for index in np.flatnonzero(fresh)[:_REFINED_PER_ROUND]:
            # The moments' misfit is part of the sorted residual, and refining hardly ever halves it.
            if not contest.matters(matching.evidence(basis, costs.item(index) * packets.spread**2 / 2)):
                break
            tried = np.concatenate([tried[-100:], directions[index, None]])
            contest.enter(matching.refine(basis, packets, moments.answer(packets, tried[-1]), deadline))
            if time.monotonic() > deadline:
                break
        if contest.decided or time.monotonic() > deadline:
            break
    return contest


def _explore(moments: Moments, starts: Singles, target: Singles, deadline: float) -> tuple[Singles, Singles]:
    """Where the most promising starts lead, best first, with the squared misfit of their moments."""
    few = target[: moments.few]
    directions, _ = moments.ranked(starts, few, deadline)
    directions = moments.descend(directions[: moments.starts_per_round], few, moments.steps, 1.5, deadline)
    directions, _ = moments.ranked(directions, target, deadline)
    directions = directions[leaders(directions, _SAME_START)]
    # The leader's mirror image is the likeliest rival when the weights are nearly symmetric.
    directions = np.concatenate([directions[: 6 + len(directions) // 8], -directions[:1]])
    return moments.ranked(moments.descend(directions, target, 2, 1.0, deadline), target, deadline)


def _scan_circle(moments: Moments, packets: Packets, target: Singles, deadline: float) -> Contest | None:
    """With three unknowns the plane meets the sphere in a circle, and all of it can be looked at.

    Returns None unless that settles the matter.
    """
    basis, offset = moments.basis, moments.offset(packets)
    if abs(offset) >= moments.tilt:
        return None
    height = offset / moments.tilt
    radius = math.sqrt(1 - height**2)
    circle = _CIRCLE * np.array([height, radius, radius], dtype=np.float32)
    costs = moments.misfits(circle, target, deadline).tolist()
    nearest = costs.index(min(costs))
    contest = Contest(packets.spread)
    contest.enter(matching.refine(basis, packets, moments.answer(packets, circle[nearest]), deadline))

    # A rival that fitted as well would have a point as near to it as the leader's neighbours are.
    around = costs[nearest:] + costs[:nearest]
    elsewhere = min(around[4:-3])
    alone = elsewhere > max(around[1], around[-1])
    hopeless = not contest.matters(matching.evidence(basis, elsewhere * packets.spread**2))
    on_circle = contest.best.noise < 0.1 * packets.spread * moments.tilt * math.sqrt(basis.m)
    return contest if alone and hopeless and on_circle and contest.decided else None
