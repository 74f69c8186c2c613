"""The body of a reading event: the reading, and the forecast and threshold for the silence after it.

The body spells the forecast out, so the service needs no model and an agent may predict as it likes.

    text      "21.5 0.2"                                 reading and threshold; the forecast is the reading
    decimal   1www dddd  digits:i(8w)  threshold  tail   the reading is digits / 10^d, for w from 1 to 6
    double    0xF0       reading:f64   threshold  tail
    constant  0xF1       reading:f64   threshold  centre

Numbers are big-endian. The threshold is the first three bytes of a double and the centre its first seven,
read to twelve significant digits so that a short decimal arrives exactly.

The tail is a *path* and then a *trace*; every tail is valid, and an empty one holds the reading. The path
gives the forecast at the first few `KNOTS`, as whole steps of about an eighth of the threshold away from the
reading. Its bits are the number of knots (4), then each knot's departure from the line through the two before
(signed Exp-Golomb), then zeros to fill the byte. The trace looks back: each half byte is the mean error of
the last forecast over an equal part of the silence just ended, in eighths of its threshold, plus eight.

Decoding uses only correctly rounded operations, so every machine gets the same bits.
"""

import math
import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np

from hushwire.errors import MalformedPacket

MAX_BODY_BYTES: Final = 19
KNOTS: Final = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 128)
"""The ages at which a path is given. It is straight between them, and level after the last one sent."""

_BINARY, _DOUBLE, _CONSTANT = 0x80, 0xF0, 0xF1
_THRESHOLD_BYTES, _CENTRE_BYTES, _TRACE_BYTES = 3, 7, 2
_WIDEST_STEP = 1e250  # no path of such steps can carry a finite reading to infinity
_F64 = struct.Struct(">d")
_GAPS = [later - earlier for earlier, later in pairwise((0, *KNOTS))]
# What carries one knot's rise on to the next. The first rise is a jump, and no slope.
_CARRY = [0, *(later // earlier for earlier, later in pairwise(_GAPS[1:])), 0]
_BETWEEN = [(knot, age / gap) for knot, gap in enumerate(_GAPS) for age in range(gap)]


class Forecast(NamedTuple):
    """A reading, and what the sensor promises about the silence that follows it."""

    value: float
    threshold: float
    """Every silent reading is nearer than this to `at(age)`, or equal to it."""
    path: Sequence[float]
    """The forecast at age 0 and at each knot sent."""
    trace: bytes = b""

    def at(self, age: int) -> float:
        """The estimate `age` slots after the reading."""
        path = self.path
        if age < KNOTS[-1]:
            knot, part = _BETWEEN[age]
            if not part and knot < len(path):
                return path[knot]
            if knot + 1 < len(path):
                return path[knot] + (path[knot + 1] - path[knot]) * part
        return path[-1]


def representable(threshold: float) -> float:
    """The widest threshold that a binary body can name and that is no wider than this one."""
    return _read_float(_F64.pack(threshold)[:_THRESHOLD_BYTES])


def plain(value: float, threshold: float) -> bytes:
    """The body that holds a reading as its own forecast."""
    return _reading(value) + _F64.pack(threshold)[:_THRESHOLD_BYTES]


def constant(value: float, threshold: float, centre: float) -> bytes:
    """The body that forecasts `centre` at every age."""
    if centre == value:
        return plain(value, threshold)
    named = _F64.pack(threshold)[:_THRESHOLD_BYTES]
    return bytes([_CONSTANT]) + _F64.pack(value) + named + _F64.pack(centre)[:_CENTRE_BYTES]


def encode(
    value: float, threshold: float, moves: Sequence[float], errors: Sequence[float], bound: float
) -> bytes:
    """The body with as much of a path, and as fine a trace, as there is room for.

    `moves` is the expected change from the reading at each knot, in units of the `representable` threshold.
    `errors` are those of the silence just ended, and `bound` was its threshold.
    """
    head = plain(value, threshold)
    room = MAX_BODY_BYTES - len(head)
    scale = min(threshold / _step(threshold), 16)
    path = _write_path([round(move * scale) for move in moves], room - _TRACE_BYTES)
    trace = _write_trace(errors, bound, room - len(path))
    return head + path + trace if trace or path != b"\0" else head


def check(body: bytes) -> None:
    """Raise `MalformedPacket` unless the body decodes to finite numbers."""
    size = len(body)
    if not 0 < size <= MAX_BODY_BYTES:
        raise MalformedPacket(f"a reading's body cannot have {size} bytes")
    tag = body[0]
    if tag < _BINARY:
        _read_text(body)
        return
    start = _threshold_start(tag)
    if not 1 < start <= size - _THRESHOLD_BYTES or tag > _CONSTANT:
        raise MalformedPacket("a reading's body is cut short or of an unknown form")
    if body[start] << 8 | body[start + 1] >= 0x7FF0 or (tag >= _DOUBLE and not _finite(body, 1)):
        raise MalformedPacket("a reading must be finite, and its threshold finite and not negative")
    if tag == _CONSTANT and not (size == MAX_BODY_BYTES and _finite(body, size - _CENTRE_BYTES)):
        raise MalformedPacket("a constant forecast needs a finite centre")


def decode(body: bytes) -> Forecast:
    """The forecast in a body that has passed `check`."""
    tag = body[0]
    if tag < _BINARY:
        value, threshold = _read_text(body)
        return Forecast(value, threshold, (value,))
    start = _threshold_start(tag)
    if tag >= _DOUBLE:
        value = _read_float(body[1:start])
    else:
        value = int.from_bytes(body[1:start], signed=True) / 10 ** (tag & 0x0F)
    threshold, tail = _read_float(body[start : start + _THRESHOLD_BYTES]), body[start + _THRESHOLD_BYTES :]
    if tag == _CONSTANT:
        return Forecast(value, threshold, (value, float(f"{_read_float(tail):.12g}")))
    if not tail:
        return Forecast(value, threshold, (value,))
    return Forecast(value, threshold, *_read_path(tail, value, _step(threshold)))


def smooth(before: Forecast, after: Forecast | None, span: int) -> Sequence[float]:
    """The best estimates for ages 1 to `span` − 1 of a confirmed silence: the forecast plus the trace.

    Each is within the threshold of `before.at(age)`. `after` is the reading that ended the silence, if any.
    """
    live = [before.at(age) for age in range(1, span)]
    if after is None or not after.trace or not live:
        return live
    parts = min(2 * len(after.trace), len(live))
    means = [(int(digit, 16) - 8) / 8 for digit in after.trace.hex()[:parts]]
    middles = [(start + end + 1) / 2 for start, end in _split(len(live), parts)]
    errors = np.interp(range(1, span), [0, *middles], [0, *means]).tolist()
    bound = before.threshold
    return [
        moved if abs((moved := estimate + error * bound) - estimate) <= bound else estimate
        for estimate, error in zip(live, errors, strict=True)
    ]


def erase(body: bytes) -> bytes:
    """The body with the forecast's centre in place of the reading."""
    forecast = decode(body)
    return constant(forecast.at(1), abs(forecast.threshold), forecast.at(1))


def _threshold_start(tag: int) -> int:
    return 9 if tag >= _DOUBLE else 1 + (tag >> 4 & 7)


def _finite(body: bytes, start: int) -> bool:
    return (body[start] & 0x7F) << 8 | body[start + 1] < 0x7FF0


def _read_float(leading: bytes) -> float:
    return _F64.unpack(leading.ljust(8, b"\0"))[0]  # type: ignore[no-any-return]


def _read_text(body: bytes) -> tuple[float, float]:
    try:
        value, threshold = map(float, body.split())
    except ValueError:
        raise MalformedPacket("a body in text is two numbers: the reading and the threshold") from None
    if not (math.isfinite(value) and 0 <= threshold < math.inf):
        raise MalformedPacket("a reading must be finite, and its threshold finite and not negative")
    return value, threshold


def _reading(value: float) -> bytes:
    """The tag and the reading, exactly, in decimal where that is shorter."""
    whole, _, fraction = repr(float(value)).partition(".")
    if fraction.isdigit() and len(fraction) < 16:
        fraction = fraction.rstrip("0")
        digits = int(whole + fraction)
        if (width := digits.bit_length() // 8 + 1) <= 6:
            return bytes([_BINARY | width << 4 | len(fraction)]) + digits.to_bytes(width, signed=True)
    return bytes([_DOUBLE]) + _F64.pack(value)


def _step(threshold: float) -> float:
    """A power of two, so that whole numbers can be forecast exactly."""
    return math.ldexp(1, max(math.frexp(min(threshold, _WIDEST_STEP))[1] - 4, -1074))


def _write_path(steps: Sequence[int], room_bytes: int) -> bytes:
    count = len(steps)
    while count and steps[count - 1] == (steps[count - 2] if count > 1 else 0):
        count -= 1
    bits, length, level, rise = 0, 4, 0, 0
    for knot in range(count):
        departure = steps[knot] - level - rise
        code = 2 * departure if departure > 0 else 1 - 2 * departure
        width = 2 * code.bit_length() - 1
        if length + width > 8 * room_bytes:
            count = knot
            break
        bits, length = bits << width | code, length + width
        level, rise = steps[knot], (steps[knot] - level) * _CARRY[knot]
    return ((count << length - 4 | bits) << -length % 8).to_bytes((length + 7) // 8)


def _read_path(tail: bytes, value: float, step: float) -> tuple[list[float], bytes]:
    """The path, and the bytes after it."""
    bits, left = int.from_bytes(tail), 8 * len(tail) - 4
    path, level, rise = [value], 0, 0
    for carry in _CARRY[: bits >> left]:
        bits &= (1 << left) - 1
        left = 2 * bits.bit_length() - left - 1  # a code of n bits comes after n − 1 zeros
        if left < 0:
            return path, b""
        code = bits >> left
        rise += -(code >> 1) if code & 1 else code >> 1
        level += rise
        rise *= carry
        path.append(value + level * step)
    return path, tail[len(tail) - left // 8 :]


def _write_trace(errors: Sequence[float], bound: float, room_bytes: int) -> bytes:
    if not any(errors) or not 0 < bound < _WIDEST_STEP:
        return b""
    parts = min(2 * room_bytes, len(errors))
    if parts < len(errors):
        errors = [sum(errors[start:end]) / (end - start) for start, end in _split(len(errors), parts)]
    return bytes.fromhex(
        "".join(["0123456789abcdeff"[int(8.5 + e / bound * 8)] for e in errors]) + "8" * (parts % 2)
    )


def _split(count: int, parts: int) -> list[tuple[int, int]]:
    return [(part * count // parts, (part + 1) * count // parts) for part in range(parts)]
