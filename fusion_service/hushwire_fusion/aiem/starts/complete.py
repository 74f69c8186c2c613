"""Starts from the moments, when there is a packet for every row."""

import math
from collections.abc import Iterator

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.candidates import QUIET
from hushwire_fusion.aiem.packets import Packets
from hushwire_fusion.aiem.refiner import ranks
from hushwire_fusion.aiem.starts.atlas import BASIN, Atlas
from hushwire_fusion.aiem.starts.base import Start
from hushwire_fusion.aiem.starts.moments import Moments, Singles, leaders
from hushwire_fusion.aiem.starts.rivals import rivals

Directions = tuple[Singles, Singles]
"""Distinct directions, best first, and the squared misfit of their moments."""

_SCREENED_PER_START = 8
_REFINED_PER_ROUND = 5
_SAME_START = 0.08
_REMEMBERED_STARTS = 50
# Of the spread: this much of a rival's misfit may be the descent's, however quiet the packets.
_RIVAL_PRECISION = 0.02


class CompleteStarts:
    exhaustive = False

    def __init__(self, moments: Moments, atlas: Atlas | None, packets: Packets, deadline: float) -> None:
        self._moments, self._atlas, self._packets, self._deadline = moments, atlas, packets, deadline
        self._target = moments.of_values(moments.standardised(packets), moments.many)
        self._tried: list[tuple[list[float], float]] = []

    def rounds(self) -> Iterator[Iterator[Start]]:
        moments = self._moments
        if self._atlas:
            height = moments.offset(self._packets) / moments.tilt
            directions, costs, elsewhere = self._atlas.nearest(height, self._target, self._deadline)
            pair = slice(0, elsewhere + 1, max(elsewhere, 1))
            yield self._untried(directions[pair], costs[pair])
            best = directions[: 4 * moments.basis.n]
            yield self._untried(*self._converge(best[leaders(best, BASIN)]))
        rng = np.random.default_rng(0)
        for _ in range(moments.rounds):
            yield self._untried(*self._explore(rng))

    def rivals(self, u: Floats, noise: float) -> Iterator[Start]:
        removable = self._moments.basis.m * _RIVAL_PRECISION**2
        for direction, cost in rivals(self._moments, self._packets, u, self._target, self._deadline):
            start = self._start(direction, cost, removable)
            yield start._replace(noise=max(start.noise, noise))

    def _start(self, direction: Singles, cost: float, removable: float = 0.0) -> Start:
        moments, packets = self._moments, self._packets
        # The moments' misfit is part of the sorted residual, and refining hardly ever halves it.
        most_evidence = ranks.evidence(moments.basis, packets, (cost - removable) * packets.spread**2 / 2)
        return Start(
            moments.answer(packets, direction), packets.spread * math.sqrt(cost / moments.many), most_evidence
        )

    def _untried(self, directions: Singles, costs: Singles) -> Iterator[Start]:
        for direction, cost in zip(directions, costs[:_REFINED_PER_ROUND].tolist(), strict=False):
            point = direction.tolist()
            recent = self._tried[-_REMEMBERED_STARTS:]
            if not any(
                cost > 0.7 * before and math.dist(point, other) < _SAME_START for other, before in recent
            ):
                self._tried.append((point, cost))
                yield self._start(direction, cost)

    def _explore(self, rng: np.random.Generator) -> Directions:
        """Where the most promising of some random directions lead, matching few moments and then many."""
        moments, deadline, few = self._moments, self._deadline, self._target[: self._moments.few]
        size = moments.starts_per_round
        directions = moments.random_directions(self._packets, size * _SCREENED_PER_START, QUIET, rng)
        directions, _ = moments.ranked(directions, few, deadline)
        directions = moments.descend(directions[:size], few, moments.steps, 1.5, deadline)
        directions, _ = moments.ranked(directions, self._target, deadline)
        directions = directions[leaders(directions, _SAME_START)]
        return self._converge(directions[: 6 + len(directions) // 8])

    def _converge(self, directions: Singles) -> Directions:
        moments, target, deadline = self._moments, self._target, self._deadline
        directions, costs = moments.ranked(
            moments.descend(directions, target, 2, 1.0, deadline), target, deadline
        )
        distinct = leaders(directions, _SAME_START)
        return directions[distinct], costs[distinct]
