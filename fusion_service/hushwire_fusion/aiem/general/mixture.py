"""EM for packets of which some are lost and some stray.

Ranks mean little once packets go missing, so nothing is matched. Each packet is taken as a draw from

    p(y) = (1 − ε) · meanᵢ Normal(y; (A x)ᵢ, σ²) + ε · Cauchy(y),

and x and σ maximise the likelihood. Predictions and packets are pooled in cells at most σ / 2 wide, so
a step costs time linear in their number however many lie within σ of each other.
"""

import math
import time
from dataclasses import dataclass

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.candidates import INFLATION, QUIET, Fit
from hushwire_fusion.aiem.packets import Packets, cells

_TEMPERING = 0.8  # set so that leads between wrong answers have a mean of about 1
_MAX_STEPS = 40
_SETTLED_GAIN = 0.05
_REACH_DEVIATIONS = 5.0
_NEIGHBOURS = np.arange(int(4 * _REACH_DEVIATIONS) + 2)


@dataclass(slots=True)
class _State:
    """A point (u, σ), and the moves in (u, log σ) that EM and Fisher scoring propose from it."""

    u: Floats
    noise: float
    log_likelihood: float
    covariance: Floats
    moves: tuple[Floats, Floats]


def stray_share(basis: Basis, packets: Packets) -> float:
    """ε: the packets in excess of the rows, and too few more to bias a fit when there are none."""
    count = len(packets.values)
    return 1 - min(1.0, basis.m / count) * (1 - 0.2 / math.sqrt(count))


def refine(basis: Basis, packets: Packets, u: Floats, noise: float, deadline: float) -> Fit:
    """The fit reached from `u`, starting with that noise.

    EM is quick where predictions are sparse and crawls where they are dense; Fisher scoring is the
    other way about. Each step tries both and keeps the better.
    """
    state = _evaluate(basis, packets, u, noise)
    for _ in range(_MAX_STEPS):
        if time.monotonic() > deadline:
            break
        trials = [
            _evaluate(basis, packets, state.u + move[:-1], state.noise * math.exp(move[-1]))
            for move in state.moves
        ]
        trial = max(trials, key=lambda trial: trial.log_likelihood)
        gain = trial.log_likelihood - state.log_likelihood
        if gain > 0:
            state = trial
        if gain < _SETTLED_GAIN:
            break

    count, n = len(packets.values), basis.n
    covariance = state.covariance * (INFLATION * (count / max(count - n - 2, 0.5)) ** 2)
    # Any n packets can be matched exactly. Charging for the precision that takes keeps σ from vanishing.
    evidence = _TEMPERING * (state.log_likelihood + n * math.log(min(state.noise, QUIET * packets.spread)))
    return Fit(state.u, covariance, evidence, state.noise, nearest_residual(basis, packets, state.u))


def nearest_residual(basis: Basis, packets: Packets, u: Floats) -> float:
    """The RMS distance from a packet to the nearest prediction, leaving out the furthest as strays."""
    predicted, y = np.sort(basis.rows @ u), packets.values
    nearest = predicted[((predicted[1:] + predicted[:-1]) / 2).searchsorted(y)]
    kept = math.ceil(len(y) * (1 - stray_share(basis, packets)))
    return math.sqrt(np.sort((y - nearest) ** 2)[:kept].mean())


def _evaluate(basis: Basis, packets: Packets, u: Floats, noise: float) -> _State:
    noise = min(max(noise, packets.resolution), packets.spread)
    ranked = basis.rows.take((basis.rows @ u).argsort(), axis=0)
    starts, sizes = cells(ranked @ u, noise / 2)
    rows = np.add.reduceat(ranked, starts) / sizes[:, None]
    centres = rows @ u
    # Pooling packets flatters the likelihood by about count · (width / spread)² / 24.
    starts, counts = cells(packets.values, min(noise / 2, packets.spread / math.sqrt(len(packets.values))))
    y = np.add.reduceat(packets.values, starts) / counts

    near = centres.searchsorted(y - _REACH_DEVIATIONS * noise)[:, None] + _NEIGHBOURS
    exists = near < len(centres)
    near *= exists
    z = ((y[:, None] - centres[near]) / noise).clip(-30, 30)
    strays = stray_share(basis, packets)
    shares = np.exp(-z * z / 2) * (sizes[near] * exists)
    shares *= (1 - strays) / (basis.m * noise * math.sqrt(2 * math.pi))
    background = strays / (math.pi * packets.spread) / (1 + ((y - packets.mean) / packets.spread) ** 2)
    density = shares.sum(axis=1) + background
    shares /= density[:, None]

    # Scores with respect to u / σ and log σ, a row for each cell of packets.
    pulls = shares * z
    explained, squares = shares.sum(axis=1), np.vecdot(pulls, z)
    scores = np.column_stack([(pulls[:, None] @ rows[near])[:, 0], squares - explained])
    gradient = counts @ scores
    information = (scores.T * counts) @ scores + 1e-6 * np.eye(basis.n + 1)
    scoring = np.linalg.solve(information, gradient)
    scoring /= max(1.0, math.sqrt(scoring @ scoring))

    loads = np.bincount(near.ravel(), (shares * counts[:, None]).ravel(), len(centres))
    complete_inverse = np.linalg.inv((rows.T * loads) @ rows + basis.ridge)
    shift = complete_inverse @ gradient[:-1]
    shrink = max(counts @ squares - shift @ gradient[:-1], 0.0) / (counts @ explained + 1e-9)
    em = np.append(shift, math.log(shrink + 1e-4) / 2)

    units = np.append(np.full(basis.n, noise), 1.0)
    # The scores of an exact fit vanish, which says nothing of its precision.
    exact = noise == packets.resolution
    covariance = complete_inverse if exact else np.linalg.inv(information)[:-1, :-1]
    return _State(
        u, noise, float(counts @ np.log(density)), covariance * noise**2, (em * units, scoring * units)
    )
