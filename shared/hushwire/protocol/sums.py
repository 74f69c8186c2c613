"""The wire format of sums mode: a sensor's four-byte sum, and the service's bulletin to the fleet.

A sum is a little-endian float32 and nothing else. Its topic names the window.
"""

import math
import struct
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import MalformedPacket

SUM_BYTES = 4
LARGEST_SUM = float(np.finfo(np.float32).max)
SUM_PRECISION = float(np.finfo(np.float32).eps)
REMEMBERED_WINDOWS = 256
"""A sensor can act on a bulletin about any of its last so many windows."""

_SUM = struct.Struct("<f")
_BULLETIN = struct.Struct("<BqdI")
_BULLETIN_VERSION = 1


def encode_sum(value: float) -> bytes:
    """The payload for a value no larger in size than `LARGEST_SUM`."""
    return _SUM.pack(value)


def is_sum(payload: bytes) -> bool:
    """Whether the payload is one finite float32: infinity and NaN have every exponent bit set."""
    return len(payload) == SUM_BYTES and (payload[3] & 0x7F != 0x7F or payload[2] < 0x80)


def decode_sums(payloads: bytes) -> NDArray[np.float64]:
    """The values of payloads laid end to end."""
    return np.frombuffer(payloads, _SUM.format).astype(np.float64)


@dataclass(frozen=True)
class Bulletin:
    """The fleet's mean over `window` was `level`.

    A sensor's offset is its own mean over that window less `level`. It takes the offset from its readings
    in the `span` windows that follow. A span of zero ends the last bulletin's.
    """

    window: int
    level: float
    span: int

    def covers(self, window: int) -> bool:
        return self.window < window <= self.window + self.span

    def encode(self) -> bytes:
        return _BULLETIN.pack(_BULLETIN_VERSION, self.window, self.level, self.span)

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        if len(payload) != _BULLETIN.size:
            raise MalformedPacket(f"a bulletin has {_BULLETIN.size} bytes, not {len(payload)}")
        version, window, level, span = _BULLETIN.unpack(payload)
        if version != _BULLETIN_VERSION:
            raise MalformedPacket(f"unknown bulletin version {version}")
        if not math.isfinite(level):
            raise MalformedPacket("the bulletin's level is not finite")
        return cls(window, level, span)
