"""What the routes work with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Protocol

from fastapi import Depends, HTTPException, Request

from hushwire.settings import Name
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.reader import Reader


class Owner(Protocol):
    @property
    def problem(self) -> str | None: ...

    def nudge(self) -> None: ...


@dataclass(frozen=True)
class Backend:
    catalogue: Catalogue
    reader: Reader
    owner: Owner
    clock: Callable[[], float]


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]


def _fleet(fleet: Name, backend: TheBackend) -> FleetRecord:
    if record := backend.catalogue.fleet(fleet):
        return record
    raise HTTPException(404, f"there is no fleet named {fleet!r}")


TheFleet = Annotated[FleetRecord, Depends(_fleet)]
