"""What hushwire spends, over what send-on-delta would spend for the same live error.

`values` and `live` have a row for each slot and a column for each sensor, with NaN for a missing reading or
no estimate. `angles` marks the columns whose errors are measured round the circle.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_testbed import deadband
from hushwire_testbed.deadband import Angles

MESSAGE_BYTES = 144
"""On the wire: a short topic and a time, with MQTT's framing, TLS, TCP/IP and TCP's acknowledgement."""
READING_BYTES = 5
"""Which sensor, and a float32."""

_WIDTHS_PER_PASS = 40
_PASSES = 2


class Match(NamedTuple):
    """The widest deadbands that err no more than hushwire did, and the messages for exactly its error."""

    widths: Floats
    messages: float


def fleet_cost(values: Floats, live: Floats, messages: int, angles: Angles = False) -> float:
    """Messages, over those of the one fleet-wide deadband with the same mean squared error."""
    return messages / match(values, live, angles, pooled=True).messages


def device_cost(values: Floats, live: Floats, wire_bytes: int, angles: Angles = False) -> float:
    """Wire bytes both ways, over those of the widest deadband for each sensor that matches its error."""
    widths = match(values, live, angles, pooled=False).widths
    return wire_bytes / device_traffic(deadband.changes(deadband.estimates(values, widths, angles)))[1]


def device_traffic(sent: NDArray[np.bool_]) -> tuple[int, int]:
    """The messages and wire bytes of a device whose readings of one slot share a message."""
    messages = int(np.any(sent, axis=1).sum())
    return messages, MESSAGE_BYTES * messages + READING_BYTES * int(np.sum(sent))


def match(values: Floats, live: Floats, angles: Angles = False, *, pooled: bool) -> Match:
    """One width for all the columns if `pooled`, and otherwise one for each."""
    known, error = np.isfinite(values), deadband.distance(live, values, angles)
    axis = None if pooled else 0
    target = np.atleast_1d(np.nansum(error**2, axis) / np.maximum(np.isfinite(error).sum(axis), 1))
    readings = np.maximum(known.sum(axis), 1)
    spread = np.fmax.reduce(values, axis) - np.fmin.reduce(values, axis)
    # A deadband errs by at most its width, so one as wide as the RMS error always matches.
    narrow = np.sqrt(target)
    wide = np.where(narrow > 0, np.fmax(spread, narrow), 0)
    steps, columns = np.linspace(0, 1, _WIDTHS_PER_PASS)[:, None], np.arange(len(target))
    for _ in range(_PASSES):
        widths = narrow ** (1 - steps) * wide**steps
        widths[0], widths[-1] = narrow, wide
        sent, squares = deadband.sweep_each(values, widths, angles)
        if pooled:
            sent, squares = sent.sum(axis=1, keepdims=True), squares.sum(axis=1, keepdims=True)
        mse = squares / readings
        last = np.where(mse <= target, np.arange(len(widths))[:, None], 0).max(axis=0)
        below, above = (last, columns), (np.minimum(last + 1, len(widths) - 1), columns)
        narrow, wide = widths[below], widths[above]
    rise = mse[above] - mse[below]
    share = np.divide(target - mse[below], rise, out=np.zeros_like(rise), where=rise > 0)
    return Match(narrow, float((sent[below] + share * (sent[above] - sent[below])).sum()))
