"""The two messages of a threshold round. Numbers are big-endian, and epochs travel modulo 2¹⁶.

    bulletin  flags:u8 epoch:u16 deadline:i64 window:u32 sensors:u32 threshold:f64 spare:u16
    summary   flags:u8 epoch:u16 readings:u32 missed:u16 reference:i16 shares:u16×13 [local:f64]

Flags hold the version in their top three bits. A missing threshold is NaN. Shares count in 65535ths.
"""

import math
import struct
from collections.abc import Sequence
from typing import Final, NamedTuple

from hushwire.errors import MalformedPacket

EPOCHS: Final = 2**16
RUNGS: Final = (-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16)
"""The thresholds at which a summary gives its demand, in quarter octaves from its reference."""
RUNGS_PER_OCTAVE: Final = 4
MAX_REFERENCE: Final = 3900
FULL_SHARE: Final = 0xFFFF

_VERSION = 1 << 5
_URGENT = _WILD = 0x01
_ROUGH = 0x02
_BULLETIN = struct.Struct(">BHqIIdH")
_SUMMARY = struct.Struct(f">BHIHh{2 + len(RUNGS)}H")
_LOCAL = struct.Struct(">d")


class Bulletin(NamedTuple):
    """The threshold in force, and the round that is open."""

    epoch: int
    deadline_slot: int
    window_slots: int
    """A summary rides on the sensor's first event in this many slots before the deadline, or after it."""
    sensors: int
    threshold: float | None
    urgent: bool = False
    """A sensor that has had no event by the middle of the window sends a reading for the purpose."""
    spare: float = 0.0
    """The further share of its readings that a wild sensor may send, since the others have no use for it."""


class Summary(NamedTuple):
    """What a sensor's readings since its last summary would have cost at other thresholds."""

    epoch: int
    readings: int
    missed: int
    """Slots with no reading, which earn no messages."""
    reference: int
    """The threshold at rung 0 is 2^(reference / 4)."""
    shares: Sequence[int]
    """Of the readings, those that crossed the threshold, that changed, and that would cross at each rung."""
    wild: bool = False
    rough: bool = False
    """The latest readings look like independent noise."""
    local: float | None = None
    """The threshold that the sensor would choose alone, for the paper's rule."""


def encode_bulletin(bulletin: Bulletin) -> bytes:
    epoch, deadline_slot, window_slots, sensors, threshold, urgent, spare = bulletin
    flags, named = _VERSION | _URGENT * urgent, math.nan if threshold is None else threshold
    return _BULLETIN.pack(
        flags, epoch % EPOCHS, deadline_slot, window_slots, sensors, named, int(spare * FULL_SHARE)
    )


def decode_bulletin(payload: bytes) -> Bulletin:
    if len(payload) != _BULLETIN.size or payload[0] & ~_URGENT != _VERSION:
        raise MalformedPacket("a bulletin has the wrong length or an unknown version")
    flags, epoch, deadline_slot, window_slots, sensors, named, spare = _BULLETIN.unpack(payload)
    threshold, urgent = None if math.isnan(named) else _checked(named), flags & _URGENT > 0
    return Bulletin(epoch, deadline_slot, window_slots, sensors, threshold, urgent, spare / FULL_SHARE)


def encode_summary(summary: Summary) -> bytes:
    flags = _VERSION | _WILD * summary.wild | _ROUGH * summary.rough
    counts = min(summary.readings, 2**32 - 1), min(summary.missed, 2**16 - 1)
    head = _SUMMARY.pack(flags, summary.epoch % EPOCHS, *counts, summary.reference, *summary.shares)
    return head if summary.local is None else head + _LOCAL.pack(summary.local)


def decode_summary(payload: bytes) -> Summary:
    extra = len(payload) - _SUMMARY.size
    if extra not in (0, _LOCAL.size) or payload[0] & ~(_WILD | _ROUGH) != _VERSION:
        raise MalformedPacket("a summary has the wrong length or an unknown version")
    flags, epoch, readings, missed, reference, *shares = _SUMMARY.unpack_from(payload)
    if abs(reference) > MAX_REFERENCE:
        raise MalformedPacket("a summary's reference is out of range")
    local = _checked(_LOCAL.unpack_from(payload, _SUMMARY.size)[0]) if extra else None
    return Summary(epoch, readings, missed, reference, shares, flags & _WILD > 0, flags & _ROUGH > 0, local)


def _checked(threshold: float) -> float:
    if not 0 <= threshold < math.inf:
        raise MalformedPacket("a threshold must be finite and not negative")
    return abs(threshold)
