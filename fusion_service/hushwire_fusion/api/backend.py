"""What the routes work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, NamedTuple, Protocol

from fastapi import Depends, HTTPException, Path, Request

from hushwire.config import Name
from hushwire_fusion.query.latest import Snapshots
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.store.catalogue import Catalogue, Conflict
from hushwire_fusion.store.reader import Reader

FleetName = Annotated[Name, Path(examples=["greenhouse"])]


class Owner(Protocol):
    @property
    def problem(self) -> str | None: ...

    @property
    def owned(self) -> frozenset[str]: ...

    @property
    def clock_news(self) -> str | None: ...

    def nudge(self) -> None: ...


class Delivery(Protocol):
    """How one of the `[[outputs]]` is doing."""

    name: str
    problem: str | None
    sent: int
    rejected: int

    @property
    def behind_s(self) -> float: ...


@dataclass(frozen=True)
class Backend:
    catalogue: Catalogue
    reader: Reader
    owner: Owner
    clock: Callable[[], float]
    deliveries: Sequence[Delivery] = ()
    unapplied: dict[str, str] = field(default_factory=dict)
    """By fleet, why its table in the config was not applied at start."""

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.reader, self.clock)


class Sensor(NamedTuple):
    name: str
    number: int


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]


def named_fleet(fleet: FleetName, backend: TheBackend) -> FleetRecord:
    if record := backend.catalogue.fleet(fleet):
        return record
    raise HTTPException(404, f"there is no fleet named {fleet!r}")


TheFleet = Annotated[FleetRecord, Depends(named_fleet)]


def _sensor(
    fleet: TheFleet, sensor: Annotated[Name, Path(examples=["north-wall"])], backend: TheBackend
) -> Sensor:
    number = backend.reader.sensor_number(fleet, sensor)
    if number is None:
        raise HTTPException(404, f"fleet {fleet.name!r} has no sensor named {sensor!r}")
    return Sensor(sensor, number)


TheSensor = Annotated[Sensor, Depends(_sensor)]


def require_mode(fleet: FleetRecord, mode: str, advice: str) -> None:
    if fleet.schedule.settings.mode != mode:
        raise Conflict(f"fleet {fleet.name!r} sends {fleet.schedule.settings.mode}: {advice}")
