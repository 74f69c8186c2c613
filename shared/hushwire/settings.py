"""A fleet's settings: kept by the service, and sent to agents as a retained message."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from hushwire.alarms import Limits
from hushwire.config import Strict

Period = Annotated[float, Field(ge=0.01, le=86_400)]

HEARTBEAT_EVENTS = 10
STALE_HEARTBEATS = 2.5
DEGREES_OF_ARC = ("°", "º", "deg", "degree", "degrees")
LONGEST_PAPER_WINDOW = 6


class FleetSettings(Strict):
    """Sensors that measure one quantity in one unit, on one slot clock, in one mode."""

    mode: Literal["events", "sums"] = "events"
    period_s: Period = Field(default=1.0, description="Seconds from one reading to the next.")
    unit: str = Field(
        default="", max_length=32, pattern=r"^[^\x00-\x1f]*$", description="Shown beside values."
    )
    kind: Literal["gauge", "state", "total", "angle"] | None = Field(
        default=None, description="Which live values are possible, where the readings do not show it."
    )
    resolution: float | None = Field(
        default=None, ge=1e-100, le=1e100, description="Rounds stored readings to multiples of this."
    )

    budget: float = Field(
        default=0.1, ge=0.001, le=1, description="The share of readings that the fleet sends."
    )
    max_error: float | None = Field(
        default=None, ge=0, description="Caps the threshold; wins over the budget."
    )
    alarm_above: float | None = Field(default=None, description="A higher reading is an alarm.")
    alarm_below: float | None = Field(default=None, description="A lower reading is an alarm.")
    heartbeat_slots: int | None = Field(
        default=None, ge=1, le=60_000, description="The longest silence. By default 10 / budget."
    )
    channel: Literal["budget", "collision"] = "budget"
    capacity: int = Field(
        default=1, ge=1, le=100_000, description="Packets a slot that the collision channel takes."
    )
    forecast: Literal["learned", "constant"] = Field(
        default="learned",
        description="`constant` is the paper's scheme; the collision channel always uses it.",
    )
    rule: Literal["pooled", "average"] = Field(
        default="pooled", description="How a round combines summaries; `average` is the paper's rule."
    )
    buffer: int = Field(
        default=1000, ge=10, le=100_000, description="Forecast errors that a sensor learns from."
    )

    window: int = Field(default=4, ge=1, le=12, description="Slots in each weighted sum.")
    method: Literal["default", "paper"] = Field(
        default="default",
        description="`paper` is AIEM as published: Gaussian weights, and the algebraic start.",
    )
    weights: tuple[tuple[float, ...], ...] | None = Field(
        default=None,
        max_length=100_000,
        description="Your own rows of weights, in place of the designed ones.",
    )

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.method == "paper" and self.window > LONGEST_PAPER_WINDOW:
            raise ValueError(
                f"the paper's method takes a window of at most {LONGEST_PAPER_WINDOW}, not {self.window}"
            )
        return self

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights is not None and {len(row) for row in self.weights} != {self.window}:
            raise ValueError(
                f"weights must be rows of {self.window} numbers, one for each slot of the window"
            )
        if self.weights is not None and (rank := np.linalg.matrix_rank(self.weights)) < self.window:
            raise ValueError(f"weights are rank deficient: rank {rank} cannot determine {self.window} slots")
        return self

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        above, below = self.limits
        if self.mode == "sums" and (above, below) != (None, None):
            raise ValueError("alarm limits need events mode: sums carry no sensor's own readings")
        if above is not None and below is not None and below > above:
            raise ValueError("alarm_below is over alarm_above, so every reading would be an alarm")
        return self

    @property
    def limits(self) -> Limits:
        return Limits(self.alarm_above, self.alarm_below)

    @property
    def is_angle(self) -> bool:
        return self.kind == "angle" or (self.kind is None and self.unit.strip().lower() in DEGREES_OF_ARC)

    @property
    def silence_slots(self) -> int:
        """A sensor sends a fresh reading once it has been silent for this many slots."""
        return self.heartbeat_slots or math.ceil(HEARTBEAT_EVENTS / self.budget)

    @property
    def stale_slots(self) -> int:
        """A sensor whose last message is older than this is stale."""
        return math.floor(STALE_HEARTBEATS * self.silence_slots)

    @property
    def heartbeat_s(self) -> float:
        """The longest silence in seconds, and at least one. Acknowledgements and keepalives follow it."""
        return max(1.0, self.silence_slots * self.period_s)

    @property
    def fixed(self) -> dict[str, object]:
        """The settings that give stored data its meaning, and so cannot change."""
        return {"mode": self.mode, "window": self.window, "method": self.method, "weights": self.weights}


class Schedule(Strict):
    """Settings and the slot clock: slot k begins at the Unix time `origin_s + k * period_s`."""

    settings: FleetSettings
    origin_s: float = Field(ge=-1e18, le=1e11)

    def position(self, time_s: float) -> float:
        return (time_s - self.origin_s) / self.settings.period_s

    def time_s(self, slot: float) -> float:
        return self.origin_s + slot * self.settings.period_s
