"""Frames, which carry readings up, and their acknowledgements. docs/protocol.md lists the fields.

A frame names its sensors by *channel*: their places in the hello that its `enrolment` stands for.
Times are the service's, in hundredths of a second. They travel modulo 2³², which is 497 days, and are taken
as the nearest to the receiver's own.
"""

import math
import struct
from collections.abc import Sequence
from typing import Final, NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol import rounds
from hushwire.protocol.bits import BitReader, BitWriter, unfolded
from hushwire.protocol.runs import Run, encode_run, read_run

VERSION: Final = 2
MOST_FRAME_BYTES: Final = 100_000
MOST_FRAME_SLOTS: Final = 500_000
MOST_FRAME_PARTS: Final = 20_000
SEQUENCE_NUMBERS: Final = 2**16
TICKS_PER_S: Final = 100
TICK_US: Final = 1_000_000 // TICKS_PER_S

_WANTS_ACK = 0x01
_HAS_USAGE = 0x10
_CAUSE, _OLD_EVENT = 1, 2
_FRAME = struct.Struct(">BBHI")
_ACK = struct.Struct(">BBI")
_TICKS = 2**32


class Message(NamedTuple):
    """One MQTT publish. All go at QoS 0: frames have acknowledgements of their own."""

    topic: str
    payload: bytes
    retain: bool = False


class Part(NamedTuple):
    """A run in its place. Slots count whole periods of Unix time."""

    channel: int
    age: int
    """How many slots before the frame's own the run ends."""
    payload: bytes
    run: Run | None
    """The payload, decoded. None if it is an event that a 0.1 agent left in its journal."""
    cause: bool = False
    """This sensor is a reason for the frame, and so shares its cost."""


class Frame(NamedTuple):
    enrolment: int
    seq: int
    ticks: int
    parts: Sequence[Part]
    """In the order of their channels."""
    summaries: Sequence[tuple[int, rounds.Summary]] = ()
    wants_ack: bool = False
    usage: tuple[int, int] | None = None
    """The bytes and the messages on the meter that the hello named."""


class Ack(NamedTuple):
    enrolment: int
    ticks: int
    stored: Sequence[tuple[int, int]]
    """The first sequence number and the length of each range of frames that has been committed."""
    decisions: Sequence[rounds.Decision]
    """One for each group in the hello."""


def ticks_at(time_s: float) -> int:
    return math.floor(time_s * TICKS_PER_S)


def slot_at(ticks: int, period_s: float) -> int:
    return math.floor(ticks / (TICKS_PER_S * period_s))


def is_stored(seq: int, stored: Sequence[tuple[int, int]]) -> bool:
    """Whether an acknowledgement's ranges include this frame."""
    return any((seq - first) % SEQUENCE_NUMBERS < count for first, count in stored)


def part_of(channel: int, age: int, run: Run, *, cause: bool = False) -> Part:
    return Part(channel, age, encode_run(run), run, cause)


def encode_frame(frame: Frame) -> bytes:
    bits, before = BitWriter(), 0
    bits.numbers([len(frame.parts), len(frame.summaries)])
    for part in frame.parts:
        bits.number(part.channel - before)
        bits.signed(part.age)
        bits.number(_CAUSE * part.cause if part.run else _OLD_EVENT + len(part.payload))
        before = part.channel
    for channel, summary in frame.summaries:
        bits.number(channel)
        rounds.write_summary(bits, summary)
    if frame.usage:
        bits.number(frame.usage[0], 20)
        bits.number(frame.usage[1], 12)
    flags = VERSION << 5 | _WANTS_ACK * frame.wants_ack | _HAS_USAGE * bool(frame.usage)
    head = _FRAME.pack(flags, frame.enrolment, frame.seq, frame.ticks % _TICKS)
    return b"".join([head, bits.finish(), *(part.payload for part in frame.parts)])


def decode_frame(payload: bytes, now: float) -> Frame:
    """Raises MalformedPacket unless all of it is sound."""
    if not _FRAME.size < len(payload) <= MOST_FRAME_BYTES:
        raise MalformedPacket(f"a frame cannot have {len(payload):,} bytes")
    flags, enrolment, seq, ticks = _FRAME.unpack_from(payload)
    if flags & ~(_WANTS_ACK | _HAS_USAGE) != VERSION << 5:
        raise MalformedPacket(f"a frame's first byte cannot be {flags:#04x}")
    bits = BitReader(body := payload[_FRAME.size :])
    part_count, summary_count = bits.numbers(2)
    if max(part_count, summary_count) > MOST_FRAME_PARTS:
        raise MalformedPacket(f"a frame has more than {MOST_FRAME_PARTS:,} parts")
    table = iter(bits.numbers(3 * part_count))
    summaries = [(bits.number(), rounds.read_summary(bits)) for _ in range(summary_count)]
    usage = (bits.number(20), bits.number(12)) if flags & _HAS_USAGE else None
    parts, channel, slots, start = [], 0, 0, bits.align()
    for skipped, age, kind in zip(table, table, table, strict=True):
        channel += skipped
        if kind > _OLD_EVENT:
            run = None
            bits.fixed(8 * (kind - _OLD_EVENT))
        elif (slots := slots + (run := read_run(bits)).slots) > MOST_FRAME_SLOTS:
            raise MalformedPacket(f"a frame has more than {MOST_FRAME_SLOTS:,} slots")
        end = bits.align()
        parts.append(Part(channel, age and unfolded(age), body[start:end], run, kind == _CAUSE))
        start = end
    if start != len(body):
        raise MalformedPacket("a frame goes on after its last run")
    return Frame(enrolment, seq, _nearest(ticks, now), parts, summaries, flags & _WANTS_ACK > 0, usage)


def encode_ack(ack: Ack) -> bytes:
    bits = BitWriter()
    bits.numbers([len(ack.stored), len(ack.decisions)])
    for first, count in ack.stored:
        bits.fixed(first, 16)
        bits.number(count, 4)
    for decision in ack.decisions:
        rounds.write_decision(bits, decision)
    return _ACK.pack(VERSION << 5, ack.enrolment, ack.ticks % _TICKS) + bits.finish()


def decode_ack(payload: bytes, now: float) -> Ack:
    if not _ACK.size < len(payload) <= MOST_FRAME_BYTES or payload[0] != VERSION << 5:
        raise MalformedPacket("an acknowledgement has an impossible length or an unknown version")
    _, enrolment, ticks = _ACK.unpack_from(payload)
    bits = BitReader(payload[_ACK.size :])
    ranges, groups = bits.numbers(2)
    stored = [(bits.fixed(16), bits.number(4)) for _ in range(ranges)]
    decisions = [rounds.read_decision(bits) for _ in range(groups)]
    return Ack(enrolment, _nearest(ticks, now), stored, decisions)


def _nearest(ticks: int, now: float) -> int:
    own = ticks_at(now)
    return own + (ticks - own + _TICKS // 2) % _TICKS - _TICKS // 2
