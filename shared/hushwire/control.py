"""The JSON messages: rare, so they are made to be read by people too."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, ValidationError

from hushwire.config import causes
from hushwire.errors import MalformedPacket
from hushwire.settings import Name, Schedule, Strict

MAX_SENSORS_PER_AGENT = 10_000
MAX_CONTROL_BYTES = 4_000_000

Row = tuple[int, list[float]]
"""The first window in which a sensor uses these weights, and the weights."""


class _Control(Strict):
    model_config = ConfigDict(extra="ignore")  # a later release may add keys within one version

    v: Literal[1] = 1

    def encode(self) -> bytes:
        empty = {name for name, value in self if value is None or value is False or value in ({}, ())}
        return self.model_dump_json(exclude=empty).encode()

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        if len(payload) > MAX_CONTROL_BYTES:
            raise MalformedPacket(f"a control message has at most {MAX_CONTROL_BYTES} bytes")
        try:
            return cls.model_validate_json(payload)
        except ValidationError as error:
            raise MalformedPacket(f"{cls.__name__.lower()}: {causes(error)}") from error


class Announcement(_Control, Schedule):
    """`owner` changes whenever a service takes up the fleet or reconnects, and calls for a new hello."""

    owner: int


class Presence(_Control):
    """An agent's hello, naming all its sensors. With no token it is a goodbye or a last will.

    `owner` is that of the last announcement heard. A `probe` is answered like a hello and changes nothing.
    """

    token: int | None = Field(None, ge=0, lt=2**32)
    sensors: tuple[Name, ...] = Field((), max_length=MAX_SENSORS_PER_AGENT)
    owner: int | None = None
    probe: bool = False


class Notice(_Control):
    """For one agent. An answer to a hello repeats its token and gives the slot clock's `position`.

    It also has the announcement, if the hello showed that the agent has not heard it.
    """

    token: int | None = None
    position: Annotated[float, Field(ge=-1e15, le=1e15)] | None = None
    announcement: Announcement | None = None
    rows: dict[str, Row] = Field(default_factory=dict)
    refused: dict[str, str] = Field(default_factory=dict)
    warning: str | None = None
    error: str | None = None


GOODBYE = b'{"v":1}'
