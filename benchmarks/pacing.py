"""What fleets and devices spend for their live error, over what a deadband tuned in hindsight would."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.measure import table
from hushwire.settings import FleetSettings
from hushwire.tables import read_recording
from hushwire_agent.core.data_plan import Allowance
from hushwire_testbed import rivals, signals
from hushwire_testbed.playback import Link, play_events

SETTINGS = FleetSettings(period_s=60)
PLAN = Allowance.parse("1 MB/month")


def main(data: Path | None) -> None:
    if data:
        fleets, devices = (
            {path.stem: read_recording(path).values for path in sorted(data.glob(f"{kind}/*.csv"))}
            for kind in ("fleets", "devices")
        )
        header = ["Fleet", "Cost", "Of its allowance", "Of its limit", "Outside bound", "History"]
        table("Fleets at a 10% budget, in messages", header, with_mean(fleets, fleet))
        header = ["Device", "Cost", "Of its share", "Downlink's part", "Outside bound", "History"]
        table(f"Devices on {PLAN}, in wire bytes", header, with_mean(devices, device))
    table("Events and faults, on random walks", ["Case", "Measured"], troubles(np.random.default_rng(0)))


def with_mean(recordings, score):
    costs = []
    for name, values in recordings.items():
        costs.append((row := score(values))[0])
        yield name, *row
    yield "geometric mean", statistics.geometric_mean(costs), "", "", "", ""


def promises(run, values):
    exact = np.array_equal(run.history, values, equal_nan=True)
    return int(np.sum(np.abs(run.live - values) > run.bound)), "exact" if exact else "rounded"


def fleet(values):
    run = play_events(values, SETTINGS)
    allowance = SETTINGS.budget * run.readings
    spent = run.messages / allowance, run.messages / (1.1 * allowance + 50 * values.shape[1])
    return rivals.fleet_cost(values, run.live, run.messages), *spent, *promises(run, values)


def device(values):
    run = play_events(values, [SETTINGS] * values.shape[1], link=Link(PLAN))
    spent, share = int(run.slot_bytes.sum()), PLAN.amount * len(values) * SETTINGS.period_s / PLAN.span_s
    cost = rivals.device_cost(values, run.live, spent)
    return cost, spent / share, run.downlink_bytes / share, *promises(run, values)


def troubles(rng):
    values = rng.normal(size=(6000, 9)).cumsum(axis=0).round(2)

    def others_error(recording):
        return float(np.mean((play_events(recording, SETTINGS).live - values)[3000:, 1:] ** 2))

    usual = others_error(values)
    loud = others_error(signals.with_wild_sensor(rng, values, 1000).round(2))
    yield "loud noise on one of nine: the others' squared error, over what it was", loud / usual

    swung = values[:3400, :6].copy()
    swung[3000:3200, 0] += (300 * np.sin(np.arange(200) / 4)).round(2)
    bound = play_events(swung, SETTINGS).bound[:, 0]
    yield (
        "a 200-slot swing in one of six: its widest bound, over its usual one",
        float(bound[3000:].max() / np.median(bound[2700:3000])),
    )

    flaky = play_events(np.where(rng.random((6000, 4)) < 0.3, np.nan, values[:, :4]), SETTINGS)
    yield "30% of reads fail: spending, over the budget", flaky.messages / flaky.readings / SETTINGS.budget

    steps = rng.normal(size=(60_000, 1)) * np.where(np.arange(60_000) < 3000, 1, 30)[:, None]
    spent = play_events(steps.cumsum(axis=0).round(1), SETTINGS).sent.cumsum() / np.arange(1, 60_001)
    spent /= SETTINGS.budget
    yield (
        "thirty times busier from slot 3,000: the most spent so far, over the budget",
        float(spent[3000:].max()),
    )
    yield "the same after 60,000 slots", float(spent[-1])
