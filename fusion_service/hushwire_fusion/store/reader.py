"""Reading what owners have stored. Any instance and thread may."""

from bisect import bisect_left
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Engine, bindparam, func, select

from hushwire.wire import Event, decode_event
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.rounds import Round
from hushwire_fusion.store.schema import backlog, events, progress, rounds, sensors, windows
from hushwire_fusion.sums import WindowEstimate

_SLOT = bindparam("slot", type_=BigInteger)
_OF_SENSOR = (events.c.fleet == bindparam("fleet"), events.c.sensor == bindparam("sensor"))
_FROM_SLOT = (
    select(events.c.slot, events.c.payload)
    .where(*_OF_SENSOR, events.c.slot >= _SLOT)
    .order_by(events.c.slot, events.c.serial)
    .limit(bindparam("limit"))
)
_FROM_EVENT_BEFORE = (
    select(events.c.slot, events.c.serial, events.c.payload)
    .where(
        *_OF_SENSOR,
        events.c.slot
        >= func.coalesce(
            select(func.max(events.c.slot))
            .where(*_OF_SENSOR, events.c.slot <= _SLOT)
            .correlate(None)
            .scalar_subquery(),
            _SLOT,
        ),
    )
    .order_by(events.c.slot, events.c.serial)
    .limit(bindparam("limit"))
)
_LATEST = (
    select(events.c.payload)
    .where(events.c.fleet == sensors.c.fleet, events.c.sensor == sensors.c.number, events.c.slot <= _SLOT)
    .order_by(events.c.slot.desc(), events.c.serial.desc())
    .limit(1)
    .scalar_subquery()
)


class SensorRecord(NamedTuple):
    name: str
    agent: str
    online: bool
    latest: Event | None


class Progress(NamedTuple):
    sensors: int
    online: int
    backlog: int
    counters: dict[str, int]
    state: dict[str, Any]


class Reader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def progress(self, fleet: FleetRecord) -> Progress:
        enrolled = select(func.count(), func.count().filter(sensors.c.online)).where(
            sensors.c.fleet == fleet.id, ~sensors.c.retired
        )
        waiting = select(func.count()).where(backlog.c.fleet == fleet.id)
        saved = select(progress.c.counters, progress.c.state).where(progress.c.fleet == fleet.id)
        with self._engine.connect() as connection:
            total, online = connection.execute(enrolled).one()
            counters, state = connection.execute(saved).one()
            return Progress(total, online, connection.execute(waiting).scalar_one(), counters, state or {})

    def sensor_number(self, fleet: FleetRecord, name: str) -> int | None:
        query = select(sensors.c.number).where(sensors.c.fleet == fleet.id, sensors.c.name == name)
        with self._engine.connect() as connection:
            return connection.execute(query).scalar()

    def sensors(
        self, fleet: FleetRecord, slot: int, *, after: str = "", prefix: str = "", limit: int | None = None
    ) -> list[SensorRecord]:
        """Sensors that are not retired, by name, each with its latest event up to `slot`."""
        name = sensors.c.name
        query = (
            select(name, sensors.c.agent, sensors.c.online, _LATEST)
            .where(sensors.c.fleet == fleet.id, ~sensors.c.retired)
            .where(name > after if after >= prefix else name >= prefix, name < prefix + "\x7f")
            .order_by(name)
            .limit(limit)
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query, {"slot": slot}).all()
        return [
            SensorRecord(name, agent, online, decode_event(payload, slot) if payload else None)
            for name, agent, online, payload in rows
        ]

    def events(self, fleet: FleetRecord, sensor: int, first_slot: int, limit: int) -> list[Event]:
        parameters = {"fleet": fleet.id, "sensor": sensor, "slot": first_slot, "limit": limit}
        with self._engine.connect() as connection:
            return [
                decode_event(payload, slot) for slot, payload in connection.execute(_FROM_SLOT, parameters)
            ]

    def events_around(self, fleet: FleetRecord, sensor: int, slots: range) -> list[Event]:
        """In order, events that include the one before and the one after each of `slots`.

        The work grows with the number of slots, however many events lie between them.
        """
        found: dict[tuple[int, int], Event] = {}
        parameters = {"fleet": fleet.id, "sensor": sensor, "limit": 8 if slots.step > 200 else 256}
        with self._engine.connect() as connection:
            while slots:
                rows = connection.execute(_FROM_EVENT_BEFORE, parameters | {"slot": slots[0]}).all()
                found.update(((slot, serial), decode_event(payload, slot)) for slot, serial, payload in rows)
                if len(rows) < parameters["limit"]:
                    break
                slots = slots[max(1, bisect_left(slots, rows[-1].slot)) :]
        return list(found.values())

    def rounds(self, fleet: FleetRecord, *, before: int | None = None, limit: int) -> list[Round]:
        """The newest first."""
        query = select(rounds.c.record).where(rounds.c.fleet == fleet.id).order_by(rounds.c.epoch.desc())
        if before is not None:
            query = query.where(rounds.c.epoch < before)
        with self._engine.connect() as connection:
            return [Round(**_tuples(record)) for record in connection.scalars(query.limit(limit))]

    def windows(self, fleet: FleetRecord, numbers: list[int]) -> dict[int, WindowEstimate]:
        query = select(windows.c.record).where(windows.c.fleet == fleet.id, windows.c.number.in_(numbers))
        with self._engine.connect() as connection:
            return {
                record["window"]: WindowEstimate(**_tuples(record)) for record in connection.scalars(query)
            }

    def latest_window(self, fleet: FleetRecord, up_to: int) -> WindowEstimate | None:
        query = select(windows.c.record).where(windows.c.fleet == fleet.id, windows.c.number <= up_to)
        with self._engine.connect() as connection:
            record = connection.scalar(query.order_by(windows.c.number.desc()).limit(1))
        return WindowEstimate(**_tuples(record)) if record else None


def _tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
