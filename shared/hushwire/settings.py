"""A fleet's settings: kept by the service, and sent to agents as a retained message."""

import math
from typing import Annotated, Literal

import numpy as np

from hushwire.strict import Rule, Strict, option

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"
Name = Annotated[str, Rule(pattern=NAME_PATTERN)]
"""A fleet, agent or sensor name: safe as one level of a topic, a URL path or a file name."""

HEARTBEAT_EVENTS = 10
STALE_HEARTBEATS = 2.5


class FleetSettings(Strict):
    """Sensors that measure one quantity in one unit, on one slot clock, in one mode."""

    mode: Literal["events", "sums"] = "events"
    period_s: float = option(1.0, ge=0.01, le=86_400, description="Seconds from one reading to the next.")
    unit: str = option("", max_length=32, pattern=r"^[^\x00-\x1f]*$", description="Shown beside values.")

    budget: float = option(0.1, ge=0.001, le=1, description="The share of readings that the fleet sends.")
    max_error: float | None = option(None, ge=0, description="Caps the threshold; wins over the budget.")
    heartbeat_slots: int | None = option(
        None, ge=1, le=60_000, description="The longest silence. By default 10 / budget."
    )
    channel: Literal["budget", "collision"] = "budget"
    capacity: int = option(
        1, ge=1, le=100_000, description="Packets a slot that the collision channel takes."
    )
    forecast: Literal["learned", "constant"] = option(
        "learned",
        description="`constant` is the paper's scheme; the collision channel always uses it.",
    )
    rule: Literal["pooled", "average"] = option(
        "pooled", description="How a round combines summaries; `average` is the paper's rule."
    )
    buffer: int = option(1000, ge=10, le=100_000, description="Forecast errors that a sensor learns from.")

    window: int = option(4, ge=1, le=12, description="Slots in each weighted sum.")
    weights: tuple[tuple[float, ...], ...] | None = option(
        None,
        max_length=100_000,
        description="Your own rows of weights, in place of the designed ones.",
    )

    def __post_init__(self) -> None:
        if self.weights is not None and {len(row) for row in self.weights} != {self.window}:
            raise ValueError(
                f"weights must be rows of {self.window} numbers, one for each slot of the window"
            )
        if self.weights is not None and (rank := np.linalg.matrix_rank(self.weights)) < self.window:
            raise ValueError(f"weights are rank deficient: rank {rank} cannot determine {self.window} slots")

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
        return {"mode": self.mode, "period_s": self.period_s, "window": self.window, "weights": self.weights}


class Schedule(Strict):
    """Settings and the slot clock: slot k begins at the Unix time `origin_s + k * period_s`."""

    settings: FleetSettings
    origin_s: float

    def position(self, time_s: float) -> float:
        return (time_s - self.origin_s) / self.settings.period_s

    def time_s(self, slot: float) -> float:
        return self.origin_s + slot * self.settings.period_s
