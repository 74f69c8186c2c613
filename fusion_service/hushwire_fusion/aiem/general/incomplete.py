"""The search when packets are lost or stray."""

import itertools
import math
import time
from collections.abc import Iterator

import numpy as np

from hushwire_fusion.aiem.candidates import DECISIVE_MARGIN, Candidates, Fit
from hushwire_fusion.aiem.general import histograms, mixture
from hushwire_fusion.aiem.general.moments import MAX_STARTS_PER_ROUND, Moments, Singles, leaders
from hushwire_fusion.aiem.packets import Packets

_FEWEST_ROUNDS = 32
_SCREENED_PER_START = 4
_REFINED_PER_ROUND = 4
_COMPLETIONS = 16
_EXTREMES_DROPPED = (0, 0, 0, 0, 1, 1, 2, 3)
_LEAST_BLUR = 0.2
_SAME_START = 0.05

# Moments draw starts in from afar, but an unlucky loss makes them point the wrong way. So rounds take
# turns: whether to use the moments at all, and the width of the first histogram's cells.
_PLANS = ((True, 0.28), (False, 0.2), (True, 0.14), (False, 0.2), (False, 0.14))


def search(moments: Moments, packets: Packets, deadline: float) -> Candidates:
    """Rounds of random starts, until one fit leads decisively, or rounds or time run out."""
    return _run(Candidates(packets), moments, packets, max(moments.rounds, _FEWEST_ROUNDS), deadline)


def reconsider(moments: Moments, packets: Packets, earlier: Candidates, deadline: float) -> Candidates | None:
    """Judge a complete search's fits again, in case the count was right only because strays made it up.

    None unless that explains the earlier leader's noise. A second look is a second chance to be
    lucky, so only a decisive lead counts.
    """
    candidates = Candidates(packets)
    for fit in earlier.fits[:_REFINED_PER_ROUND]:
        candidates.enter(mixture.refine(moments.basis, packets, fit.u, fit.noise, deadline))
        if (
            fit is earlier.best
            and earlier.margin >= DECISIVE_MARGIN
            and candidates.best.noise > 0.6 * fit.noise
        ):
            return None
    _run(candidates, moments, packets, 2 * len(_PLANS) if earlier.best.strays else 3, deadline)
    return candidates if candidates.margin >= DECISIVE_MARGIN else None


def _run(
    candidates: Candidates, moments: Moments, packets: Packets, rounds: int, deadline: float
) -> Candidates:
    for fits in itertools.islice(_rounds(moments, packets, deadline), rounds):
        for fit in fits:
            candidates.enter(fit)
        if candidates.end_round() or time.monotonic() > deadline:
            break
    return candidates


def _rounds(moments: Moments, packets: Packets, deadline: float) -> Iterator[list[Fit]]:
    """The fits from round after round, each with more starts than the last, up to what the loss calls for."""
    basis, rng = moments.basis, np.random.default_rng(0)
    values = moments.standardised(packets)
    # The noise that would blur the mean and the spread as much as the loss does.
    blur = max(math.sqrt(abs(basis.m - len(values)) / min(basis.m, len(values))), _LEAST_BLUR)
    size = moments.starts_per_round
    largest = min(int(size * (2 + 30 * blur**2)), MAX_STARTS_PER_ROUND)
    for by_moments, width in itertools.cycle(_PLANS):
        count = size * _SCREENED_PER_START if by_moments else size
        directions = moments.random_directions(packets, count, 1.5 * blur, rng)
        scale_error = min(blur / math.sqrt(basis.m), 0.5)
        directions *= rng.lognormal(scale_error / 2, 1.2 * scale_error, (count, 1))
        if by_moments:
            targets = np.resize(_completions(moments, values, rng), (count, moments.few))
            directions *= np.linalg.norm(targets[:, 1:], axis=1, keepdims=True) / math.sqrt(basis.m)
            kept = moments.misfits(directions, targets, deadline).argsort()[:size]
            directions = moments.descend(directions[kept], targets[kept], moments.steps, 1.0, deadline)
        directions, noises = histograms.sharpen(moments.rows, values, directions, width, rng, deadline)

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
    """The moments of guesses at the full set of packets, made by repeating or dropping random ones.

    Some guesses first drop a few extreme values, where strays do the most harm.
    """
    guesses = []
    for low, high in rng.choice(_EXTREMES_DROPPED, (_COMPLETIONS, 2)).clip(max=len(values) // 10):
        kept = values[low : len(values) - high]
        missing = moments.basis.m - len(kept)
        changed = np.bincount(rng.choice(len(kept), abs(missing), replace=missing > 0), minlength=len(kept))
        guesses.append(moments.of_values(kept.repeat(1 + np.sign(missing) * changed), moments.few))
    return np.array(guesses)
