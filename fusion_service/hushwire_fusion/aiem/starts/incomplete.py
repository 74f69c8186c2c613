"""Starts from moments and histograms, when packets are lost or stray."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.packets import Packets
from hushwire_fusion.aiem.starts import histograms
from hushwire_fusion.aiem.starts.base import Start
from hushwire_fusion.aiem.starts.moments import MAX_STARTS_PER_ROUND, Moments, Singles, leaders
from hushwire_fusion.aiem.starts.rivals import rivals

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


class IncompleteStarts:
    exhaustive = False

    def __init__(self, moments: Moments, packets: Packets, deadline: float) -> None:
        self._moments, self._packets, self._deadline = moments, packets, deadline

    def rounds(self) -> Iterator[list[Start]]:
        """Each round has more random directions than the last, up to what the loss calls for."""
        moments, packets, deadline = self._moments, self._packets, self._deadline
        m, rng = moments.basis.m, np.random.default_rng(0)
        values = moments.standardised(packets)
        # The noise that would blur the mean and the spread as much as the loss does.
        blur = max(math.sqrt(abs(m - len(values)) / min(m, len(values))), _LEAST_BLUR)
        size = moments.starts_per_round
        largest = min(int(size * (2 + 30 * blur**2)), MAX_STARTS_PER_ROUND)
        for by_moments, width in itertools.islice(
            itertools.cycle(_PLANS), max(moments.rounds, _FEWEST_ROUNDS)
        ):
            count = size * _SCREENED_PER_START if by_moments else size
            directions = moments.random_directions(packets, count, 1.5 * blur, rng)
            scale_error = min(blur / math.sqrt(m), 0.5)
            directions *= rng.lognormal(scale_error / 2, 1.2 * scale_error, (count, 1))
            if by_moments:
                targets = np.resize(_completions(moments, values, rng), (count, moments.few))
                directions *= np.linalg.norm(targets[:, 1:], axis=1, keepdims=True) / math.sqrt(m)
                kept = moments.misfits(directions, targets, deadline).argsort()[:size]
                directions = moments.descend(directions[kept], targets[kept], moments.steps, 1.0, deadline)
            directions, noises = histograms.sharpen(moments.rows, values, directions, width, rng, deadline)
            best = np.flatnonzero(leaders(directions, _SAME_START))[:_REFINED_PER_ROUND]
            yield [self._start(directions[index], noises[index]) for index in best]
            size = min(3 * size, largest)

    def rivals(self, u: Floats, noise: float) -> list[Start]:
        """They begin with little noise, since more would let the loss pull them off their narrow peaks."""
        moments, packets = self._moments, self._packets
        return [
            self._start(direction, math.hypot(noise / packets.spread, 2 * math.sqrt(cost / moments.basis.m)))
            for direction, cost in rivals(moments, packets, u, None, self._deadline)
        ]

    def _start(self, direction: Singles, noise: float) -> Start:
        return Start(self._moments.answer(self._packets, direction), noise * self._packets.spread)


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
