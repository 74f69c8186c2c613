"""The JSON messages: rare, so they are made to be read by people too.

Unknown keys are ignored, since a later release may add some within one version.
"""

import dataclasses
import json
import sys
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args, get_origin

from hushwire.errors import MalformedPacket
from hushwire.protocol.topics import checked_name
from hushwire.settings import FleetSettings, Schedule
from hushwire.strict import Strict, option

MAX_SENSORS_PER_AGENT = 10_000
MAX_CONTROL_BYTES = 4_000_000
GOODBYE = b'{"v":1}'

Row = tuple[int, list[float]]
"""The first window in which a sensor uses these weights, and the weights."""


class _Control(Strict):
    def encode(self) -> bytes:
        fields = vars(self).items()
        kept = {name: value for name, value in fields if value is not False and value not in (None, {}, ())}
        return json.dumps({"v": 1} | kept, separators=(",", ":"), default=vars).encode()

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        try:
            if len(payload) > MAX_CONTROL_BYTES:
                raise ValueError(f"it has more than {MAX_CONTROL_BYTES} bytes")
            document = _of_type(dict, json.loads(payload))
            if document.get("v", 1) != 1:
                raise ValueError("its version is unknown")
            return cls.read(document)
        except (ValueError, RecursionError) as error:
            raise MalformedPacket(f"{cls.__name__.lower()}: {error}") from error

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self:
        """From parsed JSON. Raises ValueError."""
        raise NotImplementedError


class Announcement(_Control, Schedule):
    """`owner` changes whenever a service takes up the fleet or reconnects, and calls for a new hello."""

    owner: int

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self:
        sent = _of_type(dict, document.get("settings"))
        fields = [field for field in dataclasses.fields(FleetSettings) if sent.get(field.name) is not None]
        return cls(
            settings=FleetSettings(**{field.name: _setting(field, sent[field.name]) for field in fields}),
            origin_s=_number(document.get("origin_s"), 0, 1e11),
            owner=_of_type(int, document.get("owner")),
        )


class Presence(_Control):
    """An agent's hello, naming all its sensors. With no token it is a goodbye or a last will.

    `owner` is that of the last announcement heard. A `probe` is answered like a hello and changes nothing.
    """

    token: int | None = None
    sensors: tuple[str, ...] = ()
    owner: int | None = None
    probe: bool = False

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self:
        sensors = _of_type(list, document.get("sensors", []))
        if len(sensors) > MAX_SENSORS_PER_AGENT:
            raise ValueError(f"it names more than {MAX_SENSORS_PER_AGENT} sensors")
        return cls(
            token=_of_type(int | None, document.get("token")),
            sensors=tuple(checked_name(_of_type(str, sensor)) for sensor in sensors),
            owner=_of_type(int | None, document.get("owner")),
            probe=_of_type(bool, document.get("probe", False)),
        )


class Notice(_Control):
    """For one agent. An answer to a hello repeats its token and gives the slot clock's `position`.

    It also has the announcement, if the hello showed that the agent has not heard it.
    """

    token: int | None = None
    position: float | None = None
    announcement: Announcement | None = None
    rows: dict[str, Row] = option(default_factory=dict)
    refused: dict[str, str] = option(default_factory=dict)
    warning: str | None = None
    error: str | None = None

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self:
        position, announcement = document.get("position"), document.get("announcement")
        return cls(
            token=_of_type(int | None, document.get("token")),
            position=None if position is None else _number(position, -1e15, 1e15),
            announcement=None if announcement is None else Announcement.read(_of_type(dict, announcement)),
            rows={sensor: _row(row) for sensor, row in _of_type(dict, document.get("rows", {})).items()},
            refused={s: _of_type(str, why) for s, why in _of_type(dict, document.get("refused", {})).items()},
            warning=_of_type(str | None, document.get("warning")),
            error=_of_type(str | None, document.get("error")),
        )


def _row(row: object) -> Row:
    first_window, weights = _of_type(list, row)
    return _of_type(int, first_window), [_number(weight) for weight in _of_type(list, weights)]


def _setting(field: dataclasses.Field[Any], value: object) -> Any:
    """Each setting that is announced is a number within limits, one of some choices, or text."""
    if "ge" in field.metadata:
        _number(value, field.metadata["ge"], field.metadata.get("le", sys.float_info.max))
        return _of_type(int if int in (field.type, *get_args(field.type)) else int | float, value)
    if field.name == "weights" or (get_origin(field.type) is Literal and value not in get_args(field.type)):
        raise ValueError(f"{field.name} cannot be {value!r:.40}")
    return _of_type(str, value)


def _number(value: object, lowest: float = -sys.float_info.max, highest: float = sys.float_info.max) -> float:
    if not lowest <= (number := _of_type(int | float, value)) <= highest:
        raise ValueError(f"{value!r:.40} is out of range")
    return float(number)


def _of_type(kind: Any, value: object) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{value!r:.40} is of the wrong type")
    return value
