"""The threshold learner beside the paper's: regret, time per sample and agreement with `learn`."""

import collections
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import erf

from benchmarks.measure import median_s, table
from hushwire.threshold import Learner, Ring, learn
from hushwire.threshold.kde import paper_bandwidth
from hushwire_testbed.study.mixtures import HEAVY_TAILED, NORMAL, PAPER

RUNS = 2000
UPDATES = 250  # a batch lasts about as long as one bisection, so both see the same interruptions
CHANNELS = {
    "2 sensors": {},
    "100 sensors, capacity 10": {"sensors": 100, "capacity": 10},
    "10% budget": {"budget": 0.1},
}


def main(data: Path | None) -> None:
    rng = np.random.default_rng(0)
    table(
        f"Mean regret in percent, {RUNS:,} runs",
        ["Density", "M", "Default", "Paper's KDE", "Split ERM", "Default / paper"],
        regrets(rng),
    )
    table(
        "Time per sample",
        ["Work", "M", "µs", "Times faster than bisection at M = 1,000"],
        timings(rng),
    )
    table(
        "Largest gap in percent between `Learner(1000)` and `learn` on its buffer",
        ["Signal", *CHANNELS],
        agreement(rng),
    )


def regrets(rng):
    for name, truth, size in [
        ("the paper's mixture", PAPER, 100),
        ("the paper's mixture", PAPER, 500),
        ("N(0,1)", NORMAL, 100),
        ("0.9 N(0,1) + 0.1 N(0,25)", HEAVY_TAILED, 100),
        ("N(0,1), 100 sensors, capacity 10", replace(NORMAL, sensors=100, capacity=10), 1000),
    ]:
        runs = truth.sample(rng, (RUNS, size))
        channel = {"sensors": truth.sensors, "capacity": truth.capacity}
        ours, paper, erm = (
            100 * truth.regret([learn(run, method=method, **channel) for run in runs]).mean()
            for method in ("default", "paper", "erm")
        )
        yield name, size, ours, paper, erm, ours / paper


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


def timings(rng):
    buffer = PAPER.sample(rng, 1000)
    assert abs(bisection(buffer) - learn(buffer, method="paper")) < 1e-5
    bisection_s = median_s(lambda: bisection(buffer), 51)

    def row(work, size, seconds):
        return work, size, 1e6 * seconds, bisection_s / seconds

    def each_s(update, size):
        def feed(samples):
            collections.deque(map(update, samples), maxlen=0)

        feed(PAPER.sample(rng, size).tolist())
        fresh = iter(PAPER.sample(rng, (201, UPDATES)).tolist())
        return median_s(lambda: feed(next(fresh)), 201) / UPDATES

    yield row("equation 16 by bisection to 1e-6", 1000, bisection_s)
    yield row("`learn`", 1000, median_s(lambda: learn(buffer), 51))
    for name, options in CHANNELS.items():
        for size in (1000, 100_000):
            yield row(f"`Learner.update`, {name}", size, each_s(Learner(size, **options).update, size))
    yield row("`Ring.add`", 1000, each_s(Ring(1000).add, 1000))


def agreement(rng):
    for name, samples in {
        "the paper's mixture": PAPER.sample(rng, 6000),
        "Cauchy": rng.standard_cauchy(6000),
        "quantised": np.round(rng.normal(0, 0.35, 6000)),
        "units of 1e9, then 1e-6, then 1": rng.normal(size=6000) * np.repeat([1e9, 1e-6, 1], 2000),
    }.items():
        yield name, *(100 * max(gaps(samples, options)) for options in CHANNELS.values())


def gaps(samples, options):
    learner = Learner(1000, **options)
    for count, x in enumerate(samples):
        online = learner.update(x)
        if count % 10 == 0:
            exact = learn(learner.ring.values(), **options)
            yield abs(online - exact) / (exact or 1)
