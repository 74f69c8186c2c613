"""Starts for shared rows: orders of the groups along the line that nearly fit the sorted packets.

The work is done on standardised values, in coordinates ξ for which the centres are origin + rows · ξ.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis, Groups
from hushwire_fusion.aiem.packets import Packets
from hushwire_fusion.aiem.starts.base import Start
from hushwire_fusion.aiem.starts.beam import Beam
from hushwire_fusion.aiem.starts.moments import leaders
from hushwire_fusion.aiem.starts.walks import Walks

_REFINED_PER_ROUND = 4
_SHORTLIST = 48
_REMEMBERED_STARTS = 100
_NEAR_RIVALS = 6
_CROSSED = 0.1
_REFINED_AT_LAST = 12  # the last round is for doubtful cases, where the best fit may not look the best
_MOST_WALKS = 512
_FEWEST_ROUNDS = 4
_BEAM_WIDTHS = (256, 1024, 4096, 16_384, 32_768)
_UNKNOWNS_FOR_BEAM = 7  # with fewer, the first round of walks is quicker and enough
_COUNTABLE_JITTER = 0.15  # past this relative change in a group's size, a wrong order can have the sizes too
_TWIN_ROWS = 0.06  # RMS difference of two rows' sorted products, within which a rotation may exchange them
_SAME_START = 0.05
_SAME_RIVAL = 0.5  # of the noise


class Orders:
    """What the search for an order needs to know about the rows.

    Attributes:
        twinned: whether a rotation may nearly permute the rows, whatever the sizes of their groups.
        walks, steps, rounds: the effort that a search may spend.
    """

    def __init__(self, basis: Basis, groups: Groups) -> None:
        self.basis, self.rows, self.shares = basis, groups.rows, groups.sizes / basis.m
        # Each further unknown makes the true order about three times harder to come across; a level is free.
        self.unknowns = basis.n - (not basis.sway)
        effort = int(40 * 3.3 ** max(self.unknowns, 2))
        self.steps = int(np.clip(math.sqrt(effort) / 7, 6, 150))
        self.walks = min(effort // self.steps, _MOST_WALKS)
        self.rounds = max(math.ceil(effort / (self.steps * self.walks)), _FEWEST_ROUNDS)

        # A symmetry gives a row and its image the same products with all rows, in another order.
        products = np.sort(self.rows @ np.linalg.pinv(self.rows), axis=1) * (
            len(self.rows) / math.sqrt(basis.n)
        )
        differences = np.sqrt(((products[:, None] - products) ** 2).mean(axis=2))
        np.fill_diagonal(differences, 1)
        self.twinned = bool(np.quantile(differences.min(axis=1), 0.25) < _TWIN_ROWS)


class OrderStarts:
    def __init__(self, orders: Orders, packets: Packets, deadline: float) -> None:
        self._orders, self._deadline = orders, deadline
        basis, self._rng = orders.basis, np.random.default_rng(0)
        core = _without_isolated(packets.values, float(orders.shares.min()))
        mean, self._spread = float(core.mean()), float(core.std()) or packets.spread
        self._values = (core - mean) / self._spread
        self._level = basis.identity[0] * (basis.level * mean)  # the u nearest to predicting the mean for all
        self._origin = (orders.rows @ self._level - mean) / self._spread
        self._walks = Walks(orders.rows, self._origin, orders.shares, self._values)
        self._lost = abs(1 - len(core) / basis.m)
        self._jitter = np.minimum(np.sqrt(self._lost / (len(core) * orders.shares)), 0.7)
        self._tried = np.empty((0, basis.n))
        self.exhaustive = orders.twinned or bool(self._jitter.max() > _COUNTABLE_JITTER)

    @cached_property
    def _beam(self) -> Beam:
        return Beam(self._orders.rows, self._origin, self._orders.shares, self._values, self._lost)

    def rounds(self) -> Iterator[list[Start]]:
        orders = self._orders
        widths = iter(_BEAM_WIDTHS if orders.unknowns >= _UNKNOWNS_FOR_BEAM else ())
        for done in range(orders.rounds):
            if width := next(widths, 0):
                yield self._untried(self._beam.search(width, _SHORTLIST, self._deadline), _REFINED_PER_ROUND)
            found = self._walks.explore(
                orders.walks, orders.steps, _SHORTLIST, self._jitter * (done > 0), self._rng
            )
            yield self._untried(found, _REFINED_PER_ROUND)
        found = self._walks.explore(_MOST_WALKS, orders.steps, _SHORTLIST, self._jitter, self._rng)
        yield self._untried(found, _REFINED_AT_LAST)

    def rivals(self, u: Floats, noise: float) -> list[Start]:
        """The reverse order, orders nearby, and the shortest moves that exchange two neighbouring groups."""
        rows, ξ = self._orders.rows, (u - self._level) / self._spread
        nearby = self._walks.around(ξ, self._orders.walks, _SHORTLIST, self._rng)
        steps = np.diff(rows[(rows @ u).argsort()], axis=0)
        moves = steps * (-2 * (steps @ u) / np.vecdot(steps, steps))[:, None]
        lengths = np.linalg.norm(moves, axis=1)
        # EM itself crosses between groups that are closer than their noise.
        moves = moves[lengths.argsort()][np.sort(lengths) > _CROSSED * noise][: len(rows) // 3]
        # Overlapping groups can change places within the noise, which is still many standard errors.
        radius = min(_SAME_RIVAL * noise / self._spread, _SAME_START)
        others = self._untried(np.vstack([-ξ, nearby]), 1 + _NEAR_RIVALS, radius)
        return others + [Start(u + move, noise) for move in moves]

    def _untried(self, ξ: Floats, most: int, radius: float = _SAME_START) -> list[Start]:
        """The first new ones, each with a noise wide enough to reach most values from its centres."""
        distances = np.linalg.norm(ξ[:, None] - self._tried, axis=2)
        ξ = ξ[(distances.min(axis=1, initial=np.inf) > radius) & leaders(ξ.astype(np.float32), radius)][:most]
        self._tried = np.vstack([self._tried[-_REMEMBERED_STARTS:], ξ])
        centres = self._origin + ξ @ self._orders.rows.T
        sample = self._values[:: 1 + len(self._values) // 256]
        nearest = np.sort(np.abs(sample - centres[:, :, None]).min(axis=1))
        noises = 1.5 * nearest[:, int(0.7 * len(sample))]
        return list(map(Start, self._level + self._spread * ξ, (self._spread * noises).tolist()))


def _without_isolated(values: Floats, least_share: float) -> Floats:
    """The sorted values, less those with too few close neighbours to be part of a group."""
    neighbours = int(len(values) * least_share / 3)
    if neighbours < 2:
        return values
    spans = np.full(len(values) + neighbours, np.inf)
    spans[neighbours:-neighbours] = values[neighbours:] - values[:-neighbours]
    isolation = np.minimum(spans[neighbours:], spans[:-neighbours])
    usual = np.partition(isolation, len(values) * 3 // 4)[len(values) * 3 // 4]
    return np.compress(isolation <= 8 * usual, values)
