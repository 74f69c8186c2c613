"""What passes between a fleet's core and the store."""

import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hushwire.config import Strict
from hushwire.protocol.control import Group
from hushwire.protocol.sums import SUM_BYTES
from hushwire.settings import Schedule
from hushwire_fusion.series import RunRow
from hushwire_fusion.usage import Usage

_JOB_HEADER = struct.Struct("<qxBIBdd??")
_FIRST_JOB_HEADER = struct.Struct("<qBIBd8x")
"""That of version 0.1.0, which has the number of slots where the present one has a zero."""
_MOST_SURPLUS = 0.25
"""Of the packets expected. Up to this, the fleet's own packets outweigh any others."""


class Era(NamedTuple):
    """A fleet's slots while it had one period. They are numbered on from one era to the next."""

    first_slot: int
    origin_s: float
    period_s: float
    changed_s: float = 0.0
    """When the period was set, which is somewhere within the first slot."""

    @property
    def start_s(self) -> float:
        return max(self.time_s(self.first_slot), self.changed_s)

    @property
    def origin_slot(self) -> int:
        """Its slot 0, counted in whole periods of Unix time."""
        return round(self.origin_s / self.period_s)

    def time_s(self, slot: int) -> float:
        return self.origin_s + slot * self.period_s


class FleetRecord(NamedTuple):
    id: int
    name: str
    schedule: Schedule
    retired: bool = False
    stored_eras: tuple[Era, ...] = ()
    """None are stored until the period changes."""

    @property
    def eras(self) -> tuple[Era, ...]:
        """The oldest first. The last is the `schedule`'s."""
        return self.stored_eras or (Era(0, self.schedule.origin_s, self.schedule.settings.period_s),)

    def era(self, slot: int) -> Era:
        return next((era for era in reversed(self.eras) if era.first_slot <= slot), self.eras[0])


@dataclass(slots=True)
class Member:
    """An enrolled sensor. Its number is unique in the fleet, and stays when the sensor is retired."""

    number: int
    name: str
    agent: str
    online: bool = True
    retired: bool = False
    former_names: str = ""
    """Those that its agent may still use after a rename, with spaces between them."""
    heard_since_us: int = 0
    """When it last came online. No forecast that it sent earlier is live."""


AlarmKind = Literal["above", "below", "fault", "silent"]


@dataclass(slots=True)
class Alarm:
    """`sensor` is a number, or None for a silent device. `id` is None until the alarm is stored."""

    sensor: int | None
    agent: str
    kind: AlarmKind
    opened_us: int
    last_us: int
    """Its last bad reading."""
    limit: float | None = None
    value: float | None = None
    """Its worst reading."""
    ended_us: int | None = None
    """The first good reading after that. The alarm stays open for a while longer."""
    is_open: bool = True
    id: int | None = None

    def closed(self, now_us: int) -> "Alarm":
        return replace(self, is_open=False, ended_us=self.ended_us or max(now_us, self.last_us + 1))


class WallClock(NamedTuple):
    """A machine's wall clock from one step to the next. It is `offset_s` ahead of that boot's steady one."""

    id: int
    boot: str
    offset_s: float

    @classmethod
    def of(cls, boot: str, offset_s: float) -> Self:
        """A restart of the service finds the same id. Zero is left for data of no known clock."""
        return cls(1 + zlib.crc32(f"{boot} {round(offset_s)}".encode()) % (2**31 - 1), boot, offset_s)


class Stint(NamedTuple):
    """A stretch in which a fleet went by one `WallClock`, whose id is `clock`. Numbers count up."""

    number: int
    clock: int
    boot: str
    offset_s: float
    first_s: float
    last_s: float
    doubted: bool


class Succession(NamedTuple):
    """The processes that have said hello under one agent's name. `twin_s` is when two last ran at once."""

    process: int = 0
    replaced: tuple[int, ...] = ()
    barred: tuple[int, ...] = ()
    twin_s: float | None = None


class Enrolment(Strict):
    """An agent's last hello, which numbers its channels. `home` is the fleet in its topics."""

    home: str
    agent: str
    number: int
    groups: tuple[Group, ...]
    clock: int = 0
    """The id of the clock that the answer gave, and so that of the agent's frames."""
    succession: Succession = Succession()

    @property
    def fleets(self) -> set[str]:
        return {group.fleet for group in self.groups}

    @property
    def present_fleets(self) -> set[str]:
        return {group.fleet for group in self.groups if not group.past}


class Saved(NamedTuple):
    """All that a core needs to carry on where the last owner stopped."""

    members: Sequence[Member] = ()
    counters: Mapping[str, float] = {}
    state: dict[str, Any] | None = None
    enrolments: Sequence[Enrolment] = ()
    latest: Mapping[tuple[int, float], int] = {}
    """The last slot that is stored, by sensor number and period."""
    usage: Mapping[str, Usage] = {}
    stints: Sequence[Stint] = ()


class EventRow(NamedTuple):
    """An event in wire format 1, as it arrived."""

    sensor: int
    slot: int
    serial: int
    payload: bytes


class Command(NamedTuple):
    """An operator's request, which waits in the store for the fleet's owner."""

    id: int
    fleet: int
    kind: Literal["open_round", "retire_sensor", "rename_sensor"]
    argument: Any


@dataclass(frozen=True, slots=True)
class Round:
    """`late` is 0, but in the rounds of release 0.1, where it counts answers to earlier ones."""

    epoch: int
    opened_slot: int
    deadline_slot: int
    closed_slot: int | None = None
    threshold: float | None = None
    expected: int = 0
    answers: int = 0
    late: int = 0
    wild: tuple[str, ...] = ()
    """Sensors on a wider threshold of their own: only the first by name, if there are many."""


@dataclass(frozen=True, eq=False)
class Job:
    """A closed window that waits to be solved, with all that its estimate depends on."""

    window: int
    payloads: bytes
    """The sums, end to end."""
    rows: NDArray[np.float64]
    """The rows of weights in use, one column a slot."""
    counts: NDArray[np.int64]
    """How many sensors had each row."""
    recent_levels: NDArray[np.float64]
    """The means of the windows just before, oldest first."""
    offset_stderr: float = 0.0
    """The standard error of the level against which sensors measured their offsets."""
    shape_spread: float = 0.0
    """How much of the sums' spread neither the sensors' offsets nor their noise account for."""
    promising: bool = True
    """False when sums like these have lately shown no shape, so that none is looked for."""
    method: Literal["default", "paper"] = "default"

    @property
    def packets(self) -> int:
        return len(self.payloads) // SUM_BYTES

    @property
    def expected(self) -> int:
        return int(self.counts.sum())

    @property
    def flooded(self) -> bool:
        """Whether so many packets are not the fleet's that nothing can be said about the window."""
        return self.packets > (1 + _MOST_SURPLUS) * self.expected + 1

    @property
    def gain(self) -> float:
        """What the sums average for a flat signal of 1; zero if the rows differ too much to reveal a mean."""
        if not self.expected:
            return 1.0
        totals = self.rows.sum(axis=1)
        gain = float(self.counts @ totals) / self.expected
        return gain if self.counts @ (totals - gain) ** 2 < self.expected * gain**2 else 0.0

    def to_bytes(self) -> bytes:
        groups, slots = self.rows.shape
        header = _JOB_HEADER.pack(
            self.window,
            slots,
            groups,
            len(self.recent_levels),
            self.offset_stderr,
            self.shape_spread,
            self.promising,
            self.method == "paper",
        )
        numbers = np.concatenate([self.rows.ravel(), self.counts, self.recent_levels])
        return header + numbers.astype("<f8").tobytes() + self.payloads

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header = _JOB_HEADER if data[8:9] == b"\0" else _FIRST_JOB_HEADER
        window, slots, groups, levels, offset_stderr, *later = header.unpack_from(data)
        shape_spread, promising, as_published = later or (0.0, True, False)
        numbers = np.frombuffer(data, "<f8", groups * (slots + 1) + levels, header.size).copy()
        rows, counts, recent_levels = np.split(numbers, [groups * slots, groups * (slots + 1)])
        return cls(
            window,
            bytes(data[header.size + numbers.nbytes :]),
            rows.reshape(groups, slots),
            counts.astype(np.int64),
            recent_levels,
            offset_stderr,
            shape_spread,
            promising,
            "paper" if as_published else "default",
        )


@dataclass(frozen=True)
class WindowEstimate:
    """The signal at each slot of a window. If not `trusted`, `reason` says why; the errors still hold."""

    window: int
    values: tuple[float, ...]
    stderr: tuple[float, ...]
    trusted: bool
    reason: str
    packets: int
    expected: int


@dataclass
class Changes:
    """What a core wants stored, in one transaction, before its messages are published."""

    runs: list[RunRow] = field(default_factory=list)
    events: list[EventRow] = field(default_factory=list)
    members: dict[int, Member] = field(default_factory=dict)
    renames: list[tuple[str, str]] = field(default_factory=list)
    """Each sensor's old name and new name, in order."""
    rounds: list[Round] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    windows: list[WindowEstimate] = field(default_factory=list)
    enrolments: dict[str, Enrolment | None] = field(default_factory=dict)
    """By agent. None deletes one."""
    usage: dict[str, Usage] = field(default_factory=dict)
    """By agent."""
    ties: list[str] | None = None
    """The fleets that must be owned together with this one."""
    stints: list[Stint] = field(default_factory=list)
    heard_since_us: int | None = None
    """Frames may have been missed before this time, so no forecast that was sent earlier is live."""
    counters: dict[str, float] | None = None
    state: dict[str, Any] | None = None

    def __bool__(self) -> bool:
        return any(vars(self).values())
