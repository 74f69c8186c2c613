"""The present estimate of every sensor, from the store."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Annotated, NamedTuple, get_args

from pydantic import Field
from typing_extensions import TypedDict

from hushwire_fusion.query import history
from hushwire_fusion.query.history import Point, State
from hushwire_fusion.query.times import Time, iso_times
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.store.reader import Reader

SIGNAL = "signal"
"""The name under which a sums fleet reports the one signal that all its sensors watch."""
BOUND_STDERRS = 3
STALE_WINDOWS = 5
STALE_SIGNAL_S = 10

_SENSORS_PER_QUERY = 2000
_REST_PER_WORK = 4

Value = Annotated[float | None, Field(description="Null unless measured or inferred.", examples=[21.4])]
Bound = Annotated[
    float | None, Field(description="The reading is within this distance of the value.", examples=[0.12])
]


class Estimate(TypedDict):
    """A sensor's value now. A sums fleet has one, named `signal`, whose bound is three standard errors."""

    sensor: Annotated[str, Field(examples=["north-wall"])]
    time: Time
    value: Value
    bound: Bound
    state: State
    age_s: Annotated[float | None, Field(description="Seconds since the last message.", examples=[42.5])]


class _Latest(NamedTuple):
    sensor: str
    point: Point
    heard_slot: int | None


def estimates(
    reader: Reader, fleet: FleetRecord, now: float, *, after: str = "", prefix: str = "", limit: int
) -> list[Estimate]:
    """The first `limit` by name, of the sensors that come after `after` and begin with `prefix`."""
    schedule = fleet.schedule
    slot = math.floor(schedule.position(now))
    if schedule.settings.mode == "events":
        found = list(_sensors(reader, fleet, slot, after, prefix, limit))
    else:
        found = [_signal(reader, fleet, slot)] if after < SIGNAL and SIGNAL.startswith(prefix) else []
    times = iso_times(schedule, [latest.point.slot for latest in found])
    return [
        {
            "sensor": sensor,
            "time": moment,
            "value": point.value,
            "bound": point.bound,
            "state": point.state,
            "age_s": None if heard is None else max(0.0, round(now - schedule.time_s(heard), 3)),
        }
        for (sensor, point, heard), moment in zip(found, times, strict=True)
    ]


def count_states(found: list[Estimate]) -> dict[State, int]:
    return dict.fromkeys(get_args(State), 0) | Counter(estimate["state"] for estimate in found)


class Snapshots:
    """All of a fleet's estimates, shared between the threads that want them.

    An answer is reused for four times as long as it took. So a small fleet's is fresh, and a large fleet
    takes at most a fifth of the process, however many watch it.
    """

    def __init__(self, reader: Reader, clock: Callable[[], float]) -> None:
        self._reader, self._clock = reader, clock
        self._locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)
        self._kept: dict[int, tuple[float, list[Estimate]]] = {}

    def take(self, fleet: FleetRecord) -> list[Estimate]:
        """By name. The list is shared, and must not be changed."""
        with self._locks[fleet.id]:
            started = time.monotonic()
            expires, found = self._kept.get(fleet.id, (started, []))
            if started >= expires:
                found = self._read(fleet)
                ended = time.monotonic()
                self._kept[fleet.id] = ended + _REST_PER_WORK * (ended - started), found
            return found

    def _read(self, fleet: FleetRecord) -> list[Estimate]:
        found: list[Estimate] = []
        while True:
            after = found[-1]["sensor"] if found else ""
            # Each page takes the time anew, or events that arrive meanwhile would lie in its future.
            page = estimates(self._reader, fleet, self._clock(), after=after, limit=_SENSORS_PER_QUERY)
            found += page
            if len(page) < _SENSORS_PER_QUERY:
                return found


def _sensors(
    reader: Reader, fleet: FleetRecord, slot: int, after: str, prefix: str, limit: int
) -> Iterator[_Latest]:
    settings = fleet.schedule.settings
    # An agent's clock may be a little ahead, and its stop names the slot after its last.
    horizon = slot + 2 + math.floor(1 / settings.period_s)
    stale_slots = settings.stale_slots
    for name, online, latest in reader.sensors(fleet, horizon, after=after, prefix=prefix, limit=limit):
        point = history.live(latest, slot, stale_slots, online=online and not fleet.retired)
        yield _Latest(name, point, latest.slot if latest else None)


def _signal(reader: Reader, fleet: FleetRecord, slot: int) -> _Latest:
    """The last slot of the latest solved window."""
    settings = fleet.schedule.settings
    result = reader.latest_window(fleet, slot // settings.window)
    if result is None or fleet.retired:
        return _Latest(SIGNAL, Point(slot, None, None, "offline", False), None)
    last = (result.window + 1) * settings.window - 1
    stale_slots = STALE_WINDOWS * settings.window + STALE_SIGNAL_S / settings.period_s
    if not result.values or slot - last > stale_slots:
        return _Latest(SIGNAL, Point(slot, None, None, "stale", False), last)
    point = Point(last, result.values[-1], BOUND_STDERRS * result.stderr[-1], "inferred", False)
    return _Latest(SIGNAL, point, last)
