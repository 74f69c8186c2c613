"""History that release 0.1 stored. It kept only events, so the slots between them are inferred."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from hushwire.protocol.forecast import value_at
from hushwire_fusion.query.live import OFFLINE, STALE, Point
from hushwire_fusion.wire1 import COLLIDED, READING, STOP, Body, Event


def points(events: Iterable[Event], slots: range, stale_slots: int) -> Iterator[Point]:
    """The estimates at `slots`. `events` are in slot order, and include the neighbours of every slot."""
    before = None
    for after in [*events, None]:
        count = len(slots if after is None else range(slots.start, min(slots.stop, after.slot), slots.step))
        if before is None:
            yield from [OFFLINE] * count
        elif count:
            yield from _between(before, after, slots[:count], stale_slots)
        before, slots = after, slots[count:]


def _between(before: Event, after: Event | None, slots: range, stale_slots: int) -> Iterator[Point]:
    confirmed = after is not None and _confirms(after, before)
    end = before.slot + stale_slots + 1
    if after and confirmed:
        end = after.slot
    elif after and after.boot == before.boot and 0 < after.span < after.slot - before.slot:
        end = min(end, after.slot - after.span)  # an event was sent there, and has not arrived
    if (body := before.body) is None:
        for slot in slots:
            certain = confirmed or slot == before.slot
            yield Point(
                None, None, "offline" if before.kind == STOP else "fault" if slot < end else "stale", certain
            )
        return
    smoothed = _smoothed(body, after) if after and confirmed else ()
    for slot in slots:
        age = slot - before.slot
        if age == 0 and before.kind == COLLIDED:
            yield Point(body.value, None, "inferred")
        elif age == 0:
            yield Point(body.value, None if before.unplaced else 0.0, "measured", not before.unplaced)
        elif slot >= end:
            yield STALE
        elif confirmed:
            value = smoothed[age - 1]
            yield Point(value, _widened(body.threshold, value - value_at(body.path, age)), "inferred", True)
        else:
            yield Point(value_at(body.path, age), None if before.unplaced else body.threshold, "inferred")


def _confirms(after: Event, before: Event) -> bool:
    linked = after.span > 0 and after.boot == before.boot and after.slot - after.span == before.slot
    return linked and not (before.unplaced or after.unplaced)


def _smoothed(before: Body, after: Event) -> Sequence[float]:
    """The forecast plus the trace, and within its threshold, for each slot of the silence."""
    live = [value_at(before.path, age) for age in range(1, after.span)]
    trace = after.body.trace if after.body and after.kind == READING else b""
    if not (trace and live):
        return live
    parts = min(2 * len(trace), len(live))
    means = [(int(digit, 16) - 8) / 8 for digit in trace.hex()[:parts]]
    edges = [part * len(live) // parts for part in range(parts + 1)]
    middles = [(start + end + 1) / 2 for start, end in pairwise(edges)]
    errors = np.interp(range(1, after.span), [0, *middles], [0, *means]).tolist()
    bound = before.threshold
    return [
        moved if abs((moved := estimate + error * bound) - estimate) <= bound else estimate
        for estimate, error in zip(live, errors, strict=True)
    ]


def _widened(threshold: float, shift: float) -> float | None:
    """The threshold bounds the distance from the forecast, so moving off the forecast widens the bound."""
    bound = (threshold + abs(shift)) * (1 + 1e-15) if shift else threshold
    return bound if bound < float("inf") else None
