"""A plain number as text, from a device with no agent: "21.5", or "21.5 0.25" with its deadband."""

import math

from hushwire.errors import MalformedPacket

_MOST_BYTES = 100


def decode_plain(payload: bytes) -> tuple[float, float | None]:
    """The reading, and the deadband if one is given."""
    try:
        value, *rest = map(float, payload.split() if len(payload) <= _MOST_BYTES else ())
    except ValueError:
        raise MalformedPacket("a plain value is a number, and perhaps its deadband after a space") from None
    if not math.isfinite(value) or len(rest) > 1 or not all(0 <= deadband < math.inf for deadband in rest):
        raise MalformedPacket("a plain value must be finite, and its one deadband finite and not negative")
    return value, rest[0] if rest else None
