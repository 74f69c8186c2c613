"""The search: refine starts round after round, and keep every local optimum as a candidate."""

import math
import time
from collections.abc import Iterable

from hushwire_fusion.aiem.refiner.em import Fit, Matching, refine
from hushwire_fusion.aiem.starts.base import Start, Starts

# Among fits that are all due to chance, the best leads by a margin of M with probability about e⁻ᴹ.
TRUSTED_MARGIN = 8.0
DECISIVE_MARGIN = 13.0
_STRAY_DOUBT = 5.0  # nothing is known of how strays are spread, so each makes a lead about this uncertain
# With few packets beyond the unknowns, one of the many wrong orders can fit far better than the noise allows.
# The lead must then be so much larger, and less in proportion when more packets are spare.
_LUCK = 4.0
_FEW_SPARE_PACKETS = 8
# A wrong answer can pass for a right one with more noise. So how soon a search may end depends on the
# leader's noise, relative to the packets' spread: at once, after some rounds unbeaten, or not early.
_VERY_QUIET = 0.016
QUIET = 0.04
_CONFIRMING_ROUNDS = 4
_USUAL_MISFIT = 1.0  # nine true answers in ten stay below this, and few that have two groups exchanged
MOST_MISFIT = 2.0  # hardly any true answer passes this
# Two fits are one answer if they are this near, or within so many standard errors and not far.
_NEAR_SPREADS = 0.1
_SAME_STDERRS = 4.0
_FAR_SPREADS = 0.3


class Candidates:
    """The fits to one set of packets, best first.

    Attributes:
        lead: the leader's evidence less that of the best different answer.
        finished: whether the search ended before its deadline.
    """

    def __init__(self, matching: Matching, deadline: float) -> None:
        self.matching, self._deadline = matching, deadline
        self._spread = matching.packets.core_spread
        self.fits: list[Fit] = []
        self.lead = math.inf
        self.finished = False

    @property
    def best(self) -> Fit:
        return self.fits[0]

    @property
    def margin(self) -> float:
        """The part of the lead that depends neither on luck with few packets nor on a guess about strays."""
        spare = len(self.matching.packets.values) - self.matching.basis.n
        luck = _LUCK * _FEW_SPARE_PACKETS / max(spare, _FEW_SPARE_PACKETS)
        return self.lead - luck - _STRAY_DOUBT * math.sqrt(self.best.strays)

    @property
    def clean(self) -> bool:
        """Whether the leader leaves too little unexplained to hide a mistake or a stray packet."""
        return self._quiet(_VERY_QUIET) and self.best.misfit < _USUAL_MISFIT and not self.best.strays

    def search(self, starts: Starts, most_rounds: float = math.inf) -> None:
        """Go on until the leader has met its rivals and leads decisively, or rounds or time run out."""
        challenged, unbeaten = -math.inf, 0
        for done, found in enumerate(starts.rounds(), start=1):
            self.enter(found)
            unbeaten += 1
            while self.best.evidence > challenged + 1:
                challenged, unbeaten = self.best.evidence, 1
                u, noise = self.best.u, self.best.noise
                self.enter(starts.rivals(u, noise))
                self.enter(Start(other, noise) for other in self.matching.basis.mirrored(u))
            if time.monotonic() > self._deadline:
                return
            if done >= most_rounds or (self._decided(unbeaten) and not starts.exhaustive):
                break
        self.finished = True

    def enter(self, starts: Iterable[Start]) -> None:
        """Refine those starts that could change the answer or the verdict."""
        for u, noise, most_evidence in starts:
            relevant = self.best.evidence - DECISIVE_MARGIN if self.fits else -math.inf
            if most_evidence > relevant:
                self._rank(refine(self.matching, u, noise, relevant, self._deadline))
            if time.monotonic() > self._deadline:
                return

    def _rank(self, fit: Fit) -> None:
        self.fits.append(fit)
        if len(self.fits) > 1:
            self.fits.sort(key=lambda entry: -entry.evidence)
            same = min(
                _SAME_STDERRS * math.sqrt(abs(self.best.covariance.trace())), _FAR_SPREADS * self._spread
            )
            radius = max(same, _NEAR_SPREADS * self.matching.basis.spread(self.best.u))
            rival = next((other for other in self.fits if math.dist(other.u, self.best.u) > radius), None)
            self.lead = self.best.evidence - rival.evidence if rival else math.inf

    def _decided(self, rounds_unbeaten: int) -> bool:
        """Whether further rounds are very unlikely to change the answer."""
        confirmed = rounds_unbeaten >= _CONFIRMING_ROUNDS and self._quiet(QUIET)
        return self.margin >= DECISIVE_MARGIN and (confirmed or self.clean)

    def _quiet(self, share: float) -> bool:
        return (
            self.best.noise < share * self._spread * self.matching.basis.noise_tolerance
            and self.best.misfit < MOST_MISFIT
        )
