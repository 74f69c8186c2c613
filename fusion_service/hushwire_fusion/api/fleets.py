"""Routes that list, set up and steer fleets."""

import time
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Query

from hushwire.settings import FleetSettings
from hushwire_fusion.api import models
from hushwire_fusion.api.backend import Backend, FleetName, TheBackend, TheFleet, TheSensor, require_mode
from hushwire_fusion.query.times import iso_time
from hushwire_fusion.records import FleetRecord, Round
from hushwire_fusion.store.catalogue import Conflict

router = APIRouter(prefix="/v1/fleets", tags=["fleets"])

COMMAND_TIMEOUT_S = 5.0
_EXAMPLES = [{"period_s": 60, "unit": "°C", "budget": 0.1}, {"mode": "sums", "period_s": 1, "window": 4}]


@router.get("")
def list_fleets(
    backend: TheBackend, retired: Annotated[bool, Query(description="List the retired ones instead.")] = False
) -> list[models.Fleet]:
    """Every fleet, by name."""
    return descriptions(backend, backend.catalogue.fleets(retired=retired))


@router.get("/{fleet}")
def get_fleet(record: TheFleet, backend: TheBackend) -> models.Fleet:
    """A fleet's settings and counters."""
    return descriptions(backend, [record])[0]


@router.put("/{fleet}")
def put_fleet(
    fleet: FleetName, settings: Annotated[FleetSettings, Body(examples=_EXAMPLES)], backend: TheBackend
) -> models.Fleet:
    """Set a fleet up, or replace its settings. `mode`, `window`, `method` and `weights` cannot change."""
    record = backend.catalogue.put(fleet, settings, backend.clock())
    backend.owner.nudge()
    return descriptions(backend, [record])[0]


@router.patch("/{fleet}")
def change_fleet(
    record: TheFleet,
    changes: Annotated[FleetSettings, Body(examples=[{"budget": 0.05}])],
    backend: TheBackend,
) -> models.Fleet:
    """Change the settings that the body names, and keep the rest."""
    _require_active(record)
    amended = backend.catalogue.amend(record, changes.model_dump(exclude_unset=True), backend.clock())
    backend.owner.nudge()
    return descriptions(backend, [amended])[0]


@router.delete("/{fleet}", status_code=204)
def retire_fleet(record: TheFleet, backend: TheBackend) -> None:
    """Stop serving a fleet. Its history stays, and PUT brings it back."""
    backend.catalogue.retire(record)
    backend.owner.nudge()


@router.delete("/{fleet}/sensors/{sensor}", status_code=204)
def retire_sensor(record: TheFleet, sensor: TheSensor, backend: TheBackend) -> None:
    """Take a sensor off the lists and free its name. Its history stays, and it returns if it speaks again."""
    command_owner(backend, record, "retire_sensor", sensor.name)


@router.get("/{fleet}/rounds")
def list_rounds(
    record: TheFleet,
    backend: TheBackend,
    before: Annotated[int | None, Query(ge=0, lt=2**63, description="Only earlier epochs.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> models.Rounds:
    """Threshold rounds, the newest first."""
    rounds = backend.reader.rounds(record, before=before, limit=limit + 1)
    return models.Rounds(
        rounds=[_round(record, round_) for round_ in rounds[:limit]],
        next=rounds[limit - 1].epoch if len(rounds) > limit else None,
    )


@router.post("/{fleet}/rounds", status_code=201)
def open_round(
    record: TheFleet,
    backend: TheBackend,
    length_slots: Annotated[
        int | None, Query(ge=1, le=60_000, description="How long sensors have to answer.")
    ] = None,
) -> models.Round:
    """Open a round now."""
    require_mode(record, "events", "it has no threshold to agree on")
    command_owner(backend, record, "open_round", length_slots)
    return _round(record, backend.reader.rounds(record, limit=1)[0])


def _require_active(fleet: FleetRecord) -> None:
    if fleet.retired:
        raise Conflict(f"fleet {fleet.name!r} is retired")


def command_owner(backend: Backend, fleet: FleetRecord, kind: str, argument: object) -> None:
    """Leave a command for the fleet's owner, which may be another instance, and wait until it is done."""
    _require_active(fleet)
    command = backend.catalogue.command(fleet, kind, argument)
    backend.owner.nudge()
    deadline = time.monotonic() + COMMAND_TIMEOUT_S
    while backend.catalogue.is_pending(command):
        if time.monotonic() > deadline:
            raise HTTPException(503, "no instance serves this fleet just now; the request waits for one")
        time.sleep(0.02)


def descriptions(backend: Backend, fleets: list[FleetRecord]) -> list[models.Fleet]:
    """Finding twins scans every enrolment, so it is done once for all the fleets."""
    twins = backend.reader.agents.twins(backend.clock())
    return [_description(backend, fleet, twins) for fleet in fleets]


def _description(backend: Backend, fleet: FleetRecord, twins: dict[str, set[str]]) -> models.Fleet:
    progress = backend.reader.progress(fleet)
    thresholds = (round_.threshold for round_ in backend.reader.rounds(fleet, limit=10))
    warning = (
        progress.state.get("warning") or backend.unapplied.get(fleet.name) or _twins_warning(fleet, twins)
    )
    return models.Fleet(
        name=fleet.name,
        mode=fleet.schedule.settings.mode,
        settings=fleet.schedule.settings,
        origin=_slot_time(fleet, 0),
        retired=fleet.retired,
        sensors=progress.sensors,
        online=0 if fleet.retired else progress.online,
        threshold=next((threshold for threshold in thresholds if threshold is not None), None),
        backlog=progress.backlog,
        warning=warning or None,
        counters={"messages": 0, "readings": 0, "malformed": 0}
        | {name: round(count) for name, count in progress.counters.items()},
    )


def _twins_warning(fleet: FleetRecord, twins: dict[str, set[str]]) -> str:
    names = ", ".join(sorted(repr(agent) for agent, fleets in twins.items() if fleet.name in fleets)[:10])
    return names and f"two agents have used one name within the last day, and the later is refused: {names}"


def _round(fleet: FleetRecord, round_: Round) -> models.Round:
    return models.Round(
        opened=_slot_time(fleet, round_.opened_slot),
        deadline=_slot_time(fleet, round_.deadline_slot),
        closed=None if round_.closed_slot is None else _slot_time(fleet, round_.closed_slot),
        epoch=round_.epoch,
        threshold=round_.threshold,
        expected=round_.expected,
        answers=round_.answers,
        late=round_.late,
        wild=list(round_.wild),
    )


def _slot_time(fleet: FleetRecord, slot: int) -> str:
    era = fleet.era(slot)
    return iso_time(era.time_s(slot), era.period_s)
