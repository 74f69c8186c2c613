"""Candidate answers, and whether one of them stands clear of the rest."""

import math
from dataclasses import dataclass

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.packets import Packets

# Among fits that are all due to chance, the best leads by a margin of M with probability about e⁻ᴹ.
TRUSTED_MARGIN = 8.0
DECISIVE_MARGIN = 13.0
# A wrong answer can pass for a right one with more noise. So how soon a search may end depends on the
# leader's noise, relative to the packets' spread: at once, after some rounds unbeaten, or not early.
_VERY_QUIET = 0.016
QUIET = 0.04
_CONFIRMING_ROUNDS = 4
INFLATION = 1.5  # of a fit's covariance, for what linearising leaves out
# Two fits are one answer if either pair holds: a distance in standard errors, and one in spreads.
_SAME_WITHIN = ((4.0, 0.3), (15.0, 0.1))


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


class Candidates:
    """The fits to one set of packets, best first, and the best one that disagrees with the leader."""

    def __init__(self, packets: Packets) -> None:
        self._spread = packets.core_spread
        self._rounds_unbeaten = 0
        self.fits: list[Fit] = []
        self._rival: Fit | None = None

    def enter(self, fit: Fit) -> None:
        self.fits.append(fit)
        if len(self.fits) > 1:
            if fit.evidence > self.best.evidence + 1:
                self._rounds_unbeaten = 0
            self.fits.sort(key=lambda entry: -entry.evidence)
            stderr = math.sqrt(self.best.covariance.trace())
            radius = max(min(stderrs * stderr, spreads * self._spread) for stderrs, spreads in _SAME_WITHIN)
            rivals = (other for other in self.fits if math.dist(other.u, self.best.u) > radius)
            self._rival = next(rivals, None)

    @property
    def best(self) -> Fit:
        return self.fits[0]

    @property
    def margin(self) -> float:
        return self.best.evidence - self._rival.evidence if self._rival else math.inf

    def end_round(self) -> bool:
        """Whether further rounds are very unlikely to change the answer."""
        self._rounds_unbeaten += 1
        if self.margin < DECISIVE_MARGIN:
            return False
        confirmed = self._rounds_unbeaten >= _CONFIRMING_ROUNDS and self.best.noise < QUIET * self._spread
        return confirmed or self.clean

    @property
    def clean(self) -> bool:
        """Whether the leader leaves too little unexplained to hide a mistake or a stray packet."""
        return self.best.noise < _VERY_QUIET * self._spread and not self.best.strays

    def matters(self, evidence: float) -> bool:
        """Whether a fit with this much evidence could change the answer or the verdict."""
        return not self.fits or evidence > self.best.evidence - min(self.margin, DECISIVE_MARGIN)

    def covariance(self) -> Floats:
        """The best fit's covariance, widened by the odds that the most troubling other fit is right."""
        best = self.best
        if len(self.fits) == 1:
            return best.covariance
        gaps = [(fit.u - best.u) * math.exp((fit.evidence - best.evidence) / 2) for fit in self.fits]
        gap = max(gaps, key=lambda gap: gap.dot(gap))
        return best.covariance + np.outer(gap, gap) / 2
