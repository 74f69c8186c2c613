"""The search when there is a packet for every row."""

import math
import time
from collections.abc import Iterator

import numpy as np

from hushwire_fusion.aiem.candidates import QUIET, Candidates
from hushwire_fusion.aiem.general import matching
from hushwire_fusion.aiem.general.atlas import BASIN, Atlas
from hushwire_fusion.aiem.general.moments import Moments, Singles, leaders
from hushwire_fusion.aiem.packets import Packets

Starts = tuple[Singles, Singles]
"""Distinct directions, best first, and the squared misfit of their moments."""

_SCREENED_PER_START = 8
_REFINED_PER_ROUND = 5
_NUDGED_PER_ROUND = 4
_NUDGE = 0.15
_SAME_START = 0.08


def search(moments: Moments, atlas: Atlas | None, packets: Packets, deadline: float) -> Candidates:
    """Refine round after round of candidates, until one leads decisively, or rounds or time run out."""
    basis, candidates = moments.basis, Candidates(packets)
    tried: list[tuple[Singles, float]] = []
    for directions, costs in _rounds(moments, atlas, packets, deadline):
        for index, cost in enumerate(costs[:_REFINED_PER_ROUND].tolist()):
            # The moments' misfit is part of the sorted residual, and refining hardly ever halves it.
            if not candidates.matters(matching.evidence(basis, packets, cost * packets.spread**2 / 2)):
                break
            start = directions[index]
            if any(cost > 0.7 * before and math.dist(start, other) < _SAME_START for other, before in tried):
                continue
            tried = [*tried[-50:], (start, cost)]
            noise = packets.spread * math.sqrt(cost / moments.many)
            candidates.enter(matching.refine(basis, packets, moments.answer(packets, start), noise, deadline))
            if time.monotonic() > deadline:
                break
        if candidates.end_round() or time.monotonic() > deadline:
            break
    return candidates


def _rounds(moments: Moments, atlas: Atlas | None, packets: Packets, deadline: float) -> Iterator[Starts]:
    target = moments.of_values(moments.standardised(packets), moments.many)
    if atlas:
        n = moments.basis.n
        directions, costs, elsewhere = atlas.nearest(moments.offset(packets) / moments.tilt, target, deadline)
        # A rival that fitted as well as the leader would have a grid point among the best n.
        if elsewhere >= n:
            yield directions[: elsewhere + 1 : elsewhere], costs[: elsewhere + 1 : elsewhere]
        else:
            best = directions[: 4 * n]
            yield _converge(moments, best[leaders(best, BASIN)], target, deadline)
    rng = np.random.default_rng(0)
    for _ in range(moments.rounds):
        count = moments.starts_per_round * _SCREENED_PER_START
        yield _explore(moments, moments.random_directions(packets, count, QUIET, rng), target, rng, deadline)


def _explore(
    moments: Moments, starts: Singles, target: Singles, rng: np.random.Generator, deadline: float
) -> Starts:
    """Where the most promising starts lead, matching few moments and then many."""
    few = target[: moments.few]
    directions, _ = moments.ranked(starts, few, deadline)
    directions = moments.descend(directions[: moments.starts_per_round], few, moments.steps, 1.5, deadline)
    directions, _ = moments.ranked(directions, target, deadline)
    directions = directions[leaders(directions, _SAME_START)]
    # With heavy tails, a leader is often near the truth but has two extreme packets the wrong way round.
    nudges = rng.standard_normal((_NUDGED_PER_ROUND, starts.shape[1]), dtype=np.float32) * _NUDGE
    shortlist = np.vstack([directions[: 6 + len(directions) // 8], directions[0] + nudges])
    return _converge(moments, shortlist, target, deadline)


def _converge(moments: Moments, directions: Singles, target: Singles, deadline: float) -> Starts:
    directions, _ = moments.ranked(moments.descend(directions, target, 2, 1.0, deadline), target, deadline)
    # With nearly symmetric weights, the likeliest rival is a leader's mirror image.
    best = directions[leaders(directions, _SAME_START)][:_REFINED_PER_ROUND]
    return moments.ranked(np.vstack([best, -best]), target, deadline)
