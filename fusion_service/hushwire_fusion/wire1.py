"""Wire format 1, of release 0.1. Its events are still in databases, and in the journals of agents.

    event     flags:u8 boot:u16 seq:u32 slot:u32 span:u16  body  [summary  summary_bytes:u8]
    flags     version << 5 | unplaced << 4 | urgent << 3 | has summary << 2 | kind

Only a reading has a body, in one of four forms:

    text      "21.5 0.2"                                 reading and threshold; the forecast is the reading
    decimal   1www dddd  digits:i(8w)  threshold  tail   the reading is digits / 10^d, for w from 1 to 6
    double    0xF0       reading:f64   threshold  tail
    constant  0xF1       reading:f64   threshold  centre

Numbers are big-endian. The threshold is the first three bytes of a double and the centre its first seven,
read to twelve digits. The tail is a *path* and then a *trace*. The path is a count of knots in four bits, and
their bends in signed Exp-Golomb code. The trace looks back: each half byte is the mean error of the last
forecast over an equal part of the silence just ended, in eighths of its threshold, plus eight.
"""

import math
import struct
from collections.abc import Sequence
from typing import Final, NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol.forecast import KNOTS, Forecast, Limit

READING: Final = 0
COLLIDED: Final = 1
"""A reading that an emulated channel destroyed: only the forecast is left."""
FAULT: Final = 2
STOP: Final = 3

_HEAD = struct.Struct(">BHIIH")
_KIND, _SUMMARY, _UNPLACED = 0x03, 0x04, 0x10
_BINARY, _DOUBLE, _CONSTANT = 0x80, 0xF0, 0xF1
_MOST_BODY_BYTES = 19


class Body(NamedTuple):
    value: float
    threshold: float
    path: Sequence[float]
    trace: bytes = b""


class Event(NamedTuple):
    """`span` counts the slots since the sensor's previous event, and so confirms the silence between."""

    kind: int
    boot: int
    seq: int
    slot: int
    span: int
    body: Body | None
    unplaced: bool

    @property
    def serial(self) -> int:
        """Tells apart the events of one slot. A stop sorts before a reading that a new boot took in it."""
        return (self.kind != STOP) << 48 | self.boot << 32 | self.seq


def decode_event(payload: bytes, slot: int) -> Event:
    """The slot is given beside the payload, whose own field holds only part of it."""
    if len(payload) < _HEAD.size or payload[0] >> 5 != 1:
        raise MalformedPacket("an old event is cut short, or of another version")
    flags, boot, seq, _, span = _HEAD.unpack_from(payload)
    body = payload[_HEAD.size : -1 - payload[-1] if flags & _SUMMARY else None]
    kind = flags & _KIND
    return Event(
        kind, boot, seq, slot, span, _checked_body(body) if kind <= COLLIDED else None, flags & _UNPLACED > 0
    )


def without_span(payload: bytes) -> bytes:
    """For an event that was taken at another period, so that its silence no longer counts the same slots."""
    return payload[: _HEAD.size - 2] + bytes(2) + payload[_HEAD.size :]


def _checked_body(data: bytes) -> Body:
    try:
        body = _read_body(data) if len(data) <= _MOST_BODY_BYTES else None
    except (ValueError, IndexError):
        body = None
    if not (body and 0 <= body.threshold < math.inf and all(map(math.isfinite, body.path))):
        raise MalformedPacket("an old event's reading cannot be read")
    return body


def _read_body(data: bytes) -> Body:
    tag = data[0]
    if tag < _BINARY:
        value, threshold = map(float, data.split())
        return Body(value, threshold, (value,))
    start = 9 if tag >= _DOUBLE else 1 + (tag >> 4 & 7)
    if tag >= _DOUBLE:
        value = _read_float(data[1:start])
    else:
        value = int.from_bytes(data[1:start], signed=True) / 10 ** (tag & 0x0F)
    threshold, tail = _read_float(data[start : start + 3]), data[start + 3 :]
    if tag == _CONSTANT:
        return Body(value, threshold, (value, float(f"{_read_float(tail):.12g}")))
    bends, trace = _read_tail(tail) if tail else ([], b"")
    return Body(value, threshold, Forecast(threshold, Limit.BUDGET, bends).path(value), trace)


def _read_float(leading: bytes) -> float:
    value: float = struct.unpack(">d", leading.ljust(8, b"\0"))[0]
    return value


def _read_tail(tail: bytes) -> tuple[list[int], bytes]:
    bits, left = int.from_bytes(tail), 8 * len(tail) - 4
    bends: list[int] = []
    for _ in KNOTS[: bits >> left]:
        bits &= (1 << left) - 1
        left = 2 * bits.bit_length() - left - 1  # a code of n bits comes after n − 1 zeros
        if left < 0:
            return bends, b""
        code = bits >> left
        bends.append(-(code >> 1) if code & 1 else code >> 1)
    return bends, tail[len(tail) - left // 8 :]
