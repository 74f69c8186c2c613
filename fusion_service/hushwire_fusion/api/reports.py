"""Routes that give figures by interval, for a sensor or for a whole fleet."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, pairwise
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from hushwire.errors import InputError
from hushwire.settings import FleetSettings
from hushwire_fusion.api.backend import TheBackend, TheFleet, TheSensor, require_mode
from hushwire_fusion.api.listing import ALSO_CSV, Rows, TheListing
from hushwire_fusion.api.models import NextTime
from hushwire_fusion.api.time_range import Moment, TimeRange, time_range
from hushwire_fusion.query.aggregates import aggregate
from hushwire_fusion.query.intervals import EVERY_PATTERN, LONGEST_S, Intervals
from hushwire_fusion.query.latest import SIGNAL
from hushwire_fusion.query.samples import SensorSource, SignalSource, Source
from hushwire_fusion.query.times import Time

router = APIRouter(prefix="/v1/fleets/{fleet}", tags=["values"])

SENSORS_PER_PAGE = 100


class Aggregate(TypedDict):
    """One sensor's readings from `start` until just before `end`. With none, the figures are null."""

    sensor: Annotated[str, Field(examples=["north-wall"])]
    start: Time
    end: Time
    min: float | None
    max: float | None
    mean: Annotated[float | None, Field(description="Of an angle, the only figure: the mean direction.")]
    sum: float | None
    increase: Annotated[float | None, Field(description="Since the reading before, across meter resets.")]
    readings: int
    gaps: Annotated[int, Field(description="Slots that have no reading.")]


class Aggregates(BaseModel):
    aggregates: list[Aggregate]
    next: NextTime


class FleetAggregates(BaseModel):
    aggregates: list[Aggregate]
    next: str | None = Field(description="The `after` of the next page; null on the last.", examples=[None])


class _Place(NamedTuple):
    """Where a fleet's report goes on: at this sensor, or else the next by name."""

    sensor: str
    time_s: int


@dataclass(frozen=True)
class Report:
    intervals: Intervals
    wanted: TimeRange
    settings: FleetSettings

    def page(self, name: str, source: Source, from_s: int, count: int) -> tuple[Rows, int | None]:
        """Whole intervals, from the one that holds the start to the one that holds the end."""
        start_s, first_s = max(from_s, self.wanted.start_s or 0), source.first_us / 1e6
        if first_s > self.wanted.now or start_s > self.wanted.end_s:
            return [], None
        edges_s = list(islice(self._edges(math.floor(max(start_s, first_s))), count + 1))
        if len(edges_s) < 2:
            return [], None
        texts, figures = map(self.intervals.text, edges_s), aggregate(source, edges_s, self.settings)
        rows = [
            {"sensor": name, "start": start, "end": end} | each._asdict()
            for (start, end), each in zip(pairwise(texts), figures, strict=True)
        ]
        return rows, edges_s[-1] if edges_s[-1] <= self.wanted.end_s else None

    def _edges(self, start_s: int) -> Iterator[int]:
        for edge_s in self.intervals.edges(start_s):
            yield edge_s
            if edge_s > self.wanted.end_s:
                return


def _report(
    record: TheFleet,
    backend: TheBackend,
    every: Annotated[
        str, Query(pattern=EVERY_PATTERN, description="A number and s, m, h, d, w or mo, as in `15m`.")
    ] = "1d",
    tz: Annotated[str, Query(max_length=64, description="Such as `Europe/Berlin`.")] = "UTC",
    start: Annotated[Moment | None, Query(description="In the first interval. In `tz` by default.")] = None,
    end: Annotated[Moment | None, Query(description="In the last interval. Now, by default.")] = None,
) -> Report:
    try:
        zone = ZoneInfo(tz)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"tz: there is no time zone named {tz!r}; give one such as Europe/Berlin") from None
    if (intervals := Intervals(every, zone)).length_s > LONGEST_S:
        raise InputError("every: an interval is at most 12mo")
    return Report(intervals, time_range(start, end, backend.clock(), zone), record.schedule.settings)


TheReport = Annotated[Report, Depends(_report)]


@router.get("/sensors/{sensor}/aggregates", response_model=Aggregates, responses=ALSO_CSV)
def get_aggregates(
    record: TheFleet, sensor: TheSensor, report: TheReport, listing: TheListing, backend: TheBackend
) -> Response:
    """A sensor's figures for each interval. With no `start`, from its first reading."""
    require_mode(record, "events", "ask for the fleet's aggregates")
    source = SensorSource(backend.reader, record, sensor.number, report.wanted.now)
    return listing.answer(
        lambda from_s, count: report.page(sensor.name, source, from_s, count),
        0,
        key="aggregates",
        row=Aggregate,
        name=f"{record.name}-{sensor.name}-aggregates",
        spell=lambda time_s: datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    )


@router.get("/aggregates", response_model=FleetAggregates, responses=ALSO_CSV)
def get_fleet_aggregates(
    record: TheFleet,
    report: TheReport,
    listing: TheListing,
    backend: TheBackend,
    after: Annotated[
        str | None,
        Query(pattern=r"^[A-Za-z0-9_.-]{1,64}@[0-9]{1,11}$", description="The last page's `next`."),
    ] = None,
) -> Response:
    """The figures of every sensor that is not retired, by name and then time; or of a sums fleet's signal."""
    reader, now = backend.reader, report.wanted.now

    def names(first: str) -> list[str]:
        if record.schedule.settings.mode == "sums":
            return [SIGNAL]
        later = reader.sensors(record, now, after=first, limit=SENSORS_PER_PAGE)
        return [first] * bool(first) + [sensor.name for sensor in later]

    def source(name: str) -> Source | None:
        if record.schedule.settings.mode == "sums":
            return SignalSource(reader, record, now)
        number = reader.sensor_number(record, name)
        return None if number is None else SensorSource(reader, record, number, now)

    def page(place: _Place, count: int) -> tuple[Rows, _Place | None]:
        rows: Rows = []
        for index, name in enumerate(names(place.sensor)):
            from_s = place.time_s if name == place.sensor else 0
            if len(rows) == count or index == SENSORS_PER_PAGE - 1:
                return rows, _Place(name, from_s)
            if found := source(name):
                more, rest_s = report.page(name, found, from_s, count - len(rows))
                rows = [*rows, *more]
                if rest_s is not None:
                    return rows, _Place(name, rest_s)
        return rows, None

    sensor, _, time_s = (after or "@0").partition("@")
    return listing.answer(
        page,
        _Place(sensor, int(time_s)),
        key="aggregates",
        row=Aggregate,
        name=f"{record.name}-aggregates",
        spell=lambda place: f"{place.sensor}@{place.time_s}",
    )
