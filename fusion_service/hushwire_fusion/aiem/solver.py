"""The solver's entry points, and the choice of starts and matching."""

import math
import time
from functools import cached_property

from numpy.typing import ArrayLike

from hushwire.arrays import Floats
from hushwire.errors import InputError
from hushwire_fusion.aiem import verdict
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.candidates import DECISIVE_MARGIN, Candidates
from hushwire_fusion.aiem.inputs import checked_weights, sorted_packets
from hushwire_fusion.aiem.packets import Packets, without_outliers
from hushwire_fusion.aiem.paper.method import expectation_maximization, most_suitable
from hushwire_fusion.aiem.paper.polynomials import Complexes
from hushwire_fusion.aiem.paper.power_sums import PowerSums
from hushwire_fusion.aiem.refiner.mixture import Mixture
from hushwire_fusion.aiem.refiner.ranks import Ranks
from hushwire_fusion.aiem.solution import Solution
from hushwire_fusion.aiem.starts.atlas import Atlas
from hushwire_fusion.aiem.starts.base import Start, Starts
from hushwire_fusion.aiem.starts.complete import CompleteStarts
from hushwire_fusion.aiem.starts.incomplete import IncompleteStarts
from hushwire_fusion.aiem.starts.moments import Moments
from hushwire_fusion.aiem.starts.orders import Orders, OrderStarts
from hushwire_fusion.aiem.verdict import Verdict

METHODS = ("default", "paper")
DEFAULT_TIME_LIMIT_S = 60.0

_LARGE_GROUP = 3
_RECONSIDERED_FITS = 4
_ROUNDS_FOR_STRAYS = 10  # of a second look, when the first saw packets far from their rows
_ROUNDS_FOR_DOUBT = 3  # and when it did not
_EXPLAINED_BY_STRAYS = 0.6  # strays are the cause only if allowing for them cuts the noise to this share


class Solver:
    """Recovers x from y = shuffle(A x + noise), with the work on A done once.

    Args:
        A: finite weights of full column rank, shape (m, n).
        method: what `solve` uses unless told otherwise. "default" copes with lost and stray packets.
            "paper" is AIEM as published, for at most six unknowns and a packet from every row.

    Raises:
        InputError: naming what is wrong with A or the method.
    """

    def __init__(self, A: ArrayLike, *, method: str = "default") -> None:
        self._method = _checked_method(method)
        self._weights = _Weights(A)
        self._weights.prepare(method)

    def solve(
        self, y: ArrayLike, *, method: str | None = None, time_limit_s: float = DEFAULT_TIME_LIMIT_S
    ) -> Solution:
        """Estimate x from finite values in any order. The same values give the same result.

        At the time limit the best answer so far is returned, untrusted.
        """
        method = self._method if method is None else _checked_method(method)
        return self._weights.solve(y, method, _deadline(time_limit_s))


def solve(
    A: ArrayLike, y: ArrayLike, *, method: str = "default", time_limit_s: float = DEFAULT_TIME_LIMIT_S
) -> Solution:
    """`Solver(A).solve(y)`, with only the work on A that this y needs, counted against the time limit."""
    deadline = _deadline(time_limit_s)
    return _Weights(A).solve(y, _checked_method(method), deadline)


def roots(A: ArrayLike, y: ArrayLike) -> Complexes:
    """All complex roots of Σ (A x)ᵢᵏ = Σ yᵢᵏ for k = 1 to n, shape (n!, n), for n up to six."""
    basis = Basis(checked_weights(A))
    packets = Packets.of(sorted_packets(y), basis)
    found = PowerSums(basis).roots(packets.values, math.inf)
    return found @ basis.transform.T * (packets.unit / basis.scales)


class _Weights:
    """A, and what has been worked out about it so far."""

    def __init__(self, A: ArrayLike) -> None:
        self._basis = Basis(checked_weights(A))

    @cached_property
    def _power_sums(self) -> PowerSums:
        return PowerSums(self._basis)

    @cached_property
    def _moments(self) -> Moments:
        return Moments(self._basis)

    @cached_property
    def _atlas(self) -> Atlas | None:
        return Atlas.of(self._moments)

    @cached_property
    def _orders(self) -> Orders | None:
        return Orders(self._basis, self._basis.groups) if self._basis.groups else None

    def prepare(self, method: str) -> None:
        """Work out now what solving would otherwise work out on demand."""
        if method == "paper":
            self._power_sums = PowerSums(self._basis)
        if not self._orders and self._atlas:
            self._atlas.fill()

    def solve(self, y: ArrayLike, method: str, deadline: float) -> Solution:
        ascending = sorted_packets(y)
        if method == "paper":
            return self._as_published(ascending, deadline)
        inliers = without_outliers(ascending, self._basis)
        solution = self._by_default(inliers, deadline)
        if solution.trusted or len(inliers) == len(ascending):
            return solution
        # Weights can be uneven enough to make true values look like outliers.
        with_all = self._by_default(ascending, deadline)
        return with_all if with_all.trusted and with_all.residual < inliers[-1] - inliers[0] else solution

    def _by_default(self, ascending: Floats, deadline: float) -> Solution:
        packets = Packets.of(ascending, self._basis)
        return self._search(packets, deadline, strays=True).solution(self._basis, packets)

    def _search(self, packets: Packets, deadline: float, *, strays: bool) -> Verdict:
        """With `strays`, a doubtful fit to a full count gets a second look that allows for them."""
        basis = self._basis
        if plain := verdict.without_search(basis, packets):
            return plain
        # Sorting pushes large groups apart where they overlap, so they are matched by likelihood.
        by_rank = len(packets.values) == basis.m and not (
            basis.groups and basis.groups.sizes.mean() >= _LARGE_GROUP
        )
        starts: Starts
        if self._orders:
            starts = OrderStarts(self._orders, packets, deadline)
        elif by_rank:
            starts = CompleteStarts(self._moments, self._atlas, packets, deadline)
        else:
            starts = IncompleteStarts(self._moments, packets, deadline)
        candidates = Candidates((Ranks if by_rank else Mixture)(basis, packets), deadline)
        candidates.search(starts)
        first = verdict.of_candidates(candidates)

        hopeless = first.reason in (verdict.OUT_OF_TIME, verdict.TOO_FEW, verdict.SYMMETRIC)
        if not (strays and by_rank) or basis.groups or hopeless or (candidates.clean and not first.reason):
            return first
        second = self._with_strays(candidates, first, deadline)
        return second if second and second.covariance.trace() < first.covariance.trace() else first

    def _with_strays(self, by_rank: Candidates, first: Verdict, deadline: float) -> Verdict | None:
        """A trusted verdict, in case the count was right only because strays made it up.

        A second look is a second chance to be lucky, so only a decisive lead counts.
        """
        packets = by_rank.matching.packets
        leader, *others = (Start(fit.u, fit.noise) for fit in by_rank.fits[:_RECONSIDERED_FITS])
        candidates = Candidates(Mixture(self._basis, packets), deadline)
        candidates.enter([leader])
        if not first.reason and candidates.best.noise > _EXPLAINED_BY_STRAYS * leader.noise:
            return None
        candidates.enter(others)
        rounds = _ROUNDS_FOR_STRAYS if by_rank.best.strays else _ROUNDS_FOR_DOUBT
        candidates.search(IncompleteStarts(self._moments, packets, deadline), rounds)
        second = verdict.of_candidates(candidates)
        return second if not second.reason and candidates.lead >= DECISIVE_MARGIN else None

    def _as_published(self, ascending: Floats, deadline: float) -> Solution:
        basis, packets = self._basis, Packets.of(ascending, self._basis)
        candidates = self._power_sums.roots(packets.values, deadline)
        u = most_suitable(basis, packets.values, candidates, deadline)
        u = expectation_maximization(basis, packets.values, u, deadline)
        default = self._search(packets, deadline, strays=False)
        return verdict.of_paper(basis, packets, u, default).solution(basis, packets)


def _checked_method(method: str) -> str:
    if method not in METHODS:
        raise InputError(f"method must be 'default' or 'paper', not {method!r}")
    return method


def _deadline(time_limit_s: float) -> float:
    if not time_limit_s >= 0:
        raise InputError(f"the time limit must be zero or more seconds, not {time_limit_s}")
    return time.monotonic() + time_limit_s
