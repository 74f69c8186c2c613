"""The threshold paper's scheme through the real cores, beside its theoretical optimum."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import table
from hushwire.settings import FleetSettings
from hushwire_testbed import signals
from hushwire_testbed.playback import play_events
from hushwire_testbed.study.mixtures import NORMAL, PAPER


def main(data: Path | None) -> None:
    table("Start-up included", ["Channel", "Error / optimum"], optima(np.random.default_rng(0)))


def optima(rng):
    for name, density, slots in (
        ("the paper's mixture", PAPER, 30_000),
        ("normal", NORMAL, 30_000),
        ("normal, 100 sensors", replace(NORMAL, sensors=100, capacity=10), 4000),
    ):
        values = density.sample(rng, (slots, density.sensors))
        run = play_events(values, FleetSettings(channel="collision", capacity=density.capacity))
        yield f"collision, {name}", over(run, values, density.cost(density.best_threshold))
    values = signals.SKEWED.sample(rng, (20_000, 4))
    run = play_events(values, FleetSettings(budget=0.5, forecast="constant"))
    yield "50% budget, skewed", over(run, values, signals.SKEWED_OPTIMUM)


def over(run, values, optimum):
    return f"{np.mean((run.live - values) ** 2) / optimum:.3f}"
