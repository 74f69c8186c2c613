"""Setting up and retiring fleets, and leaving commands for their owners. Any instance and thread may."""

import math
from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy import Connection, Engine, Insert, RowMapping, delete, func, select, update

from hushwire.config import checked
from hushwire.errors import InputError
from hushwire.settings import FleetSettings, Schedule
from hushwire_fusion.records import Era, FleetRecord
from hushwire_fusion.store import alarms
from hushwire_fusion.store.database import exclusively
from hushwire_fusion.store.schema import commands, fleets, progress
from hushwire_fusion.store.sensor_settings import SensorCatalogue

MOST_FLEETS = 1000
HANDOVER_S = 600
"""Between two eras so much time's slot numbers are left out: agents use the old ones until they hear."""


class Conflict(InputError):
    """A well-formed request that the present state does not allow."""


def fleet_record(row: RowMapping) -> FleetRecord:
    # Weights were checked when they were stored, and checking a large table would slow every request.
    weights = row["settings"].get("weights")
    settings = checked(FleetSettings, row["settings"] | {"weights": None}, "stored settings")
    settings = settings.model_copy(update={"weights": weights and tuple(map(tuple, weights))})
    schedule = Schedule.model_construct(settings=settings, origin_s=row["origin_s"])
    eras = tuple(Era(**era) for era in row["eras"] or ())
    return FleetRecord(row["id"], row["name"], schedule, row["retired"], eras)


class Catalogue:
    def __init__(self, engine: Engine, most_fleets: int = MOST_FLEETS) -> None:
        self._engine, self._most_fleets = engine, most_fleets
        self.sensors = SensorCatalogue(engine)

    def fleets(self, *, retired: bool = False) -> list[FleetRecord]:
        """A fleet whose stored settings are unusable is left out. Its owner logs why."""
        query = select(fleets).where(fleets.c.retired == retired).order_by(fleets.c.name)
        found = []
        with self._engine.connect() as connection:
            for row in connection.execute(query).mappings():
                with suppress(InputError):
                    found.append(fleet_record(row))
        return found

    def fleet(self, name: str) -> FleetRecord | None:
        with self._engine.connect() as connection:
            row = _row(connection, name)
        return fleet_record(row) if row else None

    def put(self, name: str, settings: FleetSettings, now: float) -> FleetRecord:
        """Set a fleet up, replace its settings, or bring it back from retirement. Raises Conflict."""
        with exclusively(self._engine) as connection:
            return self._put(connection, name, settings, now)

    def configure(self, name: str, table: FleetSettings, now: float) -> FleetRecord:
        """Apply the config's table: set the keys that it has, and reset those that it has lost.

        A table that has not changed is not applied again, so a restart undoes nothing that was done since.
        """
        given = table.model_dump(mode="json", exclude_unset=True)
        with exclusively(self._engine) as connection:
            row = _row(connection, name)
            if row and row["configured"] == given:
                return fleet_record(row)
            if row and not row["retired"]:
                kept = {k: v for k, v in row["settings"].items() if k not in (row["configured"] or ())}
                table = checked(FleetSettings, kept | given, "with its stored settings")
            fleet = self._put(connection, name, table, now)
            connection.execute(update(fleets).where(fleets.c.id == fleet.id).values(configured=given))
            return fleet

    def amend(self, fleet: FleetRecord, changes: Mapping[str, object], now: float) -> FleetRecord:
        """Change some settings and keep the rest, whatever else is being changed meanwhile."""
        with exclusively(self._engine) as connection:
            stored = connection.execute(select(fleets).where(fleets.c.id == fleet.id)).mappings().one()
            settings = checked(FleetSettings, stored["settings"] | changes, "settings")
            return _revise(connection, fleet_record(stored), settings, now)

    def retire(self, fleet: FleetRecord) -> None:
        change = update(fleets).where(fleets.c.id == fleet.id)
        with exclusively(self._engine) as connection:
            connection.execute(change.values(retired=True, revision=fleets.c.revision + 1))
            connection.execute(delete(commands).where(commands.c.fleet == fleet.id))
            alarms.close_all(connection, fleet.id)

    def command(self, fleet: FleetRecord, kind: str, argument: object) -> int:
        order = commands.insert().values(fleet=fleet.id, kind=kind, argument=argument)
        with self._engine.begin() as connection:
            return _inserted(connection, order)

    def is_pending(self, command: int) -> bool:
        with self._engine.connect() as connection:
            return connection.scalar(select(commands.c.id).where(commands.c.id == command)) is not None

    def _put(self, connection: Connection, name: str, settings: FleetSettings, now: float) -> FleetRecord:
        row = _row(connection, name)
        old = fleet_record(row) if row else None
        if old and not old.retired:
            return _revise(connection, old, settings, now)
        self._check_room(connection)
        if old:
            change = update(fleets).where(fleets.c.id == old.id)
            if not _fixed_changes(old, settings):
                connection.execute(change.values(retired=False))
                return _revise(connection, old, settings, now)
            # Its data does not fit the new settings, so it keeps its history under another name.
            connection.execute(change.values(name=f"{name[:44]}.retired-{old.id}"))
        # Slots begin on whole periods of Unix time: a reading a minute is taken on the minute.
        origin_s = math.floor(now / settings.period_s) * settings.period_s
        creation = fleets.insert().values(
            name=name, settings=settings.model_dump(mode="json"), origin_s=origin_s, revision=0, retired=False
        )
        number = _inserted(connection, creation)
        connection.execute(progress.insert().values(fleet=number, counters={}))
        return FleetRecord(number, name, Schedule(settings=settings, origin_s=origin_s))

    def _check_room(self, connection: Connection) -> None:
        active = connection.execute(select(func.count()).where(~fleets.c.retired)).scalar_one()
        if active >= self._most_fleets:
            raise Conflict(f"the service has reached its limit of {self._most_fleets} fleets")


def _revise(connection: Connection, old: FleetRecord, settings: FleetSettings, now: float) -> FleetRecord:
    """A new period begins a new era, whose slots are numbered on from a whole window."""
    if keys := _fixed_changes(old, settings):
        raise Conflict(
            f"fleet {old.name!r}: {' and '.join(keys)} cannot change, as its history depends on that. "
            "Use another name, or retire the fleet first"
        )
    values: dict[str, object] = {"settings": settings.model_dump(mode="json")}
    old_period_s = old.schedule.settings.period_s
    if (period_s := settings.period_s) != old_period_s:
        position = max(old.schedule.position(now), old.eras[-1].first_slot)
        position += HANDOVER_S / min(period_s, old_period_s)
        first_slot = (math.floor(position / settings.window) + 1) * settings.window
        era = Era(first_slot, (math.floor(now / period_s) - first_slot) * period_s, period_s, now)
        values |= {"origin_s": era.origin_s, "eras": [each._asdict() for each in (*old.eras, era)]}
    change = update(fleets).where(fleets.c.id == old.id).values(**values, revision=fleets.c.revision + 1)
    connection.execute(change)
    return fleet_record(connection.execute(select(fleets).where(fleets.c.id == old.id)).mappings().one())


def _inserted(connection: Connection, insertion: Insert) -> int:
    """The new row's id. SQLite has RETURNING only from 3.35."""
    key = connection.execute(insertion).inserted_primary_key
    assert key is not None
    return int(key[0])


def _row(connection: Connection, name: str) -> RowMapping | None:
    return connection.execute(select(fleets).where(fleets.c.name == name)).mappings().first()


def _fixed_changes(old: FleetRecord, settings: FleetSettings) -> list[str]:
    return [key for key, value in old.schedule.settings.fixed.items() if settings.fixed[key] != value]
