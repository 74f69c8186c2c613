"""One replay: play the recording, score it beside the baselines, and write the results."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import click
import numpy as np

from hushwire.arrays import Floats
from hushwire.tables import Recording
from hushwire_testbed import playback
from hushwire_testbed.deadband import distance
from hushwire_testbed.replay import alarms, baselines, comparison, configs, page
from hushwire_testbed.replay.folder import Folder
from hushwire_testbed.replay.report import (
    Alarms,
    Curve,
    Events,
    Report,
    Score,
    SensorScore,
    Sums,
    errors,
    median,
    monthly,
)
from hushwire_testbed.replay.trial import Trial

TRACED_SENSORS = 12


def run(
    file: str, recording: Recording, trial: Trial, folder: Folder, read_as: Mapping[str, object]
) -> Report:
    """`read_as` has the options with which the file was read, for the agent's config."""
    settings, notes = trial.settings, list(recording.notes)
    if settings.period_s != recording.period_s:
        notes.append(
            f"No fleet can have a period of {recording.period_s:g} s; the replay has {settings.period_s:g} s."
        )
    folder.create()
    replay = _sums if settings.mode == "sums" else _events
    played, scores, details, traces = replay(recording, trial, folder, notes)
    folder.write_table("traffic.csv", ["time", "bytes"], recording.times, played.slot_bytes[:, None])
    report = Report(
        file=file,
        mode=settings.mode,
        device=trial.device,
        sensors=len(recording.names),
        slots=len(recording.values),
        period_s=recording.period_s,
        readings=played.readings,
        messages=played.messages,
        uplink_bytes=played.uplink_bytes,
        downlink_bytes=played.downlink_bytes,
        upkeep_bytes=played.upkeep_bytes,
        monthly_bytes=monthly(played, trial),
        data_plan=trial.data_plan,
        keepalive_s=played.keepalive_s,
        settings=settings,
        comparison=scores,
        details=details,
        notes=notes,
    )
    folder.write_text("report.json", report.as_json())
    service = configs.for_service(file, recording.names, trial)
    agent = configs.for_agent(file, recording.names, trial, read_as)
    folder.write_text("report.html", page.as_html(report, traces, service, agent))
    return report


def _events(
    recording: Recording, trial: Trial, folder: Folder, notes: list[str]
) -> tuple[playback.EventsRun, list[Score], Events, list[page.Trace]]:
    values, names, angles = recording.values, recording.names, trial.angles
    played, scores, curve, alarm_score = _play_and_compare(values, trial)
    heading, times = (
        ([recording.time_name], recording.times) if recording.time_name is not None else ([], None)
    )
    for name, table in (("live", played.live), ("history", played.history), ("bound", played.bound)):
        folder.write_table(f"{name}.csv", [*heading, *names], times, table)
    known = np.isfinite(values)
    if unanswered := int((np.isnan(played.live) & known).sum()):
        _warn(
            notes, f"The service had no live estimate for {unanswered:,} reading(s); they count in no error."
        )
    if waiting := int((np.isnan(played.history) & known).sum()):
        _warn(
            notes,
            f"{waiting:,} reading(s) had not reached the service by the end, and history.csv lacks them.",
        )
    bound = np.where(known, played.bound, np.nan)
    by_sensor = [
        SensorScore(
            name,
            trial.columns[index].unit,
            int(known[:, index].sum()),
            int(played.sent[:, index].sum()),
            *errors(played.live[:, index], values[:, index], angles[index]),
            median(bound[:, index]),
        )
        for index, name in enumerate(names)
    ]
    details = Events(
        rounds=len(played.rounds),
        largest_event_bytes=played.largest_frame_bytes,
        exact_readings=int((played.history == values).sum()),
        bounded_readings=int(np.isfinite(bound).sum()),
        outside_bound=int((distance(played.live, values, angles) > bound).sum()),
        median_bound=None if trial.device else median(bound),
        by_sensor=by_sensor,
        curve=curve,
        alarms=alarm_score,
    )
    typical = int(np.argsort(played.sent.sum(axis=0), kind="stable")[len(names) // 2])
    traces = [
        page.Trace(
            names[index],
            recording.times,
            values[:, index],
            played.live[:, index],
            played.bound[:, index],
            played.sent[:, index],
        )
        for index in (range(min(len(names), TRACED_SENSORS)) if trial.device else [typical])
    ]
    return played, scores, details, traces


def _play_and_compare(
    values: Floats, trial: Trial
) -> tuple[playback.EventsRun, list[Score], Curve, Alarms | None]:
    """The replays with no alarm limits and at other budgets run meanwhile, in other processes."""
    part, budgets = comparison.curve_part(values, every_column=trial.device), comparison.CURVE_BUDGETS
    workers = min(os.cpu_count() or 1, len(budgets))
    # Ctrl-C is for this process, which then ends the others.
    with multiprocessing.Pool(workers, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        without_limits = None
        if alarms.has_limits(trial):
            without_limits = pool.apply_async(alarms.without_limits(trial).play_events, [values])
        points = pool.imap(partial(comparison.at_budget, part, trial), budgets)
        with _progress("Replaying", len(values)) as advance:
            played = trial.play_events(values, advance)
        curve = Curve(part.shape[1], len(part), [])
        with _progress("Comparing", 1 + len(budgets)) as advance:
            scores = comparison.of_events(values, played, trial)
            advance(1)
            for point in points:
                curve.points.append(point)
                advance(1)
        alarm_score = alarms.score(values, played, trial, without_limits.get()) if without_limits else None
    return played, scores, curve, alarm_score


def _sums(
    recording: Recording, trial: Trial, folder: Folder, notes: list[str]
) -> tuple[playback.SumsRun, list[Score], Sums, list[page.Trace]]:
    with _progress("Replaying", len(recording.values)) as advance:
        played = playback.play_sums(recording.values, trial.settings, advance, trial.link)
    estimates = np.column_stack([played.value, played.stderr])
    folder.write_table("signal.csv", ["time", "value", "stderr"], recording.times, estimates)
    trusted = played.trusted.repeat(trial.settings.window).astype(int)
    folder.write_table("trusted.csv", ["time", "trusted"], recording.times, trusted[:, None])
    if played.warning:
        _warn(notes, played.warning)
    values = recording.values[: len(estimates)]
    mean = baselines.mean_of_known(values)
    details = Sums(len(played.trusted), int(played.trusted.sum()), median(played.stderr))
    trace = page.Trace("", recording.times, mean, played.value, 2 * played.stderr, np.zeros(len(mean), bool))
    return played, comparison.of_sums(values, played, trial.settings.window), details, [trace]


def _warn(notes: list[str], warning: str) -> None:
    notes.append(warning)
    click.echo(f"Warning: {warning}", err=True)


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
