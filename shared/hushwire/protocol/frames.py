"""The binary messages: events and their acknowledgements. Integers are big-endian.

    event   flags:u8 boot:u16 seq:u32 slot:u32 span:u16  body  [summary  summary_bytes:u8]
    flags   version << 5 | unplaced << 4 | urgent << 3 | has summary << 2 | kind
    ack     version << 5  position:f64  (boot:u16 first:u32 last:u32) ...

The body is `forecast`'s, and only a reading has one. The slot travels modulo 2³², and is taken
as the one nearest to the receiver's own.
"""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol import forecast

VERSION: Final = 1

READING: Final = 0
COLLIDED: Final = 1
"""A reading that an emulated channel destroyed: only the forecast is left."""
FAULT: Final = 2
"""There is no reading from this slot on."""
STOP: Final = 3
"""The agent stopped cleanly before this slot."""

_KIND, _SUMMARY, _URGENT, _UNPLACED = 0x03, 0x04, 0x08, 0x10
_HEAD = struct.Struct(">BHIIH")
_ACK = struct.Struct(">Bd")
_RUN = struct.Struct(">HII")
_SLOTS = 2**32


class Message(NamedTuple):
    """One MQTT publish. All go at QoS 0: events have acknowledgements of their own."""

    topic: str
    payload: bytes
    retain: bool = False


class Event(NamedTuple):
    """What one sensor says at one slot.

    `span` counts the slots since the sensor's previous event, and so confirms the silence between the
    two; 0 confirms nothing. `urgent` asks for an acknowledgement at once. `unplaced` says that the slot
    comes from a clock that the service never checked.
    """

    kind: int
    boot: int
    seq: int
    slot: int
    span: int
    body: bytes = b""
    unplaced: bool = False
    summary: bytes = b""
    urgent: bool = False


def encode_event(event: Event) -> bytes:
    flags = VERSION << 5 | event.kind | _UNPLACED * event.unplaced | _URGENT * event.urgent
    trailer = b""
    if event.summary:
        flags |= _SUMMARY
        trailer = event.summary + bytes([len(event.summary)])
    return _HEAD.pack(flags, event.boot, event.seq, event.slot % _SLOTS, event.span) + event.body + trailer


def decode_event(payload: bytes, near_slot: int = 0) -> Event:
    if len(payload) < _HEAD.size:
        raise MalformedPacket(f"an event has at least {_HEAD.size} bytes, not {len(payload)}")
    flags, boot, seq, slot, span = _HEAD.unpack_from(payload)
    if flags >> 5 != VERSION:
        raise MalformedPacket(f"wire version {flags >> 5} is unknown")
    body, summary = payload[_HEAD.size :], b""
    if flags & _SUMMARY:
        if not body or not 0 < body[-1] < len(body):
            raise MalformedPacket("the summary's length does not fit the event")
        body, summary = body[: -1 - body[-1]], body[-1 - body[-1] : -1]
    kind = flags & _KIND
    if kind <= COLLIDED:
        forecast.check(body)
    elif body:
        raise MalformedPacket("only a reading has a body")
    slot = near_slot + (slot - near_slot + _SLOTS // 2) % _SLOTS - _SLOTS // 2
    return Event(kind, boot, seq, slot, span, body, flags & _UNPLACED > 0, summary, flags & _URGENT > 0)


def collided(payload: bytes) -> bytes:
    """What is left of a reading after a collision."""
    event = decode_event(payload)
    return encode_event(event._replace(kind=COLLIDED, body=forecast.erase(event.body)))


def encode_ack(position: float, runs: Iterable[Sequence[int]]) -> bytes:
    """`position` is the service's slot clock; each run is (boot, first seq, last seq), all stored."""
    return _ACK.pack(VERSION << 5, position) + b"".join(_RUN.pack(*run) for run in runs)


def decode_ack(payload: bytes) -> tuple[float, list[tuple[int, int, int]]]:
    if len(payload) < _ACK.size or (len(payload) - _ACK.size) % _RUN.size:
        raise MalformedPacket(f"an acknowledgement cannot have {len(payload)} bytes")
    flags, position = _ACK.unpack_from(payload)
    if flags != VERSION << 5 or not math.isfinite(position):
        raise MalformedPacket("the acknowledgement has an unknown version or no valid time")
    return position, list(_RUN.iter_unpack(payload[_ACK.size :]))


def framed_bytes(topic: str, payload_bytes: int) -> int:
    """The size of a QoS 0 publish in MQTT 3.1.1: type, remaining length, topic and payload."""
    remaining = 2 + len(topic) + payload_bytes
    return 1 + math.ceil(remaining.bit_length() / 7) + remaining
