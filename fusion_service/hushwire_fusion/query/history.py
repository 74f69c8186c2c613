"""From stored events to the value at any slot, with its bound and state. Nothing here is stored."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from hushwire.protocol import forecast
from hushwire.protocol.frames import COLLIDED, FAULT, READING, STOP, Event

State = Literal["measured", "inferred", "stale", "fault", "offline"]


class Point(NamedTuple):
    """The reading at `slot` is within `bound` of `value`: for certain if `confirmed`, else unless a
    message was lost. A sensor that is not known to be reading has no value."""

    slot: int
    value: float | None
    bound: float | None
    state: State
    confirmed: bool


def live(latest: Event | None, slot: int, stale_slots: int, *, online: bool) -> Point:
    """The estimate at `slot`, or at the latest event if the sensor's clock is a little ahead."""
    if latest is None or not online:
        return Point(slot, None, None, "stale" if online else "offline", False)
    return next(points(latest, None, [max(slot, latest.slot)], stale_slots))


def points(before: Event, after: Event | None, slots: Iterable[int], stale_slots: int) -> Iterator[Point]:
    """The estimates at `slots`, which lie from the event `before` up to the next stored one, `after`."""
    confirmed = after is not None and _confirms(after, before)
    end = before.slot + stale_slots + 1
    if after and confirmed:
        end = after.slot
    elif after and after.boot == before.boot and 0 < after.span < after.slot - before.slot:
        end = min(end, after.slot - after.span)  # an event was sent there, and has not arrived
    if before.kind in (FAULT, STOP):
        for slot in slots:
            state: State = "offline" if before.kind == STOP else "fault" if slot < end else "stale"
            yield Point(slot, None, None, state, confirmed or slot == before.slot)
        return

    shared = forecast.decode(before.body)
    smoothed = None
    for slot in slots:
        age = slot - before.slot
        if age == 0 and before.kind == COLLIDED:
            yield Point(slot, shared.value, None, "inferred", False)
        elif age == 0:
            yield Point(slot, shared.value, None if before.unplaced else 0.0, "measured", not before.unplaced)
        elif slot >= end:
            yield Point(slot, None, None, "stale", False)
        elif after and confirmed:
            if smoothed is None:
                following = forecast.decode(after.body) if after.kind == READING else None
                smoothed = forecast.smooth(shared, following, after.span)
            value = float(smoothed[age - 1])
            yield Point(slot, value, _widened(shared.threshold, value - shared.at(age)), "inferred", True)
        else:
            yield Point(
                slot, shared.at(age), None if before.unplaced else shared.threshold, "inferred", False
            )


def history(events: Iterable[Event], slots: range, stale_slots: int) -> Iterator[Point]:
    """The estimates at `slots`. `events` are in slot order, and include the neighbours of every slot."""
    before = None
    for after in [*events, None]:
        count = len(slots if after is None else range(slots.start, min(slots.stop, after.slot), slots.step))
        if before is None:
            yield from (Point(slot, None, None, "offline", False) for slot in slots[:count])
        elif count:
            yield from points(before, after, slots[:count], stale_slots)
        before, slots = after, slots[count:]


def _confirms(after: Event, before: Event) -> bool:
    linked = after.span > 0 and after.boot == before.boot and after.slot - after.span == before.slot
    return linked and not (before.unplaced or after.unplaced)


def _widened(threshold: float, shift: float) -> float | None:
    """The threshold bounds the distance from the forecast, so moving off the forecast widens the bound."""
    bound = (threshold + abs(shift)) * (1 + 1e-15) if shift else threshold
    return bound if bound < float("inf") else None
