"""Routes that give values: now, and over time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Response

from hushwire.config import Name
from hushwire.errors import InputError
from hushwire.protocol import forecast
from hushwire.protocol.frames import READING
from hushwire_fusion.api import models
from hushwire_fusion.api.backend import TheBackend, TheFleet, TheSensor, require_mode
from hushwire_fusion.api.listing import ALSO_CSV, Listing, Rows, TheListing
from hushwire_fusion.api.time_range import TheTimeRange, TimeRange
from hushwire_fusion.query import history
from hushwire_fusion.query.history import State
from hushwire_fusion.query.latest import Estimate, count_states, estimates
from hushwire_fusion.query.times import iso_time, iso_times

router = APIRouter(prefix="/v1/fleets/{fleet}", tags=["values"])

MOST_EXPORTED_SLOTS = 10_000_000

Step = Annotated[
    float | None, Query(gt=0, le=1e9, description="Seconds between points, rounded to whole slots.")
]


@router.get("/estimates", response_model=models.Estimates, responses=ALSO_CSV)
def get_estimates(
    record: TheFleet,
    backend: TheBackend,
    listing: TheListing,
    after: Annotated[Name | None, Query(description="Only names that sort after this one.")] = None,
    prefix: Annotated[Name | None, Query(description="Only names that begin so.")] = None,
    search: Annotated[str, Query(max_length=64, description="Only names that hold this, in any case.")] = "",
    state: Annotated[list[State] | None, Query(description="Only these states.")] = None,
) -> Response:
    """Every sensor's value now, by name."""

    def is_wanted(after: str, estimate: Estimate) -> bool:
        name = estimate["sensor"]
        named = name > after and name.startswith(prefix or "") and search.lower() in name.lower()
        return named and (not state or estimate["state"] in state)

    def page(after: str, count: int) -> tuple[Rows, str | None]:
        if search or state:
            found = list(islice(filter(partial(is_wanted, after), backend.snapshots.take(record)), count + 1))
        else:
            now = backend.clock()
            found = estimates(backend.reader, record, now, after=after, prefix=prefix or "", limit=count + 1)
        return found[:count], found[count - 1]["sensor"] if len(found) > count else None

    return listing.answer(page, after or "", key="estimates", row=Estimate, name=record.name, spell=str)


@router.get("/states")
def get_states(record: TheFleet, backend: TheBackend) -> models.States:
    """How many sensors are in each state."""
    return models.States(states=count_states(backend.snapshots.take(record)))


@router.get("/sensors/{sensor}/history", response_model=models.History, responses=ALSO_CSV)
def get_history(
    record: TheFleet,
    sensor: TheSensor,
    wanted: TheTimeRange,
    listing: TheListing,
    backend: TheBackend,
    step_s: Step = None,
) -> Response:
    """A sensor's value at each slot, with all that is known by now. With no `start`, the latest page."""
    require_mode(record, "events", "ask for its signal")

    def points(slots: range) -> list[models.Point]:
        events = backend.reader.events_around(record, sensor.number, slots)
        found = history.history(events, slots, record.schedule.settings.stale_slots)
        return [
            {"time": time, "value": p.value, "bound": p.bound, "state": p.state, "confirmed": p.confirmed}
            for time, p in zip(iso_times(record.schedule, slots), found, strict=True)
        ]

    # An agent that booted with no link may have readings from before the fleet was set up.
    first_events = backend.reader.events(record, sensor.number, wanted.dawn, 1)
    slots = wanted.slots(step_s, min([0, *(event.slot for event in first_events)]), listing.page_rows)
    return _series(listing, wanted, slots, points, models.Point, f"{record.name}-{sensor.name}")


@router.get("/sensors/{sensor}/readings", response_model=models.Readings, responses=ALSO_CSV)
def get_readings(
    record: TheFleet, sensor: TheSensor, wanted: TheTimeRange, listing: TheListing, backend: TheBackend
) -> Response:
    """The readings that a sensor sent. With no `start`, from its first."""
    require_mode(record, "events", "ask for its signal")

    def page(first: int, count: int) -> tuple[Rows, int | None]:
        events = backend.reader.events(record, sensor.number, first, count + 1)
        # Two boots can speak in one slot, and a cursor names only a slot, so a page ends between slots.
        end = min(max(events[count].slot, first + 1), wanted.last + 1) if events[count:] else wanted.last + 1
        sent = [event for event in events if event.slot < end and event.kind == READING]
        times = iso_times(record.schedule, [event.slot for event in sent])
        readings: list[models.Reading] = [
            {"time": time, "value": reading.value, "threshold": reading.threshold}
            for time, reading in zip(times, (forecast.decode(event.body) for event in sent), strict=True)
        ]
        return readings, end if end <= wanted.last else None

    first = wanted.dawn if wanted.first is None else max(wanted.first, wanted.dawn)
    name, spell = f"{record.name}-{sensor.name}-readings", partial(iso_time, record.schedule)
    return listing.answer(page, first, key="readings", row=models.Reading, name=name, spell=spell)


@router.get("/signal", response_model=models.Signal, responses=ALSO_CSV)
def get_signal(
    record: TheFleet, wanted: TheTimeRange, listing: TheListing, backend: TheBackend, step_s: Step = None
) -> Response:
    """A sums fleet's signal, at each slot whose window has been solved. With no `start`, the latest page."""
    require_mode(record, "sums", "ask for a sensor's history")
    window = record.schedule.settings.window

    def points(slots: range) -> list[models.SignalPoint]:
        results = backend.reader.windows(record, sorted({slot // window for slot in slots}))
        return [
            {
                "time": time,
                "value": result.values[slot % window],
                "stderr": result.stderr[slot % window],
                "window": result.window,
                "trusted": result.trusted,
                "reason": result.reason or None,
                "packets": result.packets,
                "expected": result.expected,
            }
            for slot, time in zip(slots, iso_times(record.schedule, slots), strict=True)
            if (result := results.get(slot // window)) and result.values
        ]

    # The newest slots wait for their window to be solved, so a short page that ended now would be empty.
    if wanted.first is None and (latest := backend.reader.latest_window(record, wanted.last // window)):
        wanted = replace(wanted, last=min(wanted.last, (latest.window + 1) * window - 1))
    slots = wanted.slots(step_s, 0, listing.page_rows)
    return _series(listing, wanted, slots, points, models.SignalPoint, f"{record.name}-signal")


def _series(
    listing: Listing, wanted: TimeRange, slots: range, points: Callable[[range], Rows], row: type, name: str
) -> Response:
    if listing.is_export and len(slots) > MOST_EXPORTED_SLOTS:
        raise InputError(
            f"this range has {len(slots):,} points, and one export holds {MOST_EXPORTED_SLOTS:,}: "
            "shorten it, or raise step_s"
        )

    def page(slots: range, count: int) -> tuple[Rows, range | None]:
        return points(slots[:count]), slots[count:] or None

    return listing.answer(
        page, slots, key="points", row=row, name=name, spell=lambda rest: iso_time(wanted.schedule, rest[0])
    )
