"""Routes that show and change what operators say about a sensor."""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import Field

from hushwire.config import Name
from hushwire_fusion.api.backend import TheBackend, TheFleet, TheSensor, require_mode
from hushwire_fusion.api.fleets import command_owner
from hushwire_fusion.store.catalogue import Conflict
from hushwire_fusion.store.sensor_settings import SensorSettings

router = APIRouter(prefix="/v1/fleets/{fleet}/sensors/{sensor}", tags=["fleets"])


class Sensor(SensorSettings):
    """A sensor's own settings. Where it has no limit, its fleet's applies."""

    name: str = Field(examples=["north-wall"])


class SensorChanges(SensorSettings):
    name: Name | None = Field(default=None, description="A new name. The history and the settings follow it.")


@router.get("")
def get_sensor(record: TheFleet, sensor: TheSensor, backend: TheBackend) -> Sensor:
    """A sensor's label, location and limits."""
    settings = backend.catalogue.sensors.settings(record, sensor.name)
    return Sensor(name=sensor.name, **settings.model_dump())


@router.patch("")
def change_sensor(
    record: TheFleet,
    sensor: TheSensor,
    changes: Annotated[SensorChanges, Body(examples=[{"label": "Freezer 2", "alarm_above": -15}])],
    backend: TheBackend,
) -> Sensor:
    """Change the settings that the body names, and keep the rest. Null clears one."""
    if changes.alarm_above is not None or changes.alarm_below is not None:
        require_mode(record, "events", "its sensors have no readings to compare with a limit")
    name = changes.name or sensor.name
    if name != sensor.name:
        require_mode(record, "events", "its sensors have no history to keep, so rename them in the agent")
        if backend.reader.sensor_number(record, name) is not None:
            raise Conflict(f"fleet {record.name!r} has a sensor named {name!r}, if only a retired one")
    settings = changes.model_dump(exclude_unset=True, exclude={"name"})
    if settings:
        backend.catalogue.sensors.amend(record, sensor.name, settings)
        backend.owner.nudge()
    if name != sensor.name:
        command_owner(backend, record, "rename_sensor", [sensor.name, name])
        if backend.reader.sensor_number(record, name) != sensor.number:
            raise Conflict(f"an agent still uses the name {name!r} for another sensor")
    return get_sensor(record, sensor._replace(name=name), backend)
