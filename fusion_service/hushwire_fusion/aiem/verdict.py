"""Whether an answer can be trusted, and its standard errors."""

import math
import time
from dataclasses import dataclass

import numpy as np

from hushwire.arrays import Floats
from hushwire.errors import InputError
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.candidates import TRUSTED_MARGIN, Candidates
from hushwire_fusion.aiem.general import mixture
from hushwire_fusion.aiem.packets import Packets
from hushwire_fusion.aiem.solution import Solution

OUT_OF_TIME = "the time limit ran out before the search ended"
TOO_FEW = "there are too few packets to tell one answer from another"
SYMMETRIC = "the weights are symmetric, so another answer fits equally well"
NOISY = "the noise is too large for the packets to single out an answer"
RIVAL = "another answer fits about equally well"
ALL_EQUAL = "the packets are all equal, which no answer explains"
BETTER_ELSEWHERE = "the paper's method ended away from the best fit"

_SPARE_PACKETS = 3
_LOUDEST = 0.12  # noise and standard error, relative to the packets' spread, beyond which no fit is linear
_NEAR = 0.05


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


def of_candidates(basis: Basis, packets: Packets, candidates: Candidates, deadline: float) -> Verdict:
    """Trust the leader only when nothing suggests that another answer could be the true one."""
    best, doubt = candidates.best, 1.0
    reason: str | None
    if time.monotonic() > deadline:
        reason = OUT_OF_TIME
    elif len(packets.values) < basis.n + _SPARE_PACKETS and best.residual > packets.resolution:
        reason = TOO_FEW
    elif basis.symmetric:
        reason = SYMMETRIC
    elif max(best.noise, math.sqrt(best.covariance.trace())) > _LOUDEST * packets.spread:
        reason, doubt = NOISY, min(5 * (best.noise / packets.spread) ** 2, 1.0)
    else:
        reason = RIVAL if candidates.margin < TRUSTED_MARGIN else None
        return Verdict(best.u, candidates.covariance(), best.residual, reason)
    # The truth may lie in any direction that has about the packets' spread.
    unknown = np.full(basis.n, 2 * (doubt * packets.spread) ** 2 / basis.n)
    unknown[0] *= basis.sway**2
    return Verdict(best.u, candidates.covariance() + np.diag(unknown), best.residual, reason)


def without_search(basis: Basis, packets: Packets) -> Verdict | None:
    """The verdict when the packets hold nothing but their mean; None when there is more to find."""
    count, n = len(packets.values), basis.n
    only_a_level = n == 1 and not basis.sway
    if count > n and packets.spread > packets.resolution and not only_a_level:
        return None
    u = np.zeros(n)
    u[0] = basis.level * packets.mean
    residual = mixture.nearest_residual(basis, packets, u)
    if count <= n or (count < n + _SPARE_PACKETS and packets.spread > packets.resolution):
        return Verdict(u, np.eye(n), residual, TOO_FEW)
    if basis.sway and packets.mean:
        return Verdict(u, np.eye(n), residual, ALL_EQUAL)
    variance = packets.spread**2 / max(count - _SPARE_PACKETS, 1) + (packets.resolution * packets.mean) ** 2
    return Verdict(u, variance * np.eye(n), packets.spread, None)


def of_paper(basis: Basis, packets: Packets, u: Floats, default: Verdict) -> Verdict:
    """The paper gives no verdict, so its answer is judged by its distance from the default method's."""
    gap = u - default.u
    residual = float(np.sqrt(np.mean((np.sort(basis.rows @ u) - packets.values) ** 2)))
    far = math.hypot(*gap) > _NEAR * packets.spread + packets.resolution
    reason = default.reason or (BETTER_ELSEWHERE if far else None)
    return Verdict(u, default.covariance + np.outer(gap, gap), residual, reason)
