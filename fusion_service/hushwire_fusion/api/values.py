"""Routes that give values: now, and over time."""

import math
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Query

from hushwire.errors import InputError
from hushwire.settings import Name
from hushwire_fusion import estimation
from hushwire_fusion.api import models
from hushwire_fusion.api.backend import TheBackend, TheFleet
from hushwire_fusion.estimates import estimates

router = APIRouter(prefix="/v1/fleets/{fleet}", tags=["values"])

MOST_PER_PAGE = 10_000
Limit = Annotated[int, Query(ge=1, le=MOST_PER_PAGE)]


class Page(NamedTuple):
    slots: range
    next: datetime | None


async def _page(
    fleet: TheFleet,
    backend: TheBackend,
    start: datetime | None = None,
    end: datetime | None = None,
    step_s: Annotated[float | None, Query(gt=0, le=1e9)] = None,
    limit: Limit = 1000,
) -> Page:
    """The slots from `start` to `end`, both included. Without `start`, the page that ends at `end`."""
    schedule = fleet.schedule

    def position(moment: datetime) -> float:
        return schedule.position(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())

    if start and end and position(start) > position(end):
        raise InputError("start is after end")
    step = max(1, round((step_s or 0) / schedule.settings.period_s))
    last = math.floor(min(schedule.position(backend.clock()), position(end) + 0.01 if end else math.inf))
    first = max(0, math.ceil(position(start) - 0.01)) if start else last - min(limit - 1, last // step) * step
    slots = range(first, last + 1, step)
    return Page(slots[:limit], models.moment(schedule, slots[limit]) if len(slots) > limit else None)


ThePage = Annotated[Page, Depends(_page)]


@router.get("/estimates")
def get_estimates(
    record: TheFleet,
    backend: TheBackend,
    after: Name | None = None,
    prefix: Name | None = None,
    limit: Limit = 1000,
) -> models.Estimates:
    """Every sensor's value now, by name."""
    now, schedule = backend.clock(), record.schedule
    found = estimates(backend.reader, record, now, after=after or "", prefix=prefix or "", limit=limit + 1)
    page = [
        models.Estimate(
            sensor=sensor,
            time=models.moment(schedule, point.slot),
            value=point.value,
            bound=point.bound,
            state=point.state,
            age_s=None if heard is None else max(0, round(now - schedule.time_s(heard), 3)),
        )
        for sensor, point, heard in found[:limit]
    ]
    return models.Estimates(estimates=page, next=page[-1].sensor if len(found) > limit else None)


@router.get("/sensors/{sensor}/history")
def get_history(record: TheFleet, sensor: Name, page: ThePage, backend: TheBackend) -> models.History:
    """A sensor's value at each slot, with all that is known by now."""
    number = backend.reader.sensor_number(record, sensor)
    if number is None:
        raise HTTPException(404, f"fleet {record.name!r} has no sensor named {sensor!r}")
    events = backend.reader.events_around(record, number, page.slots)
    points = [
        models.Point(
            time=models.moment(record.schedule, slot),
            value=value,
            bound=bound,
            state=state,
            confirmed=confirmed,
        )
        for slot, value, bound, state, confirmed in estimation.history(
            events, page.slots, record.schedule.settings.stale_slots
        )
    ]
    return models.History(points=points, next=page.next)


@router.get("/signal")
def get_signal(record: TheFleet, page: ThePage, backend: TheBackend) -> models.Signal:
    """A sums fleet's signal, at each slot whose window has been solved."""
    window = record.schedule.settings.window
    results = backend.reader.windows(record, sorted({slot // window for slot in page.slots}))
    points = [
        models.SignalPoint(
            time=models.moment(record.schedule, slot),
            value=result.values[slot % window],
            stderr=result.stderr[slot % window],
            window=result.window,
            trusted=result.trusted,
            reason=result.reason or None,
            packets=result.packets,
            expected=result.expected,
        )
        for slot in page.slots
        if (result := results.get(slot // window)) and result.values
    ]
    return models.Signal(points=points, next=page.next)
