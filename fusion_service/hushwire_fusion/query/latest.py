"""The present estimate of every sensor, from the store."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Annotated, Literal, NotRequired, get_args

from pydantic import Field
from typing_extensions import TypedDict

from hushwire.protocol.forecast import Limit
from hushwire.settings import FleetSettings
from hushwire_fusion.query import live
from hushwire_fusion.query.live import Point, State
from hushwire_fusion.query.times import Time, iso_time
from hushwire_fusion.records import AlarmKind, FleetRecord
from hushwire_fusion.series import slot_of
from hushwire_fusion.store.reader import Latest, Reader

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


LimitName = Literal["budget", "max_error", "reserve", "data_plan", "deadband"]
_LIMITS: dict[Limit, LimitName] = dict(zip(Limit, get_args(LimitName), strict=True))


class Estimate(TypedDict):
    """A sensor's value now. A sums fleet has one, named `signal`, whose bound is three standard errors."""

    sensor: Annotated[str, Field(examples=["north-wall"])]
    time: Time
    value: Value
    bound: Bound
    state: State
    age_s: Annotated[float | None, Field(description="Seconds since the last message.", examples=[42.5])]
    confirmed_until: Annotated[
        Time | None, Field(description="The last slot that the sensor has reported. Since then it is silent.")
    ]
    limited_by: Annotated[LimitName | None, Field(description="What set the threshold, and so the bound.")]
    alarm: Annotated[AlarmKind | None, Field(description="The kind of its open alarm.", examples=[None])]
    trusted: NotRequired[
        Annotated[bool, Field(description="Of a sums fleet: whether its latest window's shape was solved.")]
    ]
    reason: NotRequired[Annotated[str | None, Field(description="Why that window is not trusted.")]]
    agent: Annotated[str | None, Field(description="Null for a signal.", examples=["shed"])]
    label: Annotated[str | None, Field(examples=["North wall"])]
    location: Annotated[str | None, Field(examples=["Greenhouse 2"])]


def estimates(
    reader: Reader, fleet: FleetRecord, now: float, *, after: str = "", prefix: str = "", limit: int
) -> list[Estimate]:
    """The first `limit` by name, of the sensors that come after `after` and begin with `prefix`."""
    if fleet.schedule.settings.mode == "events":
        found = reader.sensors(fleet, now, after=after, prefix=prefix, limit=limit)
        return [estimate_of(latest, fleet.schedule.settings, now) for latest in found]
    return [_signal(reader, fleet, now)] if after < SIGNAL and SIGNAL.startswith(prefix) else []


def estimate_of(latest: Latest, settings: FleetSettings, now: float) -> Estimate:
    """At the present slot, or at the run's last if the sensor's clock is a little ahead."""
    name, online, last_us, period_s, run, agent, label, location, alarm, is_silent, heard = latest
    slot, point = math.floor(now / period_s), live.STALE if online else live.OFFLINE
    if run is None:
        estimate = _estimate(name, point, slot * period_s, period_s)
    else:
        last_slot = slot_of(last_us, period_s)
        slot = max(slot, last_slot) if run.slots else slot
        if online and (heard or not run.slots):
            (point,) = live.after(run, [slot - last_slot], settings)
        estimate = _estimate(name, point, slot * period_s, period_s, now - last_us / 1e6)
        if not run.unplaced:
            estimate["confirmed_until"] = iso_time((last_slot - (not run.slots)) * period_s, period_s)
        if run.forecast and point.value is not None:
            estimate["limited_by"] = _LIMITS[run.forecast.limit]
    estimate["agent"], estimate["label"], estimate["location"] = agent, label, location
    estimate["alarm"] = alarm or ("silent" if is_silent and point.value is None else None)
    return estimate


def mentions(estimate: Estimate, text: str) -> bool:
    """Whether the sensor's name, label or location has this text, in any case."""
    captions = f"{estimate['sensor']}\n{estimate['label'] or ''}\n{estimate['location'] or ''}"
    return text.lower() in captions.lower()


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
            # Each page takes the time anew, or frames that arrive meanwhile would lie in its future.
            page = estimates(self._reader, fleet, self._clock(), after=after, limit=_SENSORS_PER_QUERY)
            found += page
            if len(page) < _SENSORS_PER_QUERY:
                return found


def _signal(reader: Reader, fleet: FleetRecord, now: float) -> Estimate:
    """The last slot of the latest solved window."""
    schedule, settings = fleet.schedule, fleet.schedule.settings
    slot = math.floor(schedule.position(now))
    attended, result = reader.is_attended(fleet), reader.latest_window(fleet, slot // settings.window)
    if result is None or fleet.retired:
        return _estimate(SIGNAL, live.OFFLINE, schedule.time_s(slot), settings.period_s)
    last = (result.window + 1) * settings.window - 1
    last_s = fleet.era(last).time_s(last)
    if (
        not (attended and result.values)
        or now - last_s > STALE_WINDOWS * settings.window * settings.period_s + STALE_SIGNAL_S
    ):
        point, time_s = live.STALE, schedule.time_s(slot)
    else:
        point, time_s = Point(result.values[-1], BOUND_STDERRS * result.stderr[-1], "inferred"), last_s
    estimate = _estimate(SIGNAL, point, time_s, settings.period_s, now - last_s)
    estimate["confirmed_until"] = iso_time(last_s, settings.period_s)
    estimate["trusted"], estimate["reason"] = result.trusted, result.reason or None
    return estimate


def _estimate(
    name: str, point: Point, time_s: float, period_s: float, age_s: float | None = None
) -> Estimate:
    return {
        "sensor": name,
        "time": iso_time(time_s, period_s),
        "value": point.value,
        "bound": point.bound,
        "state": point.state,
        "age_s": None if age_s is None else max(0.0, round(age_s, 3)),
        "confirmed_until": None,
        "limited_by": None,
        "alarm": None,
        "agent": None,
        "label": None,
        "location": None,
    }
