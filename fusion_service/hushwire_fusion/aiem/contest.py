"""Candidate answers, and whether one of them stands clear of the rest."""

import math
from dataclasses import dataclass

import numpy as np

from hushwire_fusion.aiem.inputs import Floats

# Among fits that are all due to chance, the best leads by a margin of M with probability about e⁻ᴹ.
TRUSTED_MARGIN = 8.0
DECISIVE_MARGIN = 13.0
QUIET = 0.04  # with more noise than this, relative to the packets' spread, a lead may be luck: search on
_SAME_WITHIN_STDERRS = 4.0
_NEVER_SAME_BEYOND = 0.3


@dataclass(slots=True)
class Fit:
    """A local optimum, in the basis's coordinates and the packets' unit.

    Attributes:
        evidence: a log-likelihood, comparable among fits of one kind to the same packets.
        noise: the standard deviation of the noise that it takes to explain the packets.
        residual: the RMS distance from the packets to their matches.
        strays: whether some packets lie much further from their matches than that noise allows.
    """

    u: Floats
    covariance: Floats
    evidence: float
    noise: float
    residual: float
    strays: bool = False


class Contest:
    """The fits to one set of packets, best first, and the best one that disagrees with the leader."""

    def __init__(self, spread: float) -> None:
        self.spread = spread
        self.fits: list[Fit] = []
        self._rival: Fit | None = None

    def enter(self, fit: Fit) -> None:
        self.fits.append(fit)
        if len(self.fits) > 1:
            self.fits.sort(key=lambda entry: -entry.evidence)
            radius = _SAME_WITHIN_STDERRS * math.sqrt(self.best.covariance.trace())
            radius = min(radius, _NEVER_SAME_BEYOND * self.spread)
            self._rival = next(
                (other for other in self.fits if math.dist(other.u, self.best.u) > radius), None
            )

    @property
    def best(self) -> Fit:
        return self.fits[0]

    @property
    def margin(self) -> float:
        return self.best.evidence - self._rival.evidence if self._rival else math.inf

    @property
    def decided(self) -> bool:
        """Whether further search is very unlikely to change the answer."""
        return self.margin >= DECISIVE_MARGIN and self.best.noise < QUIET * self.spread

    def matters(self, evidence: float) -> bool:
        """Whether a fit with this much evidence could change the answer or the verdict."""
        return not self.fits or evidence > self.best.evidence - min(self.margin, DECISIVE_MARGIN)

    def covariance(self) -> Floats:
        """The best fit's covariance; without a safe lead, widened by the chance that the rival is right."""
        if self._rival is None or self.margin >= TRUSTED_MARGIN:
            return self.best.covariance
        gap = self._rival.u - self.best.u
        return self.best.covariance + np.outer(gap, gap) / (1 + math.exp(self.margin))
