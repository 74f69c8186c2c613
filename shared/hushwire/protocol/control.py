"""The JSON messages: rare, so they are made to be read by people too.

Unknown keys are ignored, since a later release may add some within one version.
"""

from typing import Literal, Self

from pydantic import Field, ValidationError

from hushwire.config import Name, Strict, causes
from hushwire.errors import MalformedPacket
from hushwire.settings import Schedule

MAX_SENSORS_PER_AGENT = 10_000
MAX_CONTROL_BYTES = 4_000_000
GOODBYE = b'{"v":1}'

Row = tuple[int, list[float]]
"""The first window in which a sensor uses these weights, and the weights."""


class _Control(Strict):
    v: Literal[1] = 1

    def encode(self) -> bytes:
        """Keys at their defaults are left out, but for the version."""
        return self.model_dump_json(include={"v", *self.model_dump(exclude_defaults=True)}).encode()

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        if len(payload) > MAX_CONTROL_BYTES:
            raise MalformedPacket(f"{cls.__name__.lower()}: it has more than {MAX_CONTROL_BYTES} bytes")
        try:
            return cls.model_validate_json(payload, strict=True, extra="ignore")
        except ValidationError as error:
            raise MalformedPacket(f"{cls.__name__.lower()}: {causes(error)}") from None


class Announcement(Schedule, _Control):
    """`owner` changes whenever a service takes up the fleet or reconnects, and calls for a new hello."""

    owner: int


class Presence(_Control):
    """An agent's hello, naming all its sensors. With no token it is a goodbye or a last will.

    `owner` is that of the last announcement heard. A `probe` is answered like a hello and changes nothing.
    """

    token: int | None = None
    sensors: tuple[Name, ...] = Field(default=(), max_length=MAX_SENSORS_PER_AGENT)
    owner: int | None = None
    probe: bool = False


class Notice(_Control):
    """For one agent. An answer to a hello repeats its token and gives the slot clock's `position`.

    It also has the announcement, if the hello showed that the agent has not heard it.
    """

    token: int | None = None
    position: float | None = Field(default=None, ge=-1e15, le=1e15)
    announcement: Announcement | None = None
    rows: dict[str, Row] = Field(default_factory=dict)
    refused: dict[str, str] = Field(default_factory=dict)
    warning: str | None = None
    error: str | None = None
