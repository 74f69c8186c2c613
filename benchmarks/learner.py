"""The threshold learner's time, beside solving the paper's equation 16 afresh for each sample."""

import collections
import math
from pathlib import Path

import numpy as np
from scipy.special import erf

from benchmarks.measure import median_s, table
from hushwire.threshold import Learner, learn
from hushwire.threshold.kde import paper_bandwidth
from hushwire_testbed.study.mixtures import PAPER

UPDATES = 250  # a batch lasts about as long as one bisection, so both see the same interruptions


def main(data: Path | None) -> None:
    rng = np.random.default_rng(0)
    header = ["Samples", "Bisection, µs", "`learn`", "`Learner.update`"]
    table("Time for a new threshold", header, (timings(rng, size) for size in (1000, 10_000)))


def bisection(x, tolerance=1e-6):
    """The paper's update: equation 16 solved afresh, vectorised over the buffer."""
    h = paper_bandwidth(x)
    second_moments = h * h + x * x
    total = second_moments.mean()
    low, high = 0.0, np.abs(x).max() + 5 * h
    while high - low > tolerance:
        threshold = (low + high) / 2
        far, near = (x + threshold) / (h * math.sqrt(2)), (x - threshold) / (h * math.sqrt(2))
        inside = (erf(far) - erf(near)) / 2
        edges = (x - threshold) * np.exp(-far * far) - (x + threshold) * np.exp(-near * near)
        silenced = (second_moments + threshold**2) @ inside + h / math.sqrt(2 * math.pi) * edges.sum()
        low, high = (threshold, high) if total > silenced / x.size else (low, threshold)
    return (low + high) / 2


def timings(rng, size):
    buffer, learner = PAPER.sample(rng, size), Learner(size)
    assert abs(bisection(buffer) - learn(buffer, method="paper")) < 1e-5

    def feed(samples):
        collections.deque(map(learner.update, samples), maxlen=0)

    feed(buffer.tolist())
    fresh = iter(PAPER.sample(rng, (201, UPDATES)).tolist())
    times_s = (
        median_s(lambda: bisection(buffer), 51),
        median_s(lambda: learn(buffer), 51),
        median_s(lambda: feed(next(fresh)), 201) / UPDATES,
    )
    return size, *(1e6 * seconds for seconds in times_s)
