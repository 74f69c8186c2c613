"""EM from a start to a local optimum.

A step matches packets to rows, and solves the regression that the match gives for u and the noise.
`ranks` matches a complete set by sorting. `mixture` matches any set softly, by likelihood.
"""

import math
import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.packets import Packets

_MAX_STEPS = 40
_AS_GOOD = 1.0  # a later point replaces the best unless its evidence is this much lower
_INFLATION = 1.5  # of a fit's covariance, for what linearising leaves out
_PATIENCE = 8  # a fit is dropped if so many more steps like its last would still leave it irrelevant
_LEAST_STEPS = 2  # the first steps correct the guess at the noise, so their gain foretells little
_STEP_ERROR = 0.2  # a step misses by up to this share of its length, which the next match must allow for
_RECOVERY = 1.3  # a step that loses evidence halves the later ones, and one that gains lengthens them again
_FASTEST_NOISE_CHANGE = 0.5  # in log σ: the most that acceleration may add to a step of EM


@dataclass(slots=True)
class Match:
    """The regression that matching at one point gives: information · step = gradient.

    Attributes:
        evidence: a log-likelihood of the point, comparable among matches of one kind to the same packets.
        squares, freedom: the noise's variance is what a step leaves of `squares`, over `freedom`.
        tolerance: a step that explains fewer than so many variances is the last.
        pace: how many times further than plain EM the noise should move.
        bias: the squared error in u that the match causes, beyond what noise does.
        misfit: how many times more the rows miss their packets than noise explains, where that can be told.
        strays: how many packets, surplus aside, are known to lie too far from any row.
    """

    evidence: float
    information: Floats
    gradient: Floats
    squares: float
    freedom: float
    tolerance: float
    pace: float = 1.0
    bias: float = 0.0
    misfit: float = 0.0
    strays: float = 0.0


class Matching(Protocol):
    """A way to match one set of packets to the rows.

    Attributes:
        longest_step: in noise deviations, how far u may move while a match holds.
        steady: a match holds while log σ changes by less than this.
    """

    basis: Basis
    packets: Packets
    longest_step: float
    steady: float

    def match(self, u: Floats, noise: float) -> Match: ...

    def residual(self, u: Floats) -> float:
        """The RMS distance from the packets to their matches."""


@dataclass(slots=True)
class Fit:
    """A local optimum, in the basis's coordinates and the packets' unit. The last three are its match's."""

    u: Floats
    covariance: Floats
    noise: float
    evidence: float
    misfit: float
    strays: float


def refine(matching: Matching, u: Floats, noise: float, relevant: float, deadline: float) -> Fit:
    """The best fit reached from `u` and a guess at the noise, cut short if `relevant` is out of reach."""
    basis, least, most = matching.basis, matching.packets.resolution, matching.packets.spread
    stride, before, best = 1.0, -math.inf, None
    for done in range(_MAX_STEPS):
        noise = min(max(noise, least), most)
        match = matching.match(u, noise)
        gain, before = match.evidence - before, match.evidence
        stride = stride / 2 if gain < 0 else min(stride * _RECOVERY, 1.0)

        inverse = np.linalg.inv(match.information + basis.ridge)
        step = inverse.dot(match.gradient)
        explained, length = float(match.gradient.dot(step)), math.hypot(*step.tolist())
        taken = stride * min(matching.longest_step * noise / (length or 1.0), 1.0)
        moved = u + step if taken == 1 else u + taken * step
        variance = max((match.squares - explained * taken * (2 - taken)) / match.freedom, least * least)
        change = math.log(min(max(math.sqrt(variance), _STEP_ERROR * taken * length), most) / noise)
        if match.pace != 1:
            change += min(max((match.pace - 1) * change, -_FASTEST_NOISE_CHANGE), _FASTEST_NOISE_CHANGE)

        settled = stride * explained <= match.tolerance * variance and stride * abs(change) <= matching.steady
        if best is None or match.evidence > best[0].evidence - _AS_GOOD:
            best = (
                match,
                inverse,
                moved if settled else u,
                variance if settled else match.squares / match.freedom,
            )
        hopeless = done >= _LEAST_STEPS and match.evidence + _PATIENCE * abs(gain) < relevant
        if settled or hopeless or time.monotonic() > deadline:
            break
        u, noise = moved, noise * math.exp(stride * change)

    assert best is not None
    match, inverse, u, variance = best
    variance = max(variance, least * least)
    covariance = inverse * (_INFLATION * variance * max(match.misfit, 1)) + basis.identity * match.bias
    return Fit(u, covariance, math.sqrt(variance), match.evidence, match.misfit, match.strays)
