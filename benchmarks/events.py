"""Events mode through the real cores, beside send-on-delta with the deadband that hindsight would choose."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.learner import bisection
from benchmarks.measure import median_s, table
from hushwire.protocol.rounds import RUNGS, Summary, encode_summary
from hushwire.settings import FleetSettings
from hushwire.tables import read_recording
from hushwire_agent.core.agent import Agent
from hushwire_fusion.events.rounds import Rounds
from hushwire_testbed import deadband, playback, signals
from hushwire_testbed.playback import play_events
from hushwire_testbed.study.mixtures import NORMAL, PAPER

BUDGETS = 0.1, 0.02, 0.3
CUTS = 200, 500, 1000


def main(data: Path | None) -> None:
    rng = np.random.default_rng(0)
    header = ["Fleet", "Live", "History", "Share of budget spent", "Outside bound", "Largest event (bytes)"]
    if data:
        fleets = {path.stem: read_recording(path).values for path in sorted(data.glob("fleets/*.csv"))}
        for budget in BUDGETS:
            table(f"Squared error over the deadband's, budget {budget:.0%}", header, scores(fleets, budget))
        table(
            "One of four sensors turns to noise, 1,000 times the usual error",
            ["Fleet", "The others' squared error, over what it was", "Share of budget spent", "Reported"],
            ((name, *wild(rng, values[:4000, :4])) for name, values in fleets.items()),
        )
        table(
            "Share of a 10% budget spent by a recording cut short",
            ["Fleet", *(f"{rows:,} rows" for rows in CUTS)],
            ((name, *(spent(values[:rows]) for rows in CUTS)) for name, values in fleets.items()),
        )
    synthetic = signals.awkward(rng, 4000, 4)
    table(
        "Synthetic signals: live squared error over the deadband's, and share of budget spent",
        ["Signal", *(f"{figure}, {budget:.0%}" for budget in BUDGETS for figure in ("Error", "Spent"))],
        (
            (name, *(x for b in BUDGETS for x in score(values, b)[0:3:2]))
            for name, values in synthetic.items()
        ),
    )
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


def score(values, budget):
    """A ratio is "nil" when there is no error, and "inf" when only the deadband has none."""
    run = play_events(values, FleetSettings(budget=budget))
    baseline = deadband.mse_at(values, run.messages)
    errors = [float(np.nanmean((estimates - values) ** 2)) for estimates in (run.live, run.history)]
    ratios = ["nil" if not error else error / baseline if baseline else "inf" for error in errors]
    outside = int(np.sum(np.abs(run.live - values) > run.bound))
    return *ratios, run.messages / run.readings / budget, outside, run.largest_event_bytes


def scores(fleets, budget):
    rows = []
    for name, values in fleets.items():
        rows.append(score(values, budget))
        yield name, *rows[-1]
    means = (statistics.geometric_mean(row[i] for row in rows if isinstance(row[i], float)) for i in (0, 1))
    yield "geometric mean of the numbers", *means, "", "", ""


def spent(values):
    run = play_events(values, FleetSettings())
    return run.messages / run.readings / 0.1


def wild(rng, values):
    def others_error(run):
        return float(np.nanmean((run.live - values)[len(values) // 2 :, 1:] ** 2))

    usual = others_error(play_events(values, FleetSettings()))
    run = play_events(signals.with_wild_sensor(rng, values, 1000 * usual**0.5), FleetSettings())
    return others_error(run) / usual, run.messages / run.readings / 0.1, str(run.rounds[-2].wild == ("0",))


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


class TimedAgent(Agent):
    """Adds up the time in an agent's core: all that it does with readings and with what it hears."""

    spent_s = 0.0

    def observe(self, *arguments):
        return self._timed(super().observe, arguments)

    def receive(self, *arguments):
        return self._timed(super().receive, arguments)

    def _timed(self, work, arguments):
        start = time.perf_counter()
        messages = work(*arguments)
        TimedAgent.spent_s += time.perf_counter() - start
        return messages


def agent_s(values):
    TimedAgent.spent_s, playback.Agent = 0.0, TimedAgent
    try:
        play_events(values, FleetSettings())
    finally:
        playback.Agent = Agent
    return TimedAgent.spent_s / values.size


def timings(rng):
    buffer, noise = PAPER.sample(rng, 1000), rng.normal(size=(20_000, 1))
    bisection_s = median_s(lambda: bisection(buffer), 51)
    yield "equation 16 by bisection", 1e6 * bisection_s, 1.0
    for name, values in ("noise", noise), ("a walk", noise.cumsum(axis=0)):
        seconds = statistics.median(agent_s(values) for _ in range(3))
        yield f"the agent's core, for each reading of {name}", 1e6 * seconds, bisection_s / seconds

    sensors, rounds = 100_000, Rounds(FleetSettings(), None)
    rounds.tick(0, sensors, 0)
    shares = [6000, 65535, *np.geomspace(50_000, 100, len(RUNGS)).astype(int).tolist()]
    summaries = [encode_summary(Summary(1, 300, 0, sensor % 40, shares)) for sensor in range(sensors)]
    answer_s = median_s(lambda: [rounds.answer(str(i), summary, 1) for i, summary in enumerate(summaries)], 1)
    yield "taking one summary", 1e6 * answer_s / sensors, ""
    yield "closing a round of 100,000", 1e6 * median_s(lambda: rounds.tick(1, sensors, sensors), 1), ""
