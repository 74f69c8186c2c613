"""One replay: play the recording, score it beside the baselines, and write the results."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import click
import numpy as np

from hushwire.config import checked
from hushwire.errors import InputError
from hushwire.protocol import frames, topics
from hushwire.protocol.sums import SUM_BYTES
from hushwire.settings import FleetSettings
from hushwire.tables import Recording
from hushwire_testbed import playback
from hushwire_testbed.deadband import Table
from hushwire_testbed.replay import baselines, page
from hushwire_testbed.replay import report as schemes
from hushwire_testbed.replay.baselines import Baseline
from hushwire_testbed.replay.folder import Folder
from hushwire_testbed.replay.report import (
    BudgetPoint,
    Curve,
    Events,
    Known,
    Report,
    Score,
    SensorScore,
    Sums,
    errors,
    median,
)

LARGEST_READING = 1e100
PERIODS_S = (0.01, 86_400.0)
CURVE_BUDGETS = (0.02, 0.05, 0.1, 0.2, 0.4)
CURVE_READINGS = 24_000
CURVE_SENSORS = 6
CURVE_SLOTS = 8000

# A baseline's message is lean: four bytes of time and four of value, on the shortest of our topics.
PLAIN_MESSAGE_BYTES = frames.framed_bytes(topics.events("f", "0", "0"), 8)

_EVENTS_ONLY = ("budget", "max_error", "channel", "capacity", "forecast", "rule", "buffer")
_BASELINES: dict[str, tuple[Known, Callable[[Table, int], Baseline]]] = {
    schemes.PERIODIC: ("live", baselines.periodic),
    schemes.DEADBAND: ("live, tuned in hindsight", baselines.send_on_delta),
    schemes.DOOR: ("hindsight", baselines.swinging_door),
}


def settings_from(options: Mapping[str, Any]) -> FleetSettings:
    """The settings that the given options ask for. An option that would have no effect is pointed out."""
    settings = checked(FleetSettings, options, "bad option")
    if settings.mode == "sums":
        idle = dict.fromkeys(_EVENTS_ONLY, "with --mode sums")
    elif settings.channel == "budget":
        idle = {"window": "without --mode sums", "capacity": "without --channel collision"}
    else:
        idle = {"window": "without --mode sums"}
    for key in sorted(idle.keys() & options.keys()):
        click.echo(f"Note: --{key.replace('_', '-')} has no effect {idle[key]}.", err=True)
    return settings


def run(file: str, recording: Recording, settings: FleetSettings, folder: Folder) -> Report:
    """Replay `recording` under `settings`, on the recording's own period and unit."""
    if (largest := float(np.nanmax(abs(recording.values)))) > LARGEST_READING:
        raise InputError(
            f"{file} has a reading of size {largest:g}, past the limit of {LARGEST_READING:g}. "
            "If it means no reading, name it with --missing"
        )
    if settings.mode == "sums" and len(recording.values) < settings.window:
        raise InputError(
            f"{file} has {len(recording.values)} slot(s), less than a --window of {settings.window}"
        )
    period_s = min(max(recording.period_s, PERIODS_S[0]), PERIODS_S[1])
    notes = list(recording.notes)
    if period_s != recording.period_s:
        notes.append(
            f"No fleet can have a period of {recording.period_s:g} s; the config has {period_s:g} s."
        )
    unit = recording.unit if recording.unit.isprintable() else ""
    settings = settings.model_copy(update={"period_s": period_s, "unit": unit[:32]})
    folder.create()
    replay = _sums if settings.mode == "sums" else _events
    played, comparison, details, trace = replay(recording, settings, folder, notes)
    report = Report(
        file=file,
        mode=settings.mode,
        sensors=len(recording.names),
        slots=len(recording.values),
        period_s=recording.period_s,
        readings=played.readings,
        messages=played.messages,
        uplink_bytes=played.uplink_bytes,
        downlink_bytes=played.downlink_bytes,
        settings=settings,
        comparison=comparison,
        details=details,
        notes=notes,
    )
    folder.write_text("report.json", report.as_json())
    folder.write_text("report.html", page.as_html(report, trace))
    return report


def _events(
    recording: Recording, settings: FleetSettings, folder: Folder, notes: list[str]
) -> tuple[playback.EventsRun, list[Score], Events, page.Trace]:
    values = recording.values
    with _progress("Replaying", len(values)) as advance:
        played = playback.play_events(values, settings, advance)
    heading, times = (
        ([recording.time_name], recording.times) if recording.time_name is not None else ([], None)
    )
    for name, table in (("live", played.live), ("history", played.history), ("bound", played.bound)):
        folder.write_table(f"{name}.csv", [*heading, *recording.names], times, table)
    with _progress("Comparing", 1 + len(CURVE_BUDGETS)) as advance:
        comparison = [*_compare(values, played), _everything(played.readings, PLAIN_MESSAGE_BYTES)]
        advance(1)
        curve = _curve(values, settings, advance)
    if unanswered := int((np.isnan(played.live) & ~np.isnan(values)).sum()):
        notes.append(
            f"The service had no live estimate for {unanswered:,} reading(s); they count in no error."
        )
    bound = np.where(np.isnan(values), np.nan, played.bound)
    by_sensor = [
        SensorScore(name, int(np.isfinite(truth).sum()), int(sent.sum()), *errors(live, truth), median(limit))
        for name, truth, sent, live, limit in zip(
            recording.names, values.T, played.sent.T, played.live.T, bound.T, strict=True
        )
    ]
    details = Events(
        rounds=len(played.rounds),
        largest_event_bytes=played.largest_event_bytes,
        bounded_readings=int(np.isfinite(bound).sum()),
        outside_bound=int((abs(played.live - values) > bound).sum()),
        median_bound=median(bound),
        by_sensor=by_sensor,
        curve=curve,
    )
    shown = int(np.argsort(played.sent.sum(axis=0), kind="stable")[len(by_sensor) // 2])
    truth, live, margin = (table[:, shown] for table in (values, played.live, played.bound))
    trace = page.Trace(recording.names[shown], recording.times, truth, live, margin, played.sent[:, shown])
    return played, comparison, details, trace


def _sums(
    recording: Recording, settings: FleetSettings, folder: Folder, notes: list[str]
) -> tuple[playback.SumsRun, list[Score], Sums, page.Trace]:
    with _progress("Replaying", len(recording.values)) as advance:
        played = playback.play_sums(recording.values, settings, advance)
    signal = np.column_stack([played.value, played.stderr])
    folder.write_table("signal.csv", ["time", "value", "stderr"], recording.times, signal)
    if played.warning:
        notes.append(played.warning)
        click.echo(f"Warning: {played.warning}", err=True)
    values = recording.values[: len(signal)]
    mean = baselines.mean_of_known(values)
    # A scheme for one signal need not say who sends, so its message is the size of an average sum.
    message_bytes = fmean(
        frames.framed_bytes(topics.sums("f", n), SUM_BYTES) for n in range(len(played.trusted))
    )
    means = baselines.window_means(values, settings.window)
    turns = baselines.taking_turns(values, settings.window)
    comparison = [
        Score(
            schemes.SUMS,
            "after each window",
            played.messages,
            played.uplink_bytes,
            *errors(played.value, mean),
        ),
        _score(schemes.WINDOW_MEANS, "after each window", means, mean, message_bytes),
        _score(schemes.TURNS, "live", turns, mean, message_bytes),
        _everything(played.readings, message_bytes),
    ]
    details = Sums(len(played.trusted), int(played.trusted.sum()), median(played.stderr))
    trace = page.Trace("", recording.times, mean, played.value, 2 * played.stderr, np.zeros(len(mean), bool))
    return played, comparison, details, trace


def _compare(values: Table, played: playback.EventsRun) -> list[Score]:
    cost = played.messages, played.uplink_bytes
    scores = [
        Score(schemes.LIVE, "live", *cost, *errors(played.live, values)),
        Score(schemes.HISTORY, "hindsight", *cost, *errors(played.history, values)),
        *(
            _score(name, known, tune(values, played.messages), values, PLAIN_MESSAGE_BYTES)
            for name, (known, tune) in _BASELINES.items()
        ),
    ]
    return sorted(scores, key=lambda score: score.known == "hindsight")


def _score(scheme: str, known: Known, baseline: Baseline, truth: Table, message_bytes: float) -> Score:
    cost = baseline.messages, round(baseline.messages * message_bytes)
    return Score(scheme, known, *cost, *errors(baseline.estimates, truth), baseline.interpolated_rmse)


def _everything(readings: int, message_bytes: float) -> Score:
    return Score(schemes.EVERYTHING, "live", readings, round(readings * message_bytes), 0, 0)


def _curve(values: Table, settings: FleetSettings, advance: Callable[[int], None]) -> Curve:
    """Replays at several budgets, on a part of the recording whose size is bounded."""
    part = _part(values)
    points = []
    for budget in CURVE_BUDGETS:
        at_budget = settings.model_copy(update={"budget": budget, "channel": "budget", "max_error": None})
        played = playback.play_events(part, at_budget)
        rmse = {score.scheme: score.fair_rmse for score in _compare(part, played)}
        points.append(BudgetPoint(budget, played.messages / played.readings, rmse))
        advance(1)
    return Curve(part.shape[1], len(part), points)


def _part(values: Table) -> Table:
    """The start of the recording, for sensors spread evenly over those that have readings there."""
    known = np.isfinite(values)
    start = int(known.any(axis=1).argmax())
    slots = min(CURVE_SLOTS, CURVE_READINGS // min(values.shape[1], CURVE_SENSORS))
    present = np.flatnonzero(known[start : start + slots].any(axis=0))
    part = values[start : start + slots]
    count = min(len(present), CURVE_READINGS // len(part))
    return part[:, present[np.arange(count) * len(present) // count]]


@contextmanager
def _progress(label: str, steps: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal; anywhere else, a line at every quarter."""
    with click.progressbar(length=steps, label=label, file=sys.stderr) as bar:
        done = 0

        def advance(more: int) -> None:
            nonlocal done
            bar.update(more)
            if not sys.stderr.isatty() and 4 * (done + more) // steps > 4 * done // steps:
                click.echo(f"  {(done + more) / steps:.0%}", err=True)
            done += more

        yield advance
