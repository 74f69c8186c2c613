"""The algebraic start: real solutions of a system of symmetric functions.

The symmetric functions are L-moments, Σₖ hⱼ(k) · (k-th smallest value), where the hⱼ are orthonormal
polynomials in the normal score of the rank. Like power sums they ignore the order of the packets.
Unlike them they grow only linearly with a value, so heavy tails do no harm; a few more of them than
unknowns single out one real solution; and their squared differences add up to the sorted residual.

The work is done on directions w: the shape of A x, centred and scaled to unit variance. Many are
moved at once, in single precision.
"""

import functools
import math
import time

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.packets import Packets
from hushwire_fusion.aiem.symmetry import NearSymmetry

Singles = NDArray[np.float32]

BLOCK_VALUES = 1 << 19  # the size of a temporary array, small enough to stay in the processor's cache
MAX_STARTS_PER_ROUND = 512
_DOMINANT_LEVERAGE = 0.2  # a row's share of all that is known about its own direction
_MAX_TILT = 3.0
_DAMPING = 0.3


class Moments:
    """The L-moments of A x as a function of direction.

    Attributes:
        few, many: how many moments to match when exploring, and when judging what was found.
        starts_per_round, rounds, steps: the effort that a search may spend.
        symmetry: the rotations that leave the moments nearly as they are, if there are any.
        dominated: whether some row decides a direction almost alone, as with heavy tails or few rows.
        tilt: the mean that goes with w₀ = 1. It is capped, which takes out a large common level.
    """

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        self.few, self.many = min(basis.n + 5, basis.m), min(2 * basis.n + 8, basis.m)
        solutions = math.sqrt(math.factorial(basis.n))  # about this many roots of such a system are real
        self.starts_per_round = min(12 + int(2 * solutions), MAX_STARTS_PER_ROUND)
        self.rounds = math.ceil((100 + 40 * solutions) / self.starts_per_round)
        self.steps = min(basis.n, 8)
        self._sway = max(basis.sway, basis.level / _MAX_TILT)
        self.tilt = basis.level / self._sway
        self._polynomials = _rank_polynomials(basis.m, self.many)
        self.rows: Singles = basis.centred.astype(np.float32)
        longest_squared = float(np.square(self.rows).dot(basis.identity.diagonal()).max())
        self.rows[:, 0] += self.tilt
        self._columns = np.ascontiguousarray(self.rows.T)
        self.symmetry = NearSymmetry.of(basis)
        self._longest_row = math.sqrt(longest_squared) + self.tilt
        self.dominated = longest_squared > _DOMINANT_LEVERAGE * basis.m

    def offset(self, packets: Packets) -> float:
        """The mean of the standardised packets, tilt · w₀."""
        return packets.mean / packets.spread * self.basis.sway / self._sway

    def standardised(self, packets: Packets) -> Singles:
        shift = packets.mean - self.offset(packets) * packets.spread
        return ((packets.values - shift) / packets.spread).astype(np.float32)

    def answer(self, packets: Packets, direction: Singles) -> Floats:
        """The u that has this direction and the packets' mean and spread."""
        basis = self.basis
        u = direction.astype(np.float64) * packets.spread
        surplus = self.tilt * u.item(0) - self.offset(packets) * packets.spread
        u[0] = basis.sway * u.item(0) + basis.level * (packets.mean + surplus)
        return u

    def direction(self, packets: Packets, u: Floats) -> Singles:
        """The inverse of `answer`."""
        direction = u / packets.spread
        direction[0] *= self.basis.sway
        return direction.astype(np.float32)

    def of_values(self, ascending: Singles, count: int) -> Singles:
        """The first `count` moments of each sorted row of values."""
        moments: Singles = ascending.dot(self._polynomials[:count].T)
        return moments

    def of_directions(self, directions: Singles, count: int, deadline: float) -> Singles:
        """The first `count` moments of each direction. Those not reached by the deadline are zero."""
        moments = np.zeros((len(directions), count), dtype=np.float32)
        block = max(8, BLOCK_VALUES // (4 * self.basis.m))  # with fewer, reading the matrices dominates
        for first in range(0, len(directions), block):
            values = directions[first : first + block].dot(self._columns)
            values.sort()
            moments[first : first + block] = self.of_values(values, count)
            if time.monotonic() > deadline:
                break
        return moments

    def misfits(self, directions: Singles, targets: Singles, deadline: float) -> Singles:
        """Each direction's squared distance from the target moments: one set for all, or a row for each."""
        gaps = self.of_directions(directions, targets.shape[-1], deadline) - targets
        costs: Singles = np.vecdot(gaps, gaps)
        return costs

    def ranked(self, directions: Singles, target: Singles, deadline: float) -> tuple[Singles, Singles]:
        """The directions and their misfits, best first."""
        costs = self.misfits(directions, target, deadline)
        order = costs.argsort()
        return directions[order], costs[order]

    def random_directions(
        self, packets: Packets, count: int, noise: float, rng: np.random.Generator
    ) -> Singles:
        """Unit vectors that give the packets' mean, as nearly as that much relative noise allows."""
        m, n = self.basis.m, self.basis.n
        weight = m * self.tilt / noise**2
        precision = weight * self.tilt + n
        draws = rng.standard_normal((count, n), dtype=np.float32)
        height = (weight * self.offset(packets) / precision + draws[:, 0] / math.sqrt(precision)).clip(-1, 1)
        rest = draws[:, 1:]
        rest *= np.sqrt((1 - height**2) / (np.einsum("ij,ij->i", rest, rest) + 1e-30))[:, None]
        draws[:, 0] = height
        return draws

    def descend(
        self, directions: Singles, targets: Singles, steps: int, stride: float, deadline: float
    ) -> Singles:
        """Damped Gauss–Newton steps towards the target moments.

        A `stride` above 1 overshoots, which throws a direction out of shallow minima but not out of
        a true solution.
        """
        (m, n), count = self.rows.shape, targets.shape[-1]
        damping = np.float32(_DAMPING) * np.eye(n, dtype=np.float32)
        block = max(1, BLOCK_VALUES // (m * n))
        moved = directions[:, :, None].copy()
        targets = np.broadcast_to(targets, (len(moved), count))[:, :, None]
        for first in range(0, len(moved), block):
            w, target = moved[first : first + block], targets[first : first + block]
            for _ in range(steps):
                if time.monotonic() > deadline:
                    break
                ranked = self.rows.take(self._order(w[:, :, 0]), axis=0)
                jacobian = self._polynomials[:count] @ ranked
                transposed = jacobian.transpose(0, 2, 1)
                w += stride * np.linalg.solve(
                    transposed @ jacobian + damping, transposed @ (target - jacobian @ w)
                )
        return moved[:, :, 0]

    def _order(self, directions: Singles) -> NDArray[np.signedinteger]:
        """An argsort of each direction's values, done quickly: the index rides in a key's low bits."""
        m, n = self.rows.shape
        index_bits = m.bit_length()
        kind, key_bits = (np.int32, 30) if index_bits <= 14 else (np.int64, 62)
        largest = self._longest_row * math.sqrt(n) * float(np.abs(directions).max()) + 1e-9
        keys: NDArray[np.signedinteger] = (
            (directions * (2.0**key_bits / largest)).dot(self._columns).astype(kind)
        )
        keys &= -1 << index_bits
        keys |= np.arange(m, dtype=keys.dtype)
        keys.sort()
        keys &= (1 << index_bits) - 1
        return keys


def leaders(directions: Singles, radius: float | Singles) -> NDArray[np.bool]:
    """Which directions have no earlier one within `radius`."""
    products = directions @ directions.T
    squares = products.diagonal()
    close = squares + squares[:, None] - 2 * products < radius**2 + 1e-5 * squares
    first: NDArray[np.bool] = close.argmax(axis=1) == np.arange(len(directions))
    return first


@functools.lru_cache(maxsize=2)  # they depend on the sizes alone, and callers seldom change those
def _rank_polynomials(m: int, count: int) -> Singles:
    """Orthonormal polynomials in the normal score of the rank, shape (count, m), by Arnoldi's method."""
    share = (np.arange(m) + 0.5) / m
    score = (share**0.14 - (1 - share) ** 0.14).astype(np.float32)  # Tukey's approximation, up to scale
    polynomials = np.full((count, m), 1 / math.sqrt(m), dtype=np.float32)
    for degree in range(1, count):
        lower, higher = polynomials[:degree], score * polynomials[degree - 1]
        higher -= lower.dot(higher).dot(lower)
        polynomials[degree] = higher / math.sqrt(higher.dot(higher))
    return polynomials
