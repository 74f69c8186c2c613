"""Routes that show and change what operators say about a sensor."""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import Field

from hushwire_fusion.api.backend import TheBackend, TheFleet, TheSensor, require_mode
from hushwire_fusion.store.sensor_settings import SensorSettings

router = APIRouter(prefix="/v1/fleets/{fleet}/sensors/{sensor}", tags=["fleets"])


class Sensor(SensorSettings):
    """A sensor's own settings. Where it has no limit, its fleet's applies."""

    name: str = Field(examples=["north-wall"])


@router.get("")
def get_sensor(record: TheFleet, sensor: TheSensor, backend: TheBackend) -> Sensor:
    """A sensor's label, location and limits."""
    settings = backend.catalogue.sensors.settings(record, sensor.name)
    return Sensor(name=sensor.name, **settings.model_dump())


@router.patch("")
def change_sensor(
    record: TheFleet,
    sensor: TheSensor,
    changes: Annotated[SensorSettings, Body(examples=[{"label": "Freezer 2", "alarm_above": -15}])],
    backend: TheBackend,
) -> Sensor:
    """Change the settings that the body names, and keep the rest. Null clears one."""
    if changes.alarm_above is not None or changes.alarm_below is not None:
        require_mode(record, "events", "its sensors have no readings to compare with a limit")
    backend.catalogue.sensors.amend(record, sensor.name, changes.model_dump(exclude_unset=True))
    backend.owner.nudge()
    return get_sensor(record, sensor, backend)
