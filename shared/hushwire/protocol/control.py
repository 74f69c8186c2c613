"""The JSON messages: rare, so they are made to be read by people too.

Unknown keys are ignored, since a later release may add some within one version. For the same reason a
setting with an unknown value is read as its default, unless readings would lose their meaning without it.
"""

import json
import logging
import zlib
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from hushwire.alarms import Limits
from hushwire.config import Name, Strict, causes
from hushwire.errors import MalformedPacket
from hushwire.protocol.limits import MESSAGE_BYTES
from hushwire.settings import Period, Schedule

log = logging.getLogger(__name__)

MAX_SENSORS_PER_AGENT = 10_000
MAX_FLEETS_PER_AGENT = 1000
MAX_CONTROL_BYTES = 4_000_000
GOODBYE = b'{"v":2}'
ESSENTIAL_SETTINGS = ("mode", "period_s", "window")
_ZLIB_START = b"x"

Row = tuple[int, list[float]]
"""The first window in which a sensor uses these weights, and the weights."""


class _Control(Strict):
    v: Literal[1, 2] = 2
    """A message of version 1 is read only to tell its sender, or the log, that an upgrade is due."""

    def encode(self) -> bytes:
        """Keys at their defaults are left out, but for the version. A very long message is compressed."""
        kept = {"v": self.v} | self.model_dump(mode="json", exclude_defaults=True)
        text = json.dumps(kept, separators=(",", ":")).encode()
        return zlib.compress(text) if len(text) > MESSAGE_BYTES else text

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        kind = cls.__name__.lower()
        try:
            if payload.startswith(_ZLIB_START):
                payload = zlib.decompressobj().decompress(payload, MAX_CONTROL_BYTES + 1)
            if len(payload) > MAX_CONTROL_BYTES:
                raise MalformedPacket(f"{kind}: it has more than {MAX_CONTROL_BYTES} bytes")
            try:
                return cls.model_validate_json(payload, strict=True, extra="ignore")
            except ValidationError as error:
                return cls.model_validate_json(_known_part(payload, error), strict=True, extra="ignore")
        except ValidationError as error:
            raise MalformedPacket(f"{kind}: {causes(error)}") from None
        except zlib.error:
            raise MalformedPacket(f"{kind}: it is neither JSON nor compressed JSON") from None


def _known_part(payload: bytes, error: ValidationError) -> str:
    """The message without the settings that `error` names. Raises `error` if that cannot mend it.

    In a notice, an essential setting spoils only its own fleet.
    """
    paths = dict.fromkeys(fault["loc"] for fault in error.errors())
    if not all(path[:1] == ("settings",) or path[2:4] == ("announcement", "settings") for path in paths):
        raise error
    message = json.loads(payload)
    for path in paths:
        match path:
            case ("settings", str(key), *_) if key not in ESSENTIAL_SETTINGS:
                settings = message["settings"]
            case ("fleets", fleet, _, _, str(key), *_) if key not in ESSENTIAL_SETTINGS:
                settings = message["fleets"][fleet].get("announcement", {}).get("settings", {})
            case ("fleets", fleet, *_):
                message["fleets"][fleet] = {"error": f"the settings of fleet {fleet!r} need a later agent"}
                continue
            case _:
                raise error
        settings.pop(key, None)
        log.warning("this release does not know the value of a fleet's %s, and uses the default", key)
    return json.dumps(message)


class Announcement(Schedule, _Control):
    """`owner` changes whenever a service takes up the fleet or reconnects, and calls for a new hello.

    `clock` names the service's clock, and changes when that steps.
    """

    owner: int
    clock: int = 0


class Group(Strict):
    """An agent's sensors in one fleet, read at one period. `owner` is that of the last announcement heard.

    A `past` group is no longer read, but the agent still holds readings of it.
    """

    fleet: Name
    period_s: Period | None = None
    sensors: tuple[Name, ...]
    owner: int | None = None
    past: bool = False


class Plan(Strict):
    """No span of this length may have more bytes, or messages."""

    amount: float = Field(ge=1, le=1e24)
    unit: Literal["bytes", "messages"] = "bytes"
    span_s: int = Field(ge=1, le=10**9)


Count = Annotated[int, Field(ge=0, lt=2**63)]


class MeterReading(NamedTuple):
    """All that an agent's link has cost in `running_s`. A count that starts afresh has a new `serial`."""

    serial: Count
    running_s: Count
    wire_bytes: Count
    messages: Count


class Presence(_Control):
    """An agent's hello. With no token it is a goodbye or a last will.

    Its sensors are numbered from 0 in the order given, through all its groups, and frames call them by those
    numbers. A `probe` is answered like a hello and changes nothing.
    """

    token: int | None = None
    groups: tuple[Group, ...] = Field(default=(), max_length=10 * MAX_FLEETS_PER_AGENT)
    probe: bool = False
    plan: Plan | None = None
    meter: MeterReading | None = None
    clock: int = 0
    """The clock that timed the readings which the agent holds from before it started."""
    process: Count = 0
    """Differs at each start of the agent, so that two agents of one name can be told apart."""
    rival: Count = 0
    """Repeats a notice's, to show that this process is still running."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if sum(len(group.sensors) for group in self.groups if not group.past) > MAX_SENSORS_PER_AGENT:
            raise ValueError(f"it names more than {MAX_SENSORS_PER_AGENT} sensors")
        return self


class FleetNotice(Strict):
    """`announcement` is there if a hello showed that the agent has not heard it.

    `error` refuses all the agent's sensors in the fleet, and `refused` single ones, each with its reason.
    In the answer to a hello, `limits` has all the agent's sensors that have alarm limits of their own.
    """

    announcement: Announcement | None = None
    rows: dict[str, Row] = Field(default_factory=dict)
    refused: dict[str, str] = Field(default_factory=dict)
    limits: dict[str, Limits] = Field(default_factory=dict)
    warning: str | None = None
    error: str | None = None


class Notice(_Control):
    """For one agent. An answer to a hello repeats its token and gives the service's clock.

    `number` goes in the topic of its frames, and `enrolment` in their header. `again` asks for a new hello.
    """

    token: int | None = None
    time_s: float | None = Field(default=None, ge=0, le=1e11)
    number: int | None = Field(default=None, ge=0)
    enrolment: int = Field(default=0, ge=0, le=255)
    fleets: dict[str, FleetNotice] = Field(default_factory=dict)
    again: bool = False
    clock: int = 0
    """Names the clock that gave `time_s`."""
    doubted: bool = False
    """The hello's clock has turned out to be wrong."""
    rival: Count = 0
    """The process that has taken the agent's name."""
    barred: bool = False
    """The hello's process is the later of two with one name."""


def wire1_notice(problem: str, sensor: str | None) -> bytes:
    """A notice that a 0.1 agent understands.

    With a sensor, it also makes the agent hold that one's events.
    """
    return json.dumps({"v": 1} | ({"refused": {sensor: problem}} if sensor else {"error": problem})).encode()
