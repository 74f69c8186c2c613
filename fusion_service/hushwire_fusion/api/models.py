"""The shapes of answers. Rows are plain dicts, so that a page of thousands builds no model for each."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from hushwire.settings import FleetSettings
from hushwire_fusion.query.latest import Bound, Estimate, Value
from hushwire_fusion.query.live import State
from hushwire_fusion.query.times import Time

NextTime = Annotated[Time | None, Field(description="The `start` of the next page; null on the last.")]


class Fleet(BaseModel):
    """Sensors that measure one quantity in one unit, on one slot clock, in one mode."""

    name: str = Field(examples=["greenhouse"])
    mode: Literal["events", "sums"]
    settings: FleetSettings
    origin: Time = Field(description="When slot 0 began.")
    retired: bool
    sensors: int = Field(description="Sensors that have joined and are not retired.", examples=[24])
    online: int = Field(description="Those whose agent is connected.", examples=[23])
    threshold: float | None = Field(description="The latest agreed threshold.", examples=[0.12])
    backlog: int = Field(description="Windows of sums that wait to be solved.")
    warning: str | None = Field(description="What the operator should put right.", examples=[None])
    counters: dict[str, int] = Field(
        description="Since the fleet was set up: `messages` of any kind, the `readings` that they stand for, "
        "and dropped packets by cause.",
        examples=[{"messages": 8640, "readings": 86_400, "malformed": 0, "payload_bytes": 190_080}],
    )


class Estimates(BaseModel):
    estimates: list[Estimate]
    next: str | None = Field(description="The `after` of the next page; null on the last.", examples=[None])


class States(BaseModel):
    states: dict[State, int] = Field(
        description="How many estimates are in each state.",
        examples=[{"measured": 2, "inferred": 21, "stale": 0, "fault": 0, "offline": 1}],
    )


class Point(TypedDict):
    """A sensor's value at one slot."""

    time: Time
    value: Value
    bound: Bound
    state: State
    confirmed: Annotated[bool, Field(description="This is certain, and no later message will change it.")]


class History(BaseModel):
    points: list[Point]
    next: NextTime


class Reading(TypedDict):
    """A reading that a sensor took."""

    time: Time
    value: Annotated[float, Field(examples=[21.4])]
    threshold: Annotated[
        float | None,
        Field(
            description="Bounds the slots up to the next reading. It is 0 where every slot has one.",
            examples=[0],
        ),
    ]


class Readings(BaseModel):
    readings: list[Reading]
    next: NextTime


class SignalPoint(TypedDict):
    """The shared signal at one slot, and how its window went."""

    time: Time
    value: Annotated[float, Field(examples=[21.4])]
    stderr: Annotated[float, Field(description="Holds whether or not it is trusted.", examples=[0.03])]
    window: Annotated[int, Field(description="The window's number.", examples=[2160])]
    trusted: Annotated[bool, Field(description="Whether the packets determined the window's shape.")]
    reason: Annotated[str | None, Field(description="Why they did not.", examples=[None])]
    packets: Annotated[int, Field(description="Sums received.", examples=[58])]
    expected: Annotated[int, Field(description="Sensors that had a row.", examples=[60])]


class Signal(BaseModel):
    points: list[SignalPoint]
    next: NextTime


class Round(BaseModel):
    """One agreement on the threshold."""

    epoch: int = Field(examples=[12])
    opened: Time
    deadline: Time
    closed: Time | None = Field(description="Null while the round is open.")
    threshold: float | None = Field(description="What it agreed on.", examples=[0.12])
    expected: int = Field(description="Sensors that were present.", examples=[24])
    answers: int = Field(description="Sensors that answered in time.", examples=[23])
    late: int = Field(description="Always 0, but in rounds of release 0.1.", examples=[0])
    wild: list[str] = Field(description="Sensors on a wider threshold of their own.", examples=[["door"]])


class Rounds(BaseModel):
    rounds: list[Round]
    next: int | None = Field(description="The `before` of the next page; null on the last.", examples=[None])
