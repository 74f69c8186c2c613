"""What fleets and devices spend for their live error, over what a deadband tuned in hindsight would."""

import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import table
from benchmarks.recordings import recordings
from hushwire.settings import FleetSettings
from hushwire_agent.core.data_plan import Allowance
from hushwire_testbed import rivals, signals
from hushwire_testbed.playback import Link, play_events

SETTINGS = FleetSettings(period_s=60)
PLAN = Allowance.parse("1 MB/month")


class Score(NamedTuple):
    cost: float
    spent: float
    outside_bound: int
    rounded: bool


def main(data: Path | None) -> None:
    if data:
        sets = {
            f"{label} {kind}": {name: score(values) for name, values in own.items()}
            for kind, score in (("devices", device), ("fleets", fleet))
            for label, own in recordings(data, kind).items()
        }
        table(
            f"Devices on {PLAN}, and fleets at a 10% budget",
            ["Recordings", "Mean cost", "Most spent", "Outside bound", "Rounded"],
            ((label, *summary(scores.values())) for label, scores in sets.items()),
        )
        table("Each recording", ["Recordings", "Cost of each"], map(listed, sets, sets.values()))
    table("Trouble on random walks", ["Trouble", "Measure", "Ratio"], troubles(np.random.default_rng(0)))


def summary(scores):
    costs, spent, outside_bound, rounded = zip(*scores, strict=True)
    return statistics.geometric_mean(costs), max(spent), sum(outside_bound), f"{sum(rounded)} of {len(costs)}"


def listed(label, scores):
    return label, ", ".join(f"{name} {scores[name].cost:.2f}" for name in sorted(scores, key=scores.get))


def promises(run, values):
    outside = (np.abs(run.live - values) > run.bound) | (np.abs(run.history - values) > run.history_bound)
    assert np.array_equal(np.isnan(run.history), np.isnan(values))
    return int(outside.sum()), not np.array_equal(run.history, values, equal_nan=True)


def fleet(values):
    run = play_events(values, SETTINGS)
    spent = run.messages / (SETTINGS.budget * run.readings)
    return Score(rivals.fleet_cost(values, run.live, run.messages), spent, *promises(run, values))


def device(values):
    run = play_events(values, [SETTINGS] * values.shape[1], link=Link(PLAN))
    spent, share = int(run.slot_bytes.sum()), PLAN.amount * len(values) * SETTINGS.period_s / PLAN.span_s
    return Score(rivals.device_cost(values, run.live, spent), spent / share, *promises(run, values))


def troubles(rng):
    values = rng.normal(size=(6000, 9)).cumsum(axis=0).round(2)

    def others_error(recording):
        return float(np.mean((play_events(recording, SETTINGS).live - values)[3000:, 1:] ** 2))

    loud = others_error(signals.with_wild_sensor(rng, values, 1000).round(2))
    yield "one of nine turns noisy", "the others' squared error, after / before", loud / others_error(values)

    steps = rng.normal(size=(60_000, 1)) * np.where(np.arange(60_000) < 3000, 1, 30)[:, None]
    spent = play_events(steps.cumsum(axis=0).round(1), SETTINGS).sent.cumsum() / np.arange(1, 60_001)
    yield "steps grow thirtyfold", "spent / budget, at its worst", spent[3000:].max() / SETTINGS.budget
