"""Reading what owners have stored. Any instance and thread may."""

from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Engine, ScalarSelect, Select, bindparam, cast, func, select

from hushwire.wire import Event, decode_event
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.rounds import Round
from hushwire_fusion.store.schema import backlog, events, progress, rounds, sensors, windows
from hushwire_fusion.sums import WindowEstimate

LONGEST_SCANNED_STEP = 16
"""Between slots that are further apart than this, looking each up costs less than reading every event."""

_SLOT, _LAST, _STEP = (bindparam(name, type_=BigInteger) for name in ("slot", "last", "step"))
_OF_SENSOR = (events.c.fleet == bindparam("fleet"), events.c.sensor == bindparam("sensor"))
_FROM_SLOT = (
    select(events.c.slot, events.c.payload)
    .where(*_OF_SENSOR, events.c.slot >= _SLOT)
    .order_by(events.c.slot, events.c.serial)
)


def _neighbour(
    slot: ColumnElement[int], *sensor: ColumnElement[bool], after: bool
) -> list[ScalarSelect[Any]]:
    """The slot and payload of the first event after `slot`, or else of the last one up to it."""
    order = [column if after else column.desc() for column in (events.c.slot, events.c.serial)]
    side = events.c.slot > slot if after else events.c.slot <= slot
    return [
        select(column)
        .where(*sensor, side)
        .order_by(*order)
        .limit(1)
        .correlate_except(events)
        .scalar_subquery()
        for column in (events.c.slot, events.c.payload)
    ]


def _neighbours_of_each_slot() -> Select[Any]:
    first = select(cast(_SLOT, BigInteger).label("slot")).cte("wanted", recursive=True)
    slot = first.union_all(select(first.c.slot + _STEP).where(first.c.slot < _LAST)).c.slot
    sides = (*_neighbour(slot, *_OF_SENSOR, after=False), *_neighbour(slot, *_OF_SENSOR, after=True))
    return select(slot, *sides).order_by(slot)


_LATEST = _neighbour(
    _SLOT, events.c.fleet == sensors.c.fleet, events.c.sensor == sensors.c.number, after=False
)
_SOUGHT = _neighbours_of_each_slot()
_SCANNED = (
    select(events.c.slot, events.c.payload)
    .where(
        *_OF_SENSOR,
        events.c.slot >= func.coalesce(_neighbour(_SLOT, *_OF_SENSOR, after=False)[0], _SLOT),
        events.c.slot <= func.coalesce(_neighbour(_LAST, *_OF_SENSOR, after=True)[0], _LAST),
    )
    .order_by(events.c.slot, events.c.serial)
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
        saved = select(progress.c.counters, progress.c.state, progress.c.fault).where(
            progress.c.fleet == fleet.id
        )
        with self._engine.connect() as connection:
            total, online = connection.execute(enrolled).one()
            counters, state, fault = connection.execute(saved).one()
            state = (state or {}) | ({"warning": fault} if fault else {})
            return Progress(total, online, connection.execute(waiting).scalar_one(), counters, state)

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
            select(name, sensors.c.agent, sensors.c.online, *_LATEST)
            .where(sensors.c.fleet == fleet.id, ~sensors.c.retired)
            .where(name > after if after >= prefix else name >= prefix, name < prefix + "\x7f")
            .order_by(name)
            .limit(limit)
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query, {"slot": slot}).all()
        return [
            SensorRecord(name, agent, online, decode_event(payload, heard) if payload else None)
            for name, agent, online, heard, payload in rows
        ]

    def events(self, fleet: FleetRecord, sensor: int, first_slot: int, limit: int) -> list[Event]:
        parameters = {"fleet": fleet.id, "sensor": sensor, "slot": first_slot}
        with self._engine.connect() as connection:
            rows = connection.execute(_FROM_SLOT.limit(limit), parameters).all()
        return [decode_event(payload, slot) for slot, payload in rows]

    def events_around(self, fleet: FleetRecord, sensor: int, slots: range) -> list[Event]:
        """In order, events that include the one before and the one after each of `slots`.

        The work grows with the number of slots, however many events lie between them.
        """
        if not slots:
            return []
        parameters = {"fleet": fleet.id, "sensor": sensor, "slot": slots[0], "last": slots[-1]}
        with self._engine.connect() as connection:
            if slots.step <= LONGEST_SCANNED_STEP:
                found = [tuple(row) for row in connection.execute(_SCANNED, parameters).all()]
            else:
                rows = connection.execute(_SOUGHT, parameters | {"step": slots.step}).all()
                found = list(dict.fromkeys(side for row in rows for side in (row[1:3], row[3:5])))
        return [decode_event(payload, slot) for slot, payload in found if payload]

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
