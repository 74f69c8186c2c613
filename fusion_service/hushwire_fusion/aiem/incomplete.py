"""The search when packets are lost or stray."""

import itertools
import math
import time
from collections.abc import Iterator

import numpy as np

from hushwire_fusion.aiem import histograms, mixture
from hushwire_fusion.aiem.contest import QUIET, Contest, Fit
from hushwire_fusion.aiem.moments import MAX_STARTS_PER_ROUND, Moments, Singles, leaders
from hushwire_fusion.aiem.packets import Packets

_FEWEST_ROUNDS = 32
_REFINED_PER_ROUND = 4
_COMPLETIONS = 16
_SAME_START = 0.05

# Coarse features draw starts in from afar, but an unlucky loss makes them point the wrong way. So
# rounds take turns, and rely on them less and less: whether to solve for the moments, how many
# directions to screen for each start, and the widest histogram cell.
_PLANS = ((True, 4, 0.28), (False, 4, 0.2), (True, 4, 0.14), (False, 2, 0.1), (False, 1, 0.05))


def search(moments: Moments, packets: Packets, deadline: float) -> Contest:
    """Rounds of random starts, until one fit leads decisively, the rounds are spent or time runs out."""
    contest = Contest(packets)
    for fits in itertools.islice(_rounds(moments, packets, deadline), max(moments.rounds, _FEWEST_ROUNDS)):
        for fit in fits:
            contest.enter(fit)
        if contest.end_round() or time.monotonic() > deadline:
            break
    return contest


def reconsider(moments: Moments, packets: Packets, earlier: Contest, deadline: float) -> Contest:
    """Judge a complete search's best fits again, allowing that strays stand in for some lost packets."""
    contest = Contest(packets)
    for fit in earlier.fits[:_REFINED_PER_ROUND]:
        contest.enter(mixture.refine(moments.basis, packets, fit.u, fit.noise, deadline))
    for fit in next(_rounds(moments, packets, deadline)):
        contest.enter(fit)
    return contest


def _rounds(moments: Moments, packets: Packets, deadline: float) -> Iterator[list[Fit]]:
    """The fits from round after round, each with more starts than the last, up to what the loss calls for."""
    basis, rng = moments.basis, np.random.default_rng(0)
    values = moments.standardised(packets)
    # The noise that would blur the mean and the spread as much as the loss does.
    blur = max(math.sqrt(abs(basis.m - len(values)) / min(basis.m, len(values))), QUIET)
    size = moments.starts_per_round
    largest = min(int(size * (2 + 30 * blur**2)), MAX_STARTS_PER_ROUND)
    for solve_moments, screened, widest in itertools.cycle(_PLANS):
        starts = moments.random_directions(packets, size * screened, blur, rng)
        starts *= rng.lognormal(0, min(blur / math.sqrt(basis.m), 0.5), (len(starts), 1))
        targets = np.resize(_completions(moments, values, rng), (len(starts), moments.few))
        kept = moments.misfits(starts, targets, deadline).argsort()[:size]
        directions = moments.descend(
            starts[kept], targets[kept], moments.steps * solve_moments, 1.0, deadline
        )
        directions, noises = histograms.sharpen(moments.rows, values, directions, widest, deadline)

        best = np.flatnonzero(leaders(directions, _SAME_START))[:_REFINED_PER_ROUND]
        finalists = [*zip(directions[best], noises[best], strict=True), (-directions[0], noises[0])]
        fits = []
        for direction, noise in finalists:
            u = moments.answer(packets, direction)
            fits.append(mixture.refine(basis, packets, u, noise * packets.spread, deadline))
            if time.monotonic() > deadline:
                break
        yield fits
        size = min(3 * size, largest)


def _completions(moments: Moments, values: Singles, rng: np.random.Generator) -> Singles:
    """The moments of some guesses at the full set of packets: random ones repeated, or left out."""
    m, count = moments.basis.m, len(values)
    guesses = []
    for _ in range(_COMPLETIONS):
        changed = np.bincount(rng.choice(count, abs(m - count), replace=count < m), minlength=count)
        guesses.append(moments.of_values(values.repeat(1 + np.sign(m - count) * changed), moments.few))
    return np.array(guesses)
