"""The body of a reading event: the reading, and the forecast and threshold for the silence after it."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from hushwire.errors import MalformedPacket

MAX_BODY_BYTES = 19
_PLAIN = struct.Struct(">Bdd")


@dataclass(frozen=True, slots=True)
class Forecast:
    value: float
    threshold: float

    def at(self, age: int) -> float:
        return self.value


def plain(value: float, threshold: float) -> bytes:
    """The simplest body: the reading is its own forecast."""
    return _PLAIN.pack(0, value, threshold)


def check(body: bytes) -> None:
    if len(body) != _PLAIN.size:
        raise MalformedPacket("a reading's body has the wrong length")
    _, value, threshold = _PLAIN.unpack(body)
    if not (math.isfinite(value) and 0 <= threshold < math.inf):
        raise MalformedPacket("a reading or its threshold is out of range")


def decode(body: bytes) -> Forecast:
    check(body)
    return Forecast(*_PLAIN.unpack(body)[1:])


def smooth(before: Forecast, after: Forecast | None, span: int) -> Sequence[float]:
    return [before.at(age) for age in range(1, span)]


def erase(body: bytes) -> bytes:
    return body
