"""What a replay measured. `report.json` is this, field for field."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np

from hushwire.settings import FleetSettings
from hushwire_testbed.deadband import Table

LIVE = "hushwire, live"
HISTORY = "hushwire, history"
SUMS = "hushwire sums"
PERIODIC = "periodic sampling"
DEADBAND = "deadband"
DOOR = "swinging door"
WINDOW_MEANS = "window means"
TURNS = "taking turns"
EVERYTHING = "every reading"

Known = Literal["live", "live, tuned in hindsight", "hindsight", "after each window"]


@dataclass(frozen=True)
class Score:
    """A scheme's cost, and its errors over the readings that it has an estimate for (None if it has none)."""

    scheme: str
    known: Known
    messages: int
    uplink_bytes: int
    rmse: float | None
    worst_error: float | None
    interpolated_rmse: float | None = None

    @property
    def fair_rmse(self) -> float | None:
        """The error at hushwire's count of messages, for a scheme whose own count moves in steps."""
        return self.rmse if self.interpolated_rmse is None else self.interpolated_rmse


@dataclass(frozen=True)
class BudgetPoint:
    budget: float
    share_sent: float
    rmse: dict[str, float | None]


@dataclass(frozen=True)
class Curve:
    """Error against budget, on the first `slots` of some `sensors`."""

    sensors: int
    slots: int
    points: list[BudgetPoint]


@dataclass(frozen=True)
class SensorScore:
    name: str
    readings: int
    sent: int
    rmse: float | None
    worst_error: float | None
    median_bound: float | None


@dataclass(frozen=True)
class Events:
    rounds: int
    largest_event_bytes: int
    bounded_readings: int
    outside_bound: int
    median_bound: float | None
    by_sensor: list[SensorScore]
    curve: Curve


@dataclass(frozen=True)
class Sums:
    windows: int
    trusted_windows: int
    median_stderr: float | None


@dataclass(frozen=True)
class Report:
    """`messages` counts all that sensors sent, of any kind. Bytes include MQTT's framing."""

    file: str
    mode: str
    sensors: int
    slots: int
    period_s: float
    readings: int
    messages: int
    uplink_bytes: int
    downlink_bytes: int
    settings: FleetSettings
    comparison: list[Score]
    details: Events | Sums
    notes: list[str] = field(default_factory=list)

    def score(self, scheme: str) -> Score:
        return next(score for score in self.comparison if score.scheme == scheme)

    def as_json(self) -> str:
        fields = asdict(self) | {
            "settings": {
                key: value
                for key, value in self.settings.model_dump(mode="json").items()
                if value is not None
            }
        }
        return json.dumps(fields, indent=2, allow_nan=False) + "\n"


def errors(estimates: Table, truth: Table) -> tuple[float | None, float | None]:
    """The root mean square and the largest error, where both are known."""
    error = abs(estimates - truth)
    error = error[np.isfinite(error)]
    return (float(np.sqrt(np.mean(error**2))), float(error.max())) if error.size else (None, None)


def median(values: Table) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else None
