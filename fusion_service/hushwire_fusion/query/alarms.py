"""An alarm as REST and webhooks show it."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from hushwire_fusion.query.times import Time, iso_time
from hushwire_fusion.records import AlarmKind
from hushwire_fusion.store.alarms import Named


class Alarm(TypedDict):
    """One episode of readings past a limit, of failed reads, or of a device's silence."""

    id: int
    fleet: Annotated[str, Field(description="For a silent device, its first.", examples=["freezers"])]
    sensor: Annotated[str | None, Field(description="Null for a silent device.", examples=["chest-2"])]
    agent: Annotated[str, Field(examples=["shop"])]
    kind: AlarmKind
    limit: Annotated[float | None, Field(examples=[-15])]
    value: Annotated[float | None, Field(description="The worst reading so far.", examples=[-11.5])]
    opened: Time
    closed: Annotated[Time | None, Field(description="When it was good again. Null while it is open.")]
    unit: Annotated[str, Field(examples=["°C"])]
    label: str | None
    location: str | None


def shown(named: Named) -> Alarm:
    alarm, period_s = named.alarm, named.period_s
    return {
        "id": alarm.id or 0,
        "fleet": named.fleet,
        "sensor": named.sensor,
        "agent": alarm.agent,
        "kind": alarm.kind,
        "limit": alarm.limit,
        "value": alarm.value,
        "opened": iso_time(alarm.opened_us / 1e6, period_s),
        "closed": None if alarm.is_open else iso_time((alarm.ended_us or 0) / 1e6, period_s),
        "unit": named.unit,
        "label": named.label,
        "location": named.location,
    }
