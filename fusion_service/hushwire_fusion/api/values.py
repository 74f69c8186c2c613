"""Routes that give values: now, and over time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from typing import Annotated

from fastapi import APIRouter, Query, Response

from hushwire.config import Name
from hushwire.errors import InputError
from hushwire_fusion.api import models
from hushwire_fusion.api.backend import TheBackend, TheFleet, TheSensor, require_mode
from hushwire_fusion.api.listing import ALSO_CSV, Listing, Rows, TheListing
from hushwire_fusion.api.time_range import TheTimeRange
from hushwire_fusion.query.grid import Clock, Grid, Piece
from hushwire_fusion.query.history import History
from hushwire_fusion.query.latest import Estimate, count_states, estimates, mentions
from hushwire_fusion.query.live import State
from hushwire_fusion.query.times import iso_time, iso_times, piece_times

router = APIRouter(prefix="/v1/fleets/{fleet}", tags=["values"])

MOST_EXPORTED_SLOTS = 10_000_000
_SLACK_US = 2
"""A time that was rounded for printing still names its reading."""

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
    search: Annotated[str, Query(max_length=64, description="Part of a name, label or location.")] = "",
    state: Annotated[list[State] | None, Query(description="Only these states.")] = None,
) -> Response:
    """Every sensor's value now, by name."""

    def is_wanted(after: str, estimate: Estimate) -> bool:
        name = estimate["sensor"]
        named = name > after and name.startswith(prefix or "") and mentions(estimate, search)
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

    history = History(backend.reader, record, sensor.number, wanted.now)

    def points(piece: Piece) -> list[models.Point]:
        return [
            {"time": time, "value": value, "bound": bound, "state": state, "confirmed": confirmed}
            for time, (value, bound, state, confirmed) in zip(
                piece_times(piece), history.points(piece), strict=True
            )
        ]

    grid = wanted.grid(history.clocks, step_s, listing.most_rows)
    return _series(listing, grid, points, models.Point, f"{record.name}-{sensor.name}")


@router.get("/sensors/{sensor}/readings", response_model=models.Readings, responses=ALSO_CSV)
def get_readings(
    record: TheFleet, sensor: TheSensor, wanted: TheTimeRange, listing: TheListing, backend: TheBackend
) -> Response:
    """A sensor's readings, without the gaps. With no `start`, from its first."""
    require_mode(record, "events", "ask for its signal")

    history = History(backend.reader, record, sensor.number, wanted.now)

    def page(start_us: int, count: int) -> tuple[Rows, int | None]:
        found = list(islice(history.readings(start_us, round(wanted.end_s * 1e6) + _SLACK_US), count + 1))
        rows: list[models.Reading] = []
        for period_s, group in groupby(found[:count], attrgetter("period_s")):
            readings = list(group)
            times = iso_times([reading.time_us / 1e6 for reading in readings], period_s)
            rows += [
                {"time": t, "value": r.value, "threshold": r.threshold}
                for t, r in zip(times, readings, strict=True)
            ]
        if not found[count:]:
            return rows, None
        last, following = found[count - 1 :]
        # In release 0.1 two boots could speak in one slot, and a cursor can only name a slot.
        return rows, following.time_us + (following.time_us == last.time_us) * round(last.period_s * 1e6)

    start_us = round(max(wanted.start_s or 0, 0) * 1e6) - _SLACK_US
    period_s = record.schedule.settings.period_s if len(record.eras) == 1 else 1e-6
    return listing.answer(
        page,
        start_us,
        key="readings",
        row=models.Reading,
        name=f"{record.name}-{sensor.name}-readings",
        spell=lambda us: iso_time(us / 1e6, period_s),
    )


@router.get("/signal", response_model=models.Signal, responses=ALSO_CSV)
def get_signal(
    record: TheFleet, wanted: TheTimeRange, listing: TheListing, backend: TheBackend, step_s: Step = None
) -> Response:
    """A sums fleet's signal, at each slot whose window has been solved. With no `start`, the latest page."""
    require_mode(record, "sums", "ask for a sensor's history")
    window = record.schedule.settings.window

    def points(piece: Piece) -> list[models.SignalPoint]:
        slots = piece.slots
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
            for slot, time in zip(slots, piece_times(piece), strict=True)
            if (result := results.get(slot // window)) and result.values
        ]

    clocks = [Clock(era.start_s, era.origin_s, era.period_s) for era in record.eras]
    if first_window := backend.reader.first_window(record):
        clocks[0] = clocks[0]._replace(start_s=clocks[0].time_s(first_window * window))
    last_clock = next((clock for clock in reversed(clocks) if clock.start_s <= wanted.end_s), clocks[0])
    last_slot = last_clock.last_slot(wanted.end_s)
    # The newest slots wait for their window to be solved, so a short page that ended now would be empty.
    if wanted.start_s is None and (latest := backend.reader.latest_window(record, last_slot // window)):
        slot = (latest.window + 1) * window - 1
        wanted = replace(wanted, end_s=min(wanted.end_s, record.era(slot).time_s(slot)))
    grid = wanted.grid(lambda _start, _end: clocks, step_s, listing.most_rows)
    return _series(listing, grid, points, models.SignalPoint, f"{record.name}-signal")


def _series(listing: Listing, grid: Grid, points: Callable[[Piece], Rows], row: type, name: str) -> Response:
    if listing.is_export and len(grid) > MOST_EXPORTED_SLOTS:
        raise InputError(
            f"this range has {len(grid):,} points, and one export holds {MOST_EXPORTED_SLOTS:,}: "
            "shorten it, or raise step_s"
        )

    def page(grid: Grid, count: int) -> tuple[Rows, Grid | None]:
        head, rest = grid.split(count)
        return [row for piece in head.pieces for row in points(piece)], rest or None

    def spell(rest: Grid) -> str:
        return piece_times(rest.split(1)[0].pieces[0])[0]

    return listing.answer(page, grid, key="points", row=row, name=name, spell=spell)
