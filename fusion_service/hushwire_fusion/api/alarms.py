"""The route that lists alarms."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from hushwire.config import Name
from hushwire_fusion.api.backend import TheBackend, named_fleet
from hushwire_fusion.api.listing import ALSO_CSV, Rows, TheListing
from hushwire_fusion.query.alarms import Alarm, shown

router = APIRouter(tags=["alarms"])


class Alarms(BaseModel):
    alarms: list[Alarm]
    next: str | None = Field(description="Give this as `before` for the next page.")


@router.get("/v1/alarms", response_model=Alarms, responses=ALSO_CSV)
def list_alarms(
    *,
    backend: TheBackend,
    listing: TheListing,
    state: Annotated[Literal["open", "closed"] | None, Query(description="By default, both.")] = None,
    fleet: Name | None = None,
    sensor: Name | None = None,
    agent: Name | None = None,
    before: Annotated[int | None, Query(ge=0, lt=2**31, description="Only those after this id.")] = None,
) -> Response:
    """Open and past alarms, the latest to open first."""
    if fleet:
        named_fleet(fleet, backend)
    is_open = None if state is None else state == "open"

    def page(cursor: int | None, count: int) -> tuple[Rows, int | None]:
        found = backend.reader.alarms.page(
            is_open=is_open, fleet=fleet, sensor=sensor, agent=agent, before=cursor, limit=count + 1
        )
        return list(map(shown, found[:count])), found[count - 1].alarm.id if len(found) > count else None

    return listing.answer(page, before, key="alarms", row=Alarm, name="alarms", spell=str)
