"""Reading what owners have stored. Any instance and thread may."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Engine, func, select

from hushwire.protocol.frames import Event, decode_event
from hushwire_fusion.records import FleetRecord, Round, WindowEstimate, serial
from hushwire_fusion.store.lookups import TIERS
from hushwire_fusion.store.schema import backlog, progress, rounds, sensors, windows


class SensorRecord(NamedTuple):
    name: str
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
            select(name, sensors.c.online, *(column for tier in TIERS for column in tier.latest))
            .where(sensors.c.fleet == fleet.id, ~sensors.c.retired)
            .where(name > after if after >= prefix else name >= prefix, name < prefix + "\x7f")
            .order_by(name)
            .limit(limit)
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query, {"slot": slot}).all()
        return [SensorRecord(row[0], row[1], _later(row[2:4], row[4:6])) for row in rows]

    def events(self, fleet: FleetRecord, sensor: int, first_slot: int, limit: int) -> list[Event]:
        parameters = {"fleet": fleet.id, "sensor": sensor, "slot": first_slot}
        with self._engine.connect() as connection:
            found = [connection.execute(tier.onwards.limit(limit), parameters).all() for tier in TIERS]
        return _in_order(row for rows in found for row in rows)[:limit]

    def events_around(self, fleet: FleetRecord, sensor: int, slots: range) -> list[Event]:
        """In order, events that include the one before and the one after each of `slots`.

        The work grows with the number of slots, however many events lie between them.
        """
        if not slots:
            return []
        parameters = {"fleet": fleet.id, "sensor": sensor, "slot": slots[0], "last": slots[-1]}
        found: list[Sequence[Any]] = []
        most = 2 * len(slots) + 2  # with more events than this, looking up each slot's two costs less
        with self._engine.connect() as connection:
            for tier in TIERS:
                if connection.execute(tier.scanned.offset(most).limit(1), parameters).first():
                    rows = connection.execute(tier.sought, parameters | {"step": slots.step}).all()
                    found += (side for row in rows for side in (row[1:3], row[3:5]))
                else:
                    found += connection.execute(tier.scanned, parameters).all()
        return _in_order(found)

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


def _in_order(rows: Iterable[Sequence[Any]]) -> list[Event]:
    """From pairs of slot and payload, some of which are empty or repeated."""
    found = (decode_event(payload, slot) for slot, payload in rows if payload)
    by_key = {(event.slot, serial(event.kind, event.boot, event.seq)): event for event in found}
    return [by_key[key] for key in sorted(by_key)]


def _later(waiting: Sequence[Any], settled: Sequence[Any]) -> Event | None:
    if waiting[0] == settled[0]:
        return _in_order([waiting, settled])[-1] if settled[1] else None
    slot, payload = max(side for side in (tuple(waiting), tuple(settled)) if side[1])
    return decode_event(payload, slot)


def _tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
