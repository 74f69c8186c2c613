"""How much worse than the best threshold a learned one is, beside the paper's two estimators."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import table
from hushwire.threshold import learn
from hushwire_testbed.study.mixtures import HEAVY_TAILED, NORMAL, PAPER

RUNS = 2000


def main(data: Path | None) -> None:
    table(
        f"Mean regret in percent, {RUNS:,} runs",
        ["Density", "Samples", "Default", "Paper's KDE", "Split ERM"],
        regrets(np.random.default_rng(0)),
    )


def regrets(rng):
    for name, truth, size in [
        ("the paper's mixture", PAPER, 100),
        ("the paper's mixture", PAPER, 500),
        ("normal", NORMAL, 100),
        ("heavy-tailed", HEAVY_TAILED, 100),
        ("normal, 100 sensors", replace(NORMAL, sensors=100, capacity=10), 1000),
    ]:
        runs = truth.sample(rng, (RUNS, size))
        channel = {"sensors": truth.sensors, "capacity": truth.capacity}
        learned = (
            [learn(run, method=method, **channel) for run in runs] for method in ("default", "paper", "erm")
        )
        yield name, size, *(100 * truth.regret(thresholds).mean() for thresholds in learned)
