"""The two messages of a threshold round: summaries go up in frames, thresholds down in acknowledgements."""

import math
import struct
from collections.abc import Sequence
from typing import Final, NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol import decimals
from hushwire.protocol.bits import BitReader, BitWriter

RUNGS: Final = (-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16)
"""The thresholds at which a summary gives its demand, in quarter octaves from its reference."""
RUNGS_PER_OCTAVE: Final = 4
MAX_REFERENCE: Final = 3900
MOST_READINGS: Final = 100_000

_DOUBLE = struct.Struct(">d")


class Summary(NamedTuple):
    """What a sensor's readings since its last summary would have cost at other thresholds."""

    readings: int
    reference: int
    """The threshold at rung 0 is 2^(reference / 4)."""
    demand: Sequence[int]
    """How many of the readings would have been messages: at a threshold of zero, and then at each rung."""
    wild: bool = False
    """The sensor has spent its reserve, and is on a wider threshold of its own."""
    local: float | None = None
    """The threshold that the sensor would choose alone, for the paper's rule."""


class Decision(NamedTuple):
    """What a fleet's rounds have come to."""

    threshold: float | None = None
    """None until a round has closed."""
    sensors: int = 0
    """The fleet's size, if local thresholds depend on it."""
    asking: bool = False
    """An operator wants every sensor's summary now."""


def write_summary(bits: BitWriter, summary: Summary) -> None:
    bits.number(summary.readings, 6)
    bits.signed(summary.reference, 4)
    before = summary.readings
    for count in summary.demand:  # each is most likely a little under the one before
        bits.number(count, max(before.bit_length() - 1, 0))
        before = count
    bits.fixed(summary.wild << 1 | (summary.local is not None), 2)
    if summary.local is not None:
        bits.fixed(int.from_bytes(_DOUBLE.pack(summary.local)), 64)


def read_summary(bits: BitReader) -> Summary:
    readings, reference = bits.number(6), bits.signed(4)
    if not 0 < readings <= MOST_READINGS or abs(reference) > MAX_REFERENCE:
        raise MalformedPacket("a summary's readings or reference are out of range")
    counts = [readings]
    for _ in range(1 + len(RUNGS)):
        counts.append(min(bits.number(max(counts[-1].bit_length() - 1, 0)), readings))
    wild, has_local = divmod(bits.fixed(2), 2)
    local = _DOUBLE.unpack(bits.fixed(64).to_bytes(8))[0] if has_local else None
    if local is not None and not 0 <= local < math.inf:
        raise MalformedPacket("a threshold must be finite and not negative")
    return Summary(readings, reference, counts[1:], bool(wild), local)


def write_decision(bits: BitWriter, decision: Decision) -> None:
    decimals.write_bound(bits, decision.threshold)
    bits.number(decision.sensors)
    bits.fixed(decision.asking, 1)


def read_decision(bits: BitReader) -> Decision:
    return Decision(decimals.read_bound(bits), bits.number(), bool(bits.fixed(1)))
