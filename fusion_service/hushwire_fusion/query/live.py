"""From a sensor's latest run to its value at a later slot, with its bound and state."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from hushwire.protocol.forecast import value_at
from hushwire.protocol.runs import Run
from hushwire.settings import STALE_HEARTBEATS, FleetSettings

State = Literal["measured", "inferred", "stale", "fault", "offline"]


class Point(NamedTuple):
    """The reading is within `bound` of `value`: for certain if `confirmed`, else unless a frame was lost.

    A sensor that is not known to be reading has no value.
    """

    value: float | None
    bound: float | None
    state: State
    confirmed: bool = False


STALE, FAULT, OFFLINE = Point(None, None, "stale"), Point(None, None, "fault"), Point(None, None, "offline")


def stale_slots(run: Run, settings: FleetSettings) -> int:
    """A run that is older than this says nothing of the present."""
    own = run.forecast.heartbeat_slots if run.forecast else 0
    return math.floor(STALE_HEARTBEATS * max(own, settings.silence_slots))


def after(run: Run, ages: Iterable[int], settings: FleetSettings) -> Iterator[Point]:
    """The estimates so many slots after the run's last, if no later one has come."""
    forecast, oldest = run.forecast, stale_slots(run, settings)
    path = forecast.path(run.last_reading) if forecast else []
    for age in ages:
        if not run.slots:
            yield OFFLINE
        elif age > oldest:
            yield STALE
        elif run.ends_in_gap:
            yield FAULT
        elif forecast is None:
            yield STALE
        elif age:
            yield Point(value_at(path, age), None if run.unplaced else forecast.threshold, "inferred")
        elif forecast.collided:
            yield Point(value_at(path, 1), None, "inferred")
        else:
            yield Point(path[0], None if run.unplaced else run.rounding, "measured", not run.unplaced)
