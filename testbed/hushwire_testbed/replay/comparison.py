"""Hushwire's cost and errors beside its rivals', on the whole recording and at other budgets."""

from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

import numpy as np

from hushwire.arrays import Floats
from hushwire.protocol import costs, topics
from hushwire.protocol.sums import SUM_BYTES
from hushwire_agent.events.domain import FULL_CIRCLE
from hushwire_testbed import deadband, playback, rivals
from hushwire_testbed.replay import baselines, schemes
from hushwire_testbed.replay.alarms import without_limits
from hushwire_testbed.replay.baselines import Baseline
from hushwire_testbed.replay.batcher import batcher
from hushwire_testbed.replay.report import BudgetPoint, Known, Score, errors, monthly
from hushwire_testbed.replay.trial import Trial

CURVE_BUDGETS = (0.01, 0.02, 0.05, 0.1, 0.2)
CURVE_READINGS = 24_000
CURVE_SENSORS = 6
CURVE_SLOTS = 8000
DEVICE_CURVE_READINGS = 12_000
"""Fewer, since every frame codes every sensor."""

ONE_READING_BYTES = rivals.MESSAGE_BYTES + rivals.READING_BYTES

_TUNED: Known = "live, tuned in hindsight"
_AT_EQUAL_MESSAGES: dict[str, tuple[Known, Callable[[Floats, int], Baseline]]] = {
    schemes.PERIODIC: ("live", baselines.periodic),
    schemes.DEADBAND: (_TUNED, baselines.send_on_delta),
    schemes.DOOR: ("hindsight", baselines.swinging_door),
}


def of_events(values: Floats, played: playback.EventsRun, trial: Trial) -> list[Score]:
    resolutions = [column.resolution for column in trial.columns]
    batched = batcher(values, resolutions, played.wire_bytes, device=trial.device)
    batching = _score(schemes.BATCHER, "live", batched.live, batched.wire_bytes, values, trial)
    everything = Baseline(values, played.readings), played.readings * ONE_READING_BYTES
    if trial.device:
        messages, wire_bytes = rivals.device_traffic(np.isfinite(values))
        everything = Baseline(values, messages), wire_bytes
    return [
        *_ours(values, played, trial),
        _at_equal_error(values, played.live, trial),
        replace(batching, interval_s=batched.interval_slots * trial.settings.period_s),
        *_at_equal_messages(values, played.messages, trial),
        _score(schemes.EVERYTHING, "live", *everything, values, trial),
    ]


def of_sums(values: Floats, played: playback.SumsRun, window: int) -> list[Score]:
    """Errors are against the mean of the sensors."""
    mean = baselines.mean_of_known(values)
    # A scheme for one signal need not say who sends, so its message is the size of an average sum.
    message_bytes = fmean(
        costs.wire_bytes(topics.sums("f", n), SUM_BYTES) for n in range(len(played.trusted))
    )
    others: list[tuple[str, Known, Baseline]] = [
        (schemes.WINDOW_MEANS, "after each window", baselines.window_means(values, window)),
        (schemes.TURNS, "live", baselines.taking_turns(values, window)),
        (schemes.EVERYTHING, "live", Baseline(mean, played.readings)),
    ]
    cost = played.messages, played.uplink_bytes, played.downlink_bytes
    return [
        Score(schemes.SUMS, "after each window", *cost, *errors(played.value, mean)),
        *(
            Score(name, known, sent, round(sent * message_bytes), 0, *errors(estimates, mean))
            for name, known, (estimates, sent, _) in others
        ),
    ]


def curve_part(values: Floats, *, every_column: bool) -> Floats:
    """The start of the recording, of bounded size, for sensors spread evenly over those that read there."""
    known = np.isfinite(values)
    start = int(known.any(axis=1).argmax())
    if every_column:
        return values[start : start + min(CURVE_SLOTS, DEVICE_CURVE_READINGS // values.shape[1])]
    part = values[start : start + min(CURVE_SLOTS, CURVE_READINGS // min(values.shape[1], CURVE_SENSORS))]
    present = np.flatnonzero(np.isfinite(part).any(axis=0))
    count = min(len(present), CURVE_READINGS // len(part))
    return part[:, present[np.arange(count) * len(present) // count]]


def at_budget(part: Floats, trial: Trial, budget: float) -> BudgetPoint:
    """A replay of the `curve_part` at this budget, with no other limit."""
    trial = without_limits(trial).changed(budget=budget, channel="budget", max_error=None)
    trial = replace(trial, columns=trial.columns[: part.shape[1]], data_plan=None)
    played = trial.play_events(part)
    scores = [*_ours(part, played, trial), *_at_equal_messages(part, played.messages, trial)]
    return BudgetPoint(
        budget,
        played.messages / played.readings,
        {score.scheme: score.fair_rmse for score in scores},
        round(fmean(monthly(played, trial))),
        scores[0].rmse_by_sensor,
    )


def _ours(values: Floats, played: playback.EventsRun, trial: Trial) -> list[Score]:
    tables: list[tuple[str, Known, Floats]] = [
        (schemes.LIVE, "live", played.live),
        (schemes.HISTORY, "hindsight", played.history),
    ]
    return [
        replace(
            _score(name, known, Baseline(table, played.messages), played.uplink_bytes, values, trial),
            downlink_bytes=played.downlink_bytes,
        )
        for name, known, table in tables
    ]


def _at_equal_error(values: Floats, live: Floats, trial: Trial) -> Score:
    match = rivals.match(values, live, trial.angles, pooled=not trial.device)
    held = deadband.estimates(values, match.widths, trial.angles)
    if trial.device:
        messages, wire_bytes = rivals.device_traffic(deadband.changes(held))
        return _score(schemes.EQUAL_ERROR, _TUNED, Baseline(held, messages), wire_bytes, values, trial)
    # The count is interpolated between two widths, to exactly hushwire's error, so no worst error applies.
    messages = round(match.messages)
    score = _score(
        schemes.EQUAL_ERROR, _TUNED, Baseline(held, messages), messages * ONE_READING_BYTES, values, trial
    )
    return replace(score, rmse=errors(live, values, trial.angles)[0], worst_error=None)


def _at_equal_messages(values: Floats, messages: int, trial: Trial) -> list[Score]:
    """These have one width for all the columns, which a device's unlike quantities cannot share."""
    if trial.device:
        return []
    unwound = values.copy()
    for column in np.flatnonzero(trial.angles):
        read = np.isfinite(values[:, column])
        unwound[read, column] = np.unwrap(values[read, column], period=FULL_CIRCLE)
    return [
        _score(name, known, baseline, baseline.messages * ONE_READING_BYTES, values, trial)
        for name, (known, tune) in _AT_EQUAL_MESSAGES.items()
        for baseline in [tune(unwound, messages)]
    ]


def _score(
    scheme: str, known: Known, baseline: Baseline, wire_bytes: int, truth: Floats, trial: Trial
) -> Score:
    estimates, messages, interpolated_rmse = baseline
    if trial.device:
        each = [errors(*column)[0] for column in zip(estimates.T, truth.T, trial.angles, strict=True)]
        return Score(scheme, known, messages, wire_bytes, 0, None, None, rmse_by_sensor=each)
    return Score(
        scheme, known, messages, wire_bytes, 0, *errors(estimates, truth, trial.angles), interpolated_rmse
    )
