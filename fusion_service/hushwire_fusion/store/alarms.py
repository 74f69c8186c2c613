"""Alarms, the log of their openings and closings, and how far each webhook has come in that log."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Engine,
    ScalarSelect,
    Select,
    bindparam,
    delete,
    func,
    select,
    tuple_,
    update,
)

from hushwire_fusion.records import Alarm, AlarmKind
from hushwire_fusion.series import RunRow
from hushwire_fusion.store import bulk
from hushwire_fusion.store.schema import (
    AHEAD_US,
    SETTINGS_OF_SENSOR,
    alarm_events,
    alarms,
    fleets,
    may_be_live,
    runs,
    sensor_settings,
    sensors,
    webhook_cursors,
)

_SENSORS_PER_QUERY = 2000
_ANY_FLEET = 0
"""A webhook's cursor for the fleets that have none yet: the end of the log when it was first configured."""

_ALARMS = select(*alarms.c[tuple(field.name for field in fields(Alarm))])
_IS_OPEN = alarms.c.is_open == True  # noqa: E712  SQLite uses an index only for a comparison
_NAMED = (
    select(alarms, fleets.c.name.label("fleet_name"), fleets.c.settings, sensors.c.name.label("sensor_name"))
    .add_columns(*sensor_settings.c["label", "location"])
    .join_from(alarms, fleets, fleets.c.id == alarms.c.fleet)
    .outerjoin(sensors, (sensors.c.fleet == alarms.c.fleet) & (sensors.c.number == alarms.c.sensor))
    .outerjoin(sensor_settings, SETTINGS_OF_SENSOR)
)


class Named(NamedTuple):
    """An alarm, with what operators call its fleet and sensor."""

    alarm: Alarm
    fleet: str
    sensor: str | None
    label: str | None
    location: str | None
    unit: str
    period_s: float


class Event(NamedTuple):
    id: int
    fleet: int
    is_opening: bool
    named: Named


def of_sensor() -> ScalarSelect[Any]:
    """For a query of sensors, the kind of each one's latest open alarm."""
    own = alarms.c.fleet == sensors.c.fleet, alarms.c.sensor == sensors.c.number
    latest = select(alarms.c.kind).where(_IS_OPEN, *own).order_by(alarms.c.last_us.desc())
    return latest.limit(1).scalar_subquery()


def of_agent() -> ColumnElement[bool]:
    """For a query of sensors, whether each one's agent is silent."""
    return sensors.c.agent.in_(select(alarms.c.agent).where(_IS_OPEN, alarms.c.sensor.is_(None)))


def close_all(connection: Connection, fleet: int) -> None:
    """For a retired fleet, which has no owner to do it or to tell a webhook."""
    ended_us = func.coalesce(alarms.c.ended_us, alarms.c.last_us)
    connection.execute(
        update(alarms).where(_IS_OPEN, alarms.c.fleet == fleet).values(is_open=False, ended_us=ended_us)
    )


def delete_old(connection: Connection, fleet: int, cutoff_us: int, limit: int) -> int:
    """At most `limit` of those that closed before the cutoff. Returns how many."""
    old = select(alarms.c.id).where(alarms.c.fleet == fleet, ~alarms.c.is_open, alarms.c.ended_us < cutoff_us)
    if ids := connection.scalars(old.limit(limit)).all():
        logged = alarm_events.c.fleet == fleet, alarm_events.c.alarm.in_(ids)
        connection.execute(delete(alarm_events).where(*logged))
        connection.execute(delete(alarms).where(alarms.c.id.in_(ids)))
    return len(ids)


class AlarmWriter:
    """Works in the owner's transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def open(self, fleet: int, *, silent_agent: str | None = None) -> list[Alarm]:
        query = _ALARMS.where(_IS_OPEN, alarms.c.fleet == fleet)
        if silent_agent:
            query = query.where(alarms.c.sensor.is_(None), alarms.c.agent == silent_agent)
        return [Alarm(*row) for row in self._connection.execute(query)]

    def near(self, fleet: int, numbers: Collection[int], since_us: int) -> list[Alarm]:
        """These sensors' alarms that are open, or ended since then."""
        found: list[Alarm] = []
        for page in _pages(numbers):
            own = _ALARMS.where(alarms.c.fleet == fleet, alarms.c.sensor.in_(page))
            recent = own.where(~alarms.c.is_open, alarms.c.ended_us >= since_us)
            found += (Alarm(*row) for row in self._connection.execute(own.where(_IS_OPEN).union_all(recent)))
        return found

    def latest_runs(self, fleet: int, numbers: Collection[int], now_us: int) -> list[RunRow]:
        """Of each sensor that has any, the one that its present estimate rests on."""
        live = runs.c.fleet == sensors.c.fleet, runs.c.sensor == sensors.c.number, may_be_live(fleet)
        is_past = runs.c.last_us <= bindparam("until", now_us + AHEAD_US, BigInteger)
        last_us = select(func.max(runs.c.last_us)).where(*live, is_past).correlate(sensors)
        query = select(*runs.c[RunRow._fields]).where(sensors.c.fleet == fleet, *live)
        query = query.where(runs.c.last_us == last_us.scalar_subquery()).order_by(runs.c.sent_us)
        return list(
            {
                row.sensor: RunRow(*row)
                for page in _pages(numbers)
                for row in self._connection.execute(query.where(sensors.c.number.in_(page)))
            }.values()
        )

    def save(self, fleet: int, revised: Sequence[Alarm], stored: Iterable[Alarm] = ()) -> None:
        """Write what differs from `stored`, and log each opening and closing."""
        before = {alarm.id: alarm for alarm in stored}
        changed = [alarm for alarm in revised if alarm.id is not None and alarm != before[alarm.id]]
        events = [(alarm.id, False) for alarm in changed if before[alarm.id].is_open and not alarm.is_open]
        if changed:
            change = update(alarms).where(alarms.c.id == bindparam("of_alarm"))
            self._connection.execute(change, [_values(alarm) | {"of_alarm": alarm.id} for alarm in changed])
        if new := sorted((alarm for alarm in revised if alarm.id is None), key=lambda a: a.opened_us):
            # SQLite has RETURNING only from 3.35. Ids rise, and no one else adds to this fleet's alarms.
            last = self._connection.scalar(select(func.max(alarms.c.id))) or 0
            self._connection.execute(alarms.insert().values(fleet=fleet), list(map(_values, new)))
            added = select(*alarms.c["id", "is_open"]).where(alarms.c.id > last, alarms.c.fleet == fleet)
            for number, is_open in self._connection.execute(added.order_by(alarms.c.id)).all():
                events += [(number, True)] if is_open else [(number, True), (number, False)]
        if events:
            rows = [{"fleet": fleet, "alarm": number, "is_opening": opens} for number, opens in events]
            self._connection.execute(alarm_events.insert(), rows)


class AlarmReader:
    """Any instance and thread may use this."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def page(
        self,
        *,
        is_open: bool | None,
        fleet: str | None,
        sensor: str | None,
        agent: str | None = None,
        before: int | None,
        limit: int,
    ) -> list[Named]:
        """The latest to open first. `before` is an alarm's id."""
        wanted = {
            alarms.c.is_open: is_open,
            fleets.c.name: fleet,
            sensors.c.name: sensor,
            alarms.c.agent: agent,
        }
        query = _NAMED.where(*(column == value for column, value in wanted.items() if value is not None))
        order = alarms.c["opened_us", "id"]
        with self._engine.connect() as connection:
            if before is not None:
                opened_us = connection.scalar(select(alarms.c.opened_us).where(alarms.c.id == before))
                query = query.where(tuple_(*order) < (opened_us or 0, before))
            rows = connection.execute(query.order_by(*(column.desc() for column in order)).limit(limit))
            return list(map(_named, rows.mappings()))

    def count_open(self, fleet: int) -> dict[AlarmKind, int]:
        query = select(alarms.c.kind, func.count()).where(_IS_OPEN, alarms.c.fleet == fleet)
        with self._engine.connect() as connection:
            return dict(connection.execute(query.group_by(alarms.c.kind)).all())


class AlarmLog:
    """One webhook's place in the log.

    It has a cursor for each fleet, since only within a fleet are events committed in the order of their ids.
    """

    def __init__(self, engine: Engine, output: str) -> None:
        self._engine, self._output = engine, output
        with engine.begin() as connection:
            end = connection.scalar(select(func.max(alarm_events.c.id))) or 0
            bulk.insert(connection, webhook_cursors, _ANY_FLEET, [(output, end)], replace=False)

    def owed(self, fleet_names: Collection[str], limit: int) -> list[Event]:
        """The oldest first."""
        sent = func.coalesce(self._cursor(fleets.c.id), self._cursor(_ANY_FLEET))
        of_fleet = select(alarm_events.c.id).where(alarm_events.c.fleet == fleets.c.id)
        last = of_fleet.order_by(alarm_events.c.id.desc()).limit(1).scalar_subquery()
        events: list[Event] = []
        with self._engine.connect() as connection:
            for fleet, name, after in connection.execute(
                select(fleets.c.id, fleets.c.name, sent).where(last > sent)
            ).all():
                if name in fleet_names:
                    rows = connection.execute(_events(fleet, after).limit(limit)).mappings()
                    events += (Event(row["event"], fleet, row["is_opening"], _named(row)) for row in rows)
        return sorted(events, key=lambda event: event.id)[:limit]

    def advance(self, event: Event) -> None:
        with self._engine.begin() as connection:
            bulk.insert(connection, webhook_cursors, event.fleet, [(self._output, event.id)], replace=True)

    def _cursor(self, fleet: ColumnElement[int] | int) -> ScalarSelect[Any]:
        own = webhook_cursors.c.fleet == fleet, webhook_cursors.c.output == self._output
        return select(webhook_cursors.c.event).where(*own).scalar_subquery()


def _events(fleet: int, after: int) -> Select[Any]:
    query = _NAMED.add_columns(alarm_events.c.id.label("event"), alarm_events.c.is_opening)
    query = query.join(alarm_events, alarm_events.c.alarm == alarms.c.id)
    return query.where(alarm_events.c.fleet == fleet, alarm_events.c.id > after).order_by(alarm_events.c.id)


def _named(row: Any) -> Named:
    alarm, settings = Alarm(*(row[field.name] for field in fields(Alarm))), row["settings"]
    captions = (row[key] for key in ("fleet_name", "sensor_name", "label", "location"))
    return Named._make([alarm, *captions, settings["unit"], settings["period_s"]])


def _values(alarm: Alarm) -> dict[str, Any]:
    return {key: value for key, value in asdict(alarm).items() if key != "id"}


def _pages(numbers: Collection[int]) -> Iterator[list[int]]:
    ordered = sorted(numbers)
    return (ordered[i : i + _SENSORS_PER_QUERY] for i in range(0, len(ordered), _SENSORS_PER_QUERY))
