"""What operators say about single sensors. It is kept by name, so it can be set before a sensor joins."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from sqlalchemy import Connection, Engine, delete, select, update

from hushwire.alarms import Limits
from hushwire.config import Strict, checked
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.store.database import exclusively
from hushwire_fusion.store.schema import fleets, sensor_settings

Caption = Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f\x7f]*$")]


class SensorSettings(Strict):
    label: Caption | None = Field(default=None, description="What people call it.", examples=["Freezer 2"])
    location: Caption | None = Field(default=None, description="Where it is.", examples=["Back room"])
    alarm_above: float | None = Field(default=None, description="Null takes the fleet's.", examples=[-15])
    alarm_below: float | None = Field(default=None, description="Null takes the fleet's.", examples=[None])

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        above, below = self.alarm_above, self.alarm_below
        if above is not None and below is not None and below > above:
            raise ValueError("alarm_below is over alarm_above, so every reading would be an alarm")
        return self


_KEYS = tuple(SensorSettings.model_fields)


class SensorCatalogue:
    """Any instance and thread may use this. A change raises the fleet's revision, so that its owner hears."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def settings(self, fleet: FleetRecord, name: str) -> SensorSettings:
        with self._engine.connect() as connection:
            return _settings(_row(connection, fleet.id, name))

    def amend(self, fleet: FleetRecord, name: str, changes: Mapping[str, object]) -> None:
        """Change some settings and keep the rest. Raises InputError."""
        with exclusively(self._engine) as connection:
            _store(connection, fleet.id, name, _row(connection, fleet.id, name) | dict(changes))

    def configure(self, fleet: FleetRecord, sensors: Mapping[str, SensorSettings]) -> None:
        """Apply the keys that have changed in the config, so that a restart undoes no operator's change."""
        with exclusively(self._engine) as connection:
            for name, settings in sensors.items():
                row, configured = _row(connection, fleet.id, name), settings.model_dump()
                before = row.get("configured") or {}
                if changes := {key: value for key, value in configured.items() if value != before.get(key)}:
                    _store(connection, fleet.id, name, row | changes | {"configured": configured})


def limits(connection: Connection, fleet: int) -> dict[str, Limits]:
    """By name, for the sensors that have a limit of their own."""
    above, below = sensor_settings.c["alarm_above", "alarm_below"]
    query = select(sensor_settings.c.name, above, below).where(
        sensor_settings.c.fleet == fleet, above.is_not(None) | below.is_not(None)
    )
    return {name: Limits(*own) for name, *own in connection.execute(query)}


def move(connection: Connection, fleet: int, old: str, new: str) -> None:
    """A renamed sensor takes its settings along. What the config said of each name stays with the name."""
    own, waiting = _row(connection, fleet, old), _row(connection, fleet, new)
    _store(connection, fleet, old, {"configured": own.get("configured")})
    _store(connection, fleet, new, own | {"configured": waiting.get("configured")} if own else waiting)


def _row(connection: Connection, fleet: int, name: str) -> dict[str, Any]:
    query = select(sensor_settings).filter_by(fleet=fleet, name=name)
    return dict(connection.execute(query).mappings().first() or {})


def _settings(row: Mapping[str, Any], where: str = "stored settings") -> SensorSettings:
    """An empty label or location is none."""
    return checked(SensorSettings, {key: row[key] for key in _KEYS if row.get(key, "") != ""}, where)


def _store(connection: Connection, fleet: int, name: str, row: Mapping[str, Any]) -> None:
    values = _settings(row, f"sensor {name!r}").model_dump() | {"configured": row.get("configured")}
    connection.execute(delete(sensor_settings).filter_by(fleet=fleet, name=name))
    connection.execute(sensor_settings.insert().values(fleet=fleet, name=name, **values))
    connection.execute(update(fleets).where(fleets.c.id == fleet).values(revision=fleets.c.revision + 1))
