"""What a replay is asked to try: the options, checked against the recording."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import click
import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.config import checked
from hushwire.errors import InputError
from hushwire.protocol.control import MAX_FLEETS_PER_AGENT
from hushwire.settings import FleetSettings
from hushwire.tables import Recording
from hushwire_agent.core.data_plan import Allowance, Prices
from hushwire_testbed.names import safe_unit
from hushwire_testbed.playback import EventsRun, Link, Progress, play_events

LARGEST_READING = 1e100
PERIODS_S = (0.01, 86_400.0)

_BY_COLUMN = ("unit", "kind", "resolution", "max_error", "alarm_above", "alarm_below")
_EVENTS_ONLY = (
    "budget",
    "max_error",
    "channel",
    "capacity",
    "forecast",
    "rule",
    "buffer",
    "kind",
    "resolution",
)


@dataclass(frozen=True)
class Trial:
    """`columns` has each column's settings. In a fleet they are all `settings`; a device's add to those."""

    settings: FleetSettings
    columns: list[FleetSettings]
    device: bool
    data_plan: str | None = None
    keepalive_s: int | None = None

    @property
    def link(self) -> Link:
        return Link(None if self.data_plan is None else Allowance.parse(self.data_plan), self.keepalive_s)

    @property
    def angles(self) -> NDArray[np.bool_]:
        return np.array([column.is_angle for column in self.columns])

    def changed(self, **update: object) -> Self:
        """With these settings for every column."""
        columns = [column.model_copy(update=update) for column in self.columns]
        return replace(self, settings=self.settings.model_copy(update=update), columns=columns)

    def play_events(self, values: Floats, progress: Progress | None = None) -> EventsRun:
        return play_events(values, self.columns if self.device else self.settings, progress, self.link)


def trial_of(recording: Recording, options: Mapping[str, Any]) -> Trial:
    """The options that may differ by column come as lists of `VALUE` or `COLUMN=VALUE`."""
    shared = {key: value for key, value in options.items() if value not in (None, ())}
    _note_idle(shared)
    data_plan, keepalive_s = shared.pop("data_plan", None), shared.pop("keepalive", None)
    own: list[dict[str, str]] = [{} for _ in recording.names]
    for key in _BY_COLUMN:
        for text in shared.pop(key, ()):
            name, named, value = text.rpartition("=")
            (own[_column(recording, key, name)] if named else shared)[key] = value
    shared["period_s"] = min(max(recording.period_s, PERIODS_S[0]), PERIODS_S[1])
    settings = checked(FleetSettings, {"unit": safe_unit(recording.unit)} | shared, "bad option")
    columns = [settings] * len(own)
    if recording.device:
        columns = [
            checked(FleetSettings, {"unit": safe_unit(unit)} | shared | more, f"bad option for {name!r}")
            for name, unit, more in zip(recording.names, recording.units, own, strict=True)
        ]
    trial = Trial(settings, columns, recording.device, data_plan, keepalive_s)
    _check(trial, recording)
    return trial


def _check(trial: Trial, recording: Recording) -> None:
    settings, slots = trial.settings, len(recording.values)
    if (largest := float(np.nanmax(abs(recording.values)))) > LARGEST_READING:
        raise InputError(
            f"the file has a reading of size {largest:g}, past the limit of {LARGEST_READING:g}. "
            "If it means no reading, name it with --missing"
        )
    if settings.mode == "sums" and slots < settings.window:
        raise InputError(f"the file has {slots} slot(s), less than a --window of {settings.window}")
    if trial.device and (settings.mode == "sums" or settings.channel == "collision"):
        option = "--mode sums" if settings.mode == "sums" else "--channel collision"
        raise InputError(
            f"{option} is for a fleet that measures one quantity, and these columns are taken as one "
            "device's. Choose a fleet with --columns, and leave out --device"
        )
    sensors = len(trial.columns) if trial.device else 1
    if sensors > MAX_FLEETS_PER_AGENT:
        raise InputError(
            f"a device has at most {MAX_FLEETS_PER_AGENT} quantities, and the file has {sensors:,}. "
            "Choose some with --columns"
        )
    if plan := trial.link.data_plan:
        layout = {f"fleet{number}": ["sensor"] for number in range(sensors)}
        Prices.of(in_bytes=plan.in_bytes, sensors=layout, tls=True).check(plan)


def _column(recording: Recording, key: str, name: str) -> int:
    option = f"--{key.replace('_', '-')}"
    if not recording.device:
        raise InputError(f"a fleet has one {option} for all its columns; naming a column needs --device")
    if name not in recording.names:
        raise InputError(f"{option} names {name!r}, which is none of {', '.join(map(repr, recording.names))}")
    return recording.names.index(name)


def _note_idle(options: Mapping[str, Any]) -> None:
    """Point out each option that would have no effect."""
    if options.get("mode") == "sums":
        idle = dict.fromkeys(_EVENTS_ONLY, "with --mode sums")
    else:
        idle = dict.fromkeys(("window", "method"), "without --mode sums")
        if options.get("channel") != "collision":
            idle["capacity"] = "without --channel collision"
    for key in sorted(idle.keys() & options.keys()):
        click.echo(f"Note: --{key.replace('_', '-')} has no effect {idle[key]}.", err=True)
