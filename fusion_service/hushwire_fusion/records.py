"""What passes between a fleet's core and the store."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hushwire.protocol.frames import STOP
from hushwire.settings import Schedule
from hushwire_fusion.events.rounds import Round
from hushwire_fusion.sums import Job, WindowEstimate


class FleetRecord(NamedTuple):
    id: int
    name: str
    schedule: Schedule
    retired: bool = False


@dataclass(slots=True)
class Member:
    """An enrolled sensor. Its number is unique in the fleet, and stays when the sensor is retired."""

    number: int
    name: str
    agent: str
    online: bool = True
    retired: bool = False


class Saved(NamedTuple):
    """All that a core needs to carry on where the last owner stopped."""

    members: list[Member]
    counters: dict[str, int]
    state: dict[str, Any] | None


EventRow = tuple[int, int, int, bytes]
"""Sensor number, slot, `serial` and the payload as it arrived."""


def serial(kind: int, boot: int, seq: int) -> int:
    """Tells apart the events of one slot, and sorts a stop before a reading that a new boot took in it."""
    return (kind != STOP) << 48 | boot << 32 | seq


class Command(NamedTuple):
    """An operator's request, which waits in the store for the fleet's owner."""

    id: int
    fleet: int
    kind: Literal["open_round", "retire_sensor"]
    argument: Any


@dataclass
class Changes:
    """What a core wants stored, in one transaction, before its messages are published."""

    events: list[EventRow] = field(default_factory=list)
    members: dict[int, Member] = field(default_factory=dict)
    rounds: list[Round] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    windows: list[WindowEstimate] = field(default_factory=list)
    counters: Counter[str] | None = None
    state: dict[str, Any] | None = None

    def __bool__(self) -> bool:
        return any(vars(self).values())
