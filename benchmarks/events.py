"""The paper's scheme through the real cores: the collision channel, the constant forecast and the average."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.learner import bisection
from benchmarks.measure import median_s, table
from hushwire.settings import FleetSettings
from hushwire_testbed import signals
from hushwire_testbed.playback import play_events
from hushwire_testbed.study.mixtures import NORMAL, PAPER


def main(data: Path | None) -> None:
    rng = np.random.default_rng(0)
    table(
        "Cost over the optimum, start-up included",
        ["Channel", "Readings", "Optimum", "Measured / optimum", "Last threshold / best"],
        optima(rng),
    )
    table(
        "The paper's average beside the default rule: ten sensors, constant forecast",
        ["Case", "Squared error, pooled", "Squared error, average", "Sent, pooled", "Sent, average"],
        rules(rng),
    )
    table("Time", ["Work", "µs", "Times faster than bisection at M = 1,000"], timings(rng))


def optima(rng):
    for name, density, slots in (
        ("the paper's mixture", PAPER, 30_000),
        ("normal", NORMAL, 30_000),
        ("normal", replace(NORMAL, sensors=10), 8000),
        ("normal", replace(NORMAL, sensors=100, capacity=10), 4000),
    ):
        values, best = density.sample(rng, (slots, density.sensors)), density.best_threshold
        run = play_events(values, FleetSettings(channel="collision", capacity=density.capacity))
        optimum, measured = float(density.cost(best)), np.mean((run.live - values) ** 2)
        label = f"collision, {name}, {density.sensors} sensors, capacity {density.capacity}"
        yield (
            label,
            values.size,
            f"{optimum:.4f}",
            f"{measured / optimum:.3f}",
            run.rounds[-2].threshold / best,
        )
    values = signals.SKEWED.sample(rng, (20_000, 4))
    run = play_events(values, FleetSettings(budget=0.5, forecast="constant"))
    ratio = np.mean((run.live - values) ** 2) / signals.SKEWED_OPTIMUM
    label = f"budget, skewed, {run.messages / run.readings:.1%} sent"
    yield label, values.size, f"{signals.SKEWED_OPTIMUM:.4f}", f"{ratio:.3f}", ""


def rules(rng):
    alike = rng.normal(size=(3000, 10))
    unlike = alike * np.geomspace(1, 10, 10)
    for name, values, options in (
        ("collision, alike, buffer 10", alike, {"channel": "collision", "buffer": 10}),
        ("collision, alike, buffer 1,000", alike, {"channel": "collision"}),
        ("collision, spreads from 1 to 10", unlike, {"channel": "collision"}),
        ("10% budget, alike, buffer 10", alike, {"buffer": 10}),
        ("10% budget, spreads from 1 to 10", unlike, {}),
    ):
        runs = [
            play_events(values, FleetSettings(forecast="constant", rule=rule, **options))
            for rule in ("pooled", "average")
        ]
        errors = (float(np.mean((run.live - values) ** 2)) for run in runs)
        yield name, *errors, *(f"{run.messages / run.readings:.1%}" for run in runs)


def timings(rng):
    buffer, noise = PAPER.sample(rng, 1000), rng.normal(size=(20_000, 1)).round(2)
    bisection_s = median_s(lambda: bisection(buffer), 51)
    yield "equation 16 by bisection", 1e6 * bisection_s, 1.0
    for name, values in ("noise", noise), ("a walk", noise.cumsum(axis=0).round(2)):
        seconds = median_s(partial(play_events, values, FleetSettings()), 3) / values.size
        yield f"both cores, for each reading of {name}", 1e6 * seconds, bisection_s / seconds
