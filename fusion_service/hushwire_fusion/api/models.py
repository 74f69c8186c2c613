"""The shapes of requests and answers."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from hushwire.settings import FleetSettings, Schedule
from hushwire_fusion.estimation import State


def moment(schedule: Schedule, slot: float) -> datetime:
    return datetime.fromtimestamp(round(schedule.time_s(slot), 4), UTC)


class Fleet(BaseModel):
    name: str
    mode: Literal["events", "sums"]
    settings: FleetSettings
    origin: datetime
    retired: bool
    sensors: int
    online: int
    threshold: float | None
    backlog: int
    warning: str | None
    counters: dict[str, int]


class Estimate(BaseModel):
    sensor: str
    time: datetime
    value: float | None
    bound: float | None
    state: State
    age_s: float | None


class Estimates(BaseModel):
    estimates: list[Estimate]
    next: str | None


class Point(BaseModel):
    time: datetime
    value: float | None
    bound: float | None
    state: State
    confirmed: bool


class History(BaseModel):
    points: list[Point]
    next: datetime | None


class SignalPoint(BaseModel):
    time: datetime
    value: float
    stderr: float
    window: int
    trusted: bool
    reason: str | None
    packets: int
    expected: int


class Signal(BaseModel):
    points: list[SignalPoint]
    next: datetime | None


class Round(BaseModel):
    epoch: int
    opened: datetime
    deadline: datetime
    closed: datetime | None
    threshold: float | None
    expected: int
    answers: int
    late: int
    wild: list[str]


class Rounds(BaseModel):
    rounds: list[Round]
    next: int | None
