"""What a replay measured. `report.json` is this, field for field."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np

from hushwire.arrays import Floats
from hushwire.settings import FleetSettings
from hushwire_testbed.deadband import Angles, distance
from hushwire_testbed.playback import Traffic
from hushwire_testbed.replay.trial import Trial

MONTH_S = 31 * 86_400

Known = Literal["live", "live, tuned in hindsight", "hindsight", "after each window"]


@dataclass(frozen=True)
class Score:
    """A scheme's cost, and its errors over the readings that it has an estimate for (None if it has none).

    A device's units differ, so its errors are in `rmse_by_sensor` alone. `interval_s` is the batcher's.
    """

    scheme: str
    known: Known
    messages: int
    uplink_bytes: int
    downlink_bytes: int
    rmse: float | None
    worst_error: float | None
    interpolated_rmse: float | None = None
    rmse_by_sensor: list[float | None] | None = None
    interval_s: float | None = None

    @property
    def wire_bytes(self) -> int:
        return self.uplink_bytes + self.downlink_bytes

    @property
    def fair_rmse(self) -> float | None:
        """The error at hushwire's count of messages, for a scheme whose own count moves in steps."""
        return self.rmse if self.interpolated_rmse is None else self.interpolated_rmse


@dataclass(frozen=True)
class BudgetPoint:
    budget: float
    share_sent: float
    rmse: dict[str, float | None]
    monthly_bytes: int
    rmse_by_sensor: list[float | None] | None


@dataclass(frozen=True)
class Curve:
    """Error against budget, on the first `slots` of some `sensors`."""

    sensors: int
    slots: int
    points: list[BudgetPoint]


@dataclass(frozen=True)
class SensorScore:
    """`sent` counts the readings that caused a frame."""

    name: str
    unit: str
    readings: int
    sent: int
    rmse: float | None
    worst_error: float | None
    median_bound: float | None


@dataclass(frozen=True)
class Alarms:
    """Of limits only. The figures `without` are from the same replay with no limits set."""

    alarms: int
    readings_past: int
    shown_safe: int
    shown_safe_without: int
    messages_without: int
    wire_bytes_without: int


@dataclass(frozen=True)
class Events:
    rounds: int
    largest_event_bytes: int
    exact_readings: int
    bounded_readings: int
    outside_bound: int
    median_bound: float | None
    by_sensor: list[SensorScore]
    curve: Curve
    alarms: Alarms | None


@dataclass(frozen=True)
class Sums:
    windows: int
    trusted_windows: int
    median_stderr: float | None


@dataclass(frozen=True)
class Report:
    """`messages` counts all that sensors sent, of any kind. Bytes are on the wire, with TCP/IP and TLS.

    `upkeep_bytes` are the pings and handshakes in `uplink_bytes`. `monthly_bytes` has a figure per device.
    """

    file: str
    mode: str
    device: bool
    sensors: int
    slots: int
    period_s: float
    readings: int
    messages: int
    uplink_bytes: int
    downlink_bytes: int
    upkeep_bytes: int
    monthly_bytes: list[int]
    data_plan: str | None
    keepalive_s: int
    settings: FleetSettings
    comparison: list[Score]
    details: Events | Sums
    notes: list[str] = field(default_factory=list)

    def score(self, scheme: str) -> Score:
        return next(score for score in self.comparison if score.scheme == scheme)

    def as_json(self) -> str:
        fields = asdict(self) | {"settings": self.settings.model_dump(mode="json", exclude_none=True)}
        return json.dumps(fields, indent=2, allow_nan=False) + "\n"


def monthly(played: Traffic, trial: Trial) -> list[int]:
    """Each device's wire bytes for a month on one connection, at the pace of the replay.

    A plan lends a burst at the start, which a short replay would seem to get again and again. So a plan in
    bytes caps the figure, as it would cap the month.
    """
    months = len(played.slot_bytes) * trial.settings.period_s / MONTH_S
    plan, connecting_bytes = trial.link.data_plan, played.connecting_bytes / len(played.device_bytes)
    cap = plan.amount * MONTH_S / plan.span_s if plan and plan.in_bytes else math.inf
    return [round(min(connecting_bytes + spent / months, cap)) for spent in played.device_bytes]


def errors(estimates: Floats, truth: Floats, angles: Angles = False) -> tuple[float | None, float | None]:
    """The root mean square and the largest error, where both are known."""
    error = distance(estimates, truth, angles)
    error = error[np.isfinite(error)]
    return (float(np.sqrt(np.mean(error**2))), float(error.max())) if error.size else (None, None)


def median(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else None
