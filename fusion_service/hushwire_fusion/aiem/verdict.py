"""Whether an answer can be trusted, and its standard errors."""

import math
from dataclasses import dataclass

import numpy as np

from hushwire.arrays import Floats
from hushwire.errors import InputError
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.candidates import MOST_MISFIT, TRUSTED_MARGIN, Candidates
from hushwire_fusion.aiem.packets import Packets
from hushwire_fusion.aiem.refiner.mixture import Mixture
from hushwire_fusion.aiem.refiner.ranks import Ranks
from hushwire_fusion.aiem.solution import Solution

OUT_OF_TIME = "the time limit ran out before the search ended"
TOO_FEW = "there are too few packets to tell one answer from another"
SYMMETRIC = "the weights are symmetric, so another answer fits equally well"
NOISY = "the noise is too large for the packets to single out an answer"
RIVAL = "another answer fits about equally well"
UNEXPLAINED = "no answer explains the packets"
ALL_EQUAL = "the packets are all equal, which no answer explains"
BETTER_ELSEWHERE = "the paper's method ended away from the best fit"

_SPARE_PACKETS = 3
_LOUDEST = 0.12  # noise and standard error, relative to an answer's spread, beyond which no fit is linear
_OPEN_STDERRS = 5.0  # every answer that the packets leave open lies within so many standard errors
_NEAR = 0.05  # of the packets' spread: the paper's answer agrees with the default one within this


@dataclass(slots=True)
class Verdict:
    """An answer in the basis's coordinates and the packets' unit; `reason` is None when it is trusted."""

    u: Floats
    covariance: Floats
    residual: float
    reason: str | None

    def solution(self, basis: Basis, packets: Packets) -> Solution:
        if packets.unit > 1e290 * basis.smallest_scale:
            raise InputError("y is so much larger than a column of A that x would overflow")
        units = packets.unit / basis.scales
        stderr = np.sqrt(np.abs(np.vecdot(basis.transform.dot(self.covariance), basis.transform))) * units
        x = basis.transform.dot(self.u) * units
        return Solution(x, stderr, self.reason is None, self.residual * packets.unit, self.reason)


def of_candidates(candidates: Candidates) -> Verdict:
    """Trust the leader only when nothing suggests that another answer could be the true one."""
    matching, best = candidates.matching, candidates.best
    basis, spread = matching.basis, matching.packets.spread
    residual, covariance = matching.residual(best.u), _covariance(candidates)
    reason = _objection(candidates, residual)
    if reason not in (None, RIVAL):
        # The truth may lie in any direction that has about the packets' spread.
        doubt = min(5 * (best.noise / spread) ** 2, 1.0) if reason == NOISY else 1.0
        unknown = np.full(basis.n, 2 * (doubt * spread) ** 2 / basis.n)
        unknown[0] *= basis.sway**2
        covariance = covariance + np.diag(unknown)
    return Verdict(best.u, covariance, residual, reason)


def _objection(candidates: Candidates, residual: float) -> str | None:
    basis, packets, best = candidates.matching.basis, candidates.matching.packets, candidates.best
    if not candidates.finished:
        return OUT_OF_TIME
    if len(packets.values) < basis.n + _SPARE_PACKETS and residual > packets.resolution:
        return TOO_FEW
    # Only a search that met a twin, or shared rows, can have symmetric weights.
    if (len(candidates.fits) > 1 or basis.groups) and basis.symmetric:
        return SYMMETRIC
    # Not the packets' spread: a fit may call most of that stray, and explain only a narrow heap.
    loudest = _LOUDEST * basis.spread(best.u)
    if best.noise > loudest * basis.noise_tolerance or best.covariance.trace() > loudest**2:
        return NOISY
    if best.misfit > MOST_MISFIT:
        return UNEXPLAINED
    return RIVAL if candidates.margin < TRUSTED_MARGIN else None


def _covariance(candidates: Candidates) -> Floats:
    """The leader's covariance, widened by the most troubling other fit: its distance, times its odds."""
    best = candidates.best
    if len(candidates.fits) == 1:
        return best.covariance
    leads = np.array([best.evidence - fit.evidence for fit in candidates.fits])
    weights = np.maximum(np.exp(-leads / 2) / math.sqrt(2), (leads < TRUSTED_MARGIN) / _OPEN_STDERRS)
    gaps = (np.array([fit.u for fit in candidates.fits]) - best.u) * weights[:, None]
    gap: Floats = gaps[np.vecdot(gaps, gaps).argmax()]
    return best.covariance + np.outer(gap, gap)


def without_search(basis: Basis, packets: Packets) -> Verdict | None:
    """The verdict when the packets hold nothing but their mean; None when there is more to find."""
    count, n = len(packets.values), basis.n
    only_a_level = n == 1 and not basis.sway
    if count > n and packets.spread > packets.resolution and not only_a_level:
        return None
    u = np.zeros(n)
    u[0] = basis.level * packets.mean
    residual = Mixture(basis, packets).residual(u)
    if count <= n or (count < n + _SPARE_PACKETS and packets.spread > packets.resolution):
        return Verdict(u, np.eye(n), residual, TOO_FEW)
    if basis.sway and packets.mean:
        return Verdict(u, np.eye(n), residual, ALL_EQUAL)
    variance = packets.spread**2 / max(count - _SPARE_PACKETS, 1) + (packets.resolution * packets.mean) ** 2
    return Verdict(u, variance * np.eye(n), packets.spread, None)


def of_paper(basis: Basis, packets: Packets, u: Floats, default: Verdict) -> Verdict:
    """The paper gives no verdict, so its answer is judged by its distance from the default method's."""
    gap = u - default.u
    residual = Ranks(basis, packets).residual(u)
    far = math.hypot(*gap) > _NEAR * packets.spread + packets.resolution
    reason = default.reason or (BETTER_ELSEWHERE if far else None)
    return Verdict(u, default.covariance + np.outer(gap, gap), residual, reason)
