"""Reading what owners have stored. Any instance and thread may."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Column, Engine, ScalarSelect, Select, bindparam, func, select

from hushwire.protocol.runs import Run, decode_run
from hushwire_fusion.records import AlarmKind, FleetRecord, Round, WindowEstimate
from hushwire_fusion.series import Series
from hushwire_fusion.store import alarms
from hushwire_fusion.store.agents import AgentReader
from hushwire_fusion.store.attendance import Attendance
from hushwire_fusion.store.readings import Readings, unpacked_readings
from hushwire_fusion.store.schema import (
    AHEAD_US,
    SETTINGS_OF_SENSOR,
    backlog,
    fleets,
    is_doubted,
    may_be_live,
    progress,
    rounds,
    runs,
    sensor_settings,
    sensors,
    windows,
)
from hushwire_fusion.store.wire1_events import Wire1Events

DOUBTED_CLOCK = "the service's clock was wrong, so this window's time is unknown"


def _of_latest(column: Column[Any]) -> ScalarSelect[Any]:
    named = runs.c.fleet == sensors.c.fleet, runs.c.sensor == sensors.c.number
    found = select(column).where(*named, runs.c.last_us <= bindparam("until", type_=BigInteger))
    found = found.where(may_be_live(bindparam("of_fleet")))
    return found.order_by(runs.c.last_us.desc(), runs.c.sent_us.desc()).limit(1).scalar_subquery()


_LATEST = (
    select(*sensors.c["name", "online", "agent", "heard_since_us"], *sensor_settings.c["label", "location"])
    .add_columns(alarms.of_sensor(), alarms.of_agent())
    .add_columns(*map(_of_latest, runs.c["last_us", "sent_us", "period_s", "payload"]))
    .outerjoin_from(sensors, sensor_settings, SETTINGS_OF_SENSOR)
    .where(sensors.c.fleet == bindparam("of_fleet"))
)
_LATEST_OF_ONE = _LATEST.where(sensors.c.number == bindparam("of_sensor"))
_NUMBER = select(sensors.c.number).filter_by(fleet=bindparam("of_fleet"), name=bindparam("of_name"))
_HEARD_SINCE = select(progress.c.heard_since_us).where(progress.c.fleet == bindparam("of_fleet"))


class Latest(NamedTuple):
    """A sensor, and the last slot of its latest run if it has any."""

    name: str
    online: bool
    last_us: int
    period_s: float
    run: Run | None
    agent: str | None = None
    label: str | None = None
    location: str | None = None
    alarm: AlarmKind | None = None
    is_silent: bool = False
    heard: bool = True
    """Whether the fleet's owner has been ingesting ever since the run was sent."""


class Progress(NamedTuple):
    sensors: int
    online: int
    backlog: int
    counters: dict[str, float]
    state: dict[str, Any]


class Reader:
    """With no `attendance`, what is stored is taken to be up to date."""

    def __init__(self, engine: Engine, attendance: Attendance | None = None) -> None:
        self._engine, self._attendance = engine, attendance
        self.agents = AgentReader(engine)
        self.alarms = alarms.AlarmReader(engine)

    def is_attended(self, fleet: FleetRecord) -> bool:
        """Whether the fleet's owner is ingesting. Ask before reading what it has stored."""
        return self._attendance is None or self._attendance.covers(fleet.id)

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

    def retired_sensors(self) -> list[tuple[str, str]]:
        """The fleet and name of each that is retired, or whose fleet is."""
        query = select(fleets.c.name, sensors.c.name).where(
            sensors.c.fleet == fleets.c.id, sensors.c.retired | fleets.c.retired
        )
        with self._engine.connect() as connection:
            return [(fleet, sensor) for fleet, sensor in connection.execute(query)]

    def sensor_number(self, fleet: FleetRecord, name: str) -> int | None:
        with self._engine.connect() as connection:
            return connection.execute(_NUMBER, {"of_fleet": fleet.id, "of_name": name}).scalar()

    def sensors(
        self, fleet: FleetRecord, now: float, *, after: str = "", prefix: str = "", limit: int | None = None
    ) -> list[Latest]:
        """Sensors that are not retired, by name."""
        name = sensors.c.name
        wanted = (
            ~sensors.c.retired,
            name > after if after >= prefix else name >= prefix,
            name < prefix + "\x7f",
        )
        return self._latest(fleet, now, _LATEST.where(*wanted).order_by(name).limit(limit))

    def latest(self, fleet: FleetRecord, sensor: int, now: float) -> Latest:
        return self._latest(fleet, now, _LATEST_OF_ONE, of_sensor=sensor)[0]

    def readings(self, fleet: FleetRecord, sensor: int) -> Readings:
        return Readings(self._engine, fleet.id, sensor)

    def unpacked_readings(
        self, fleet: FleetRecord, ranges_us: Mapping[int, tuple[int, int]]
    ) -> dict[int, Series]:
        return unpacked_readings(self._engine, fleet.id, ranges_us)

    def wire1_events(self, fleet: FleetRecord, sensor: int) -> Wire1Events:
        return Wire1Events(self._engine, fleet.id, sensor)

    def rounds(self, fleet: FleetRecord, *, before: int | None = None, limit: int) -> list[Round]:
        """The newest first."""
        query = select(rounds.c.record).where(rounds.c.fleet == fleet.id).order_by(rounds.c.epoch.desc())
        if before is not None:
            query = query.where(rounds.c.epoch < before)
        with self._engine.connect() as connection:
            return [Round(**_tuples(record)) for record in connection.scalars(query.limit(limit))]

    def windows(self, fleet: FleetRecord, numbers: list[int]) -> dict[int, WindowEstimate]:
        """One that a doubted clock timed is untrusted, and gives way to any other."""
        query = select(is_doubted(windows, fleet.id), windows.c.record)
        query = query.where(windows.c.fleet == fleet.id, windows.c.number.in_(numbers))
        found: dict[int, WindowEstimate] = {}
        with self._engine.connect() as connection:
            for doubted, record in connection.execute(query):
                result = WindowEstimate(**_tuples(record))
                if doubted:
                    found.setdefault(result.window, replace(result, trusted=False, reason=DOUBTED_CLOCK))
                else:
                    found[result.window] = result
        return found

    def first_window(self, fleet: FleetRecord) -> int:
        """Zero, unless the fleet was set up while the clock was ahead."""
        query = select(func.min(windows.c.number)).where(windows.c.fleet == fleet.id)
        with self._engine.connect() as connection:
            return min(connection.scalar(query) or 0, 0)

    def windows_between(self, fleet: FleetRecord, first: int, last: int, limit: int) -> list[WindowEstimate]:
        """In order. Both ends are included."""
        query = select(windows.c.record).where(
            windows.c.fleet == fleet.id, windows.c.number.between(first, last), ~is_doubted(windows, fleet.id)
        )
        with self._engine.connect() as connection:
            records = connection.scalars(query.order_by(windows.c.number).limit(limit))
            return [WindowEstimate(**_tuples(record)) for record in records]

    def latest_window(self, fleet: FleetRecord, up_to: int) -> WindowEstimate | None:
        query = select(windows.c.record).where(windows.c.fleet == fleet.id, windows.c.number <= up_to)
        query = query.where(~is_doubted(windows, fleet.id))
        with self._engine.connect() as connection:
            record = connection.scalar(query.order_by(windows.c.number.desc()).limit(1))
        return WindowEstimate(**_tuples(record)) if record else None

    def _latest(
        self, fleet: FleetRecord, now: float, query: Select[*tuple[Any, ...]], **named: int
    ) -> list[Latest]:
        period_s = fleet.schedule.settings.period_s
        named |= {"until": round((now + 2 * period_s) * 1e6) + AHEAD_US, "of_fleet": fleet.id}
        attended = self.is_attended(fleet)
        with self._engine.connect() as connection:
            since_us = connection.scalar(_HEARD_SINCE, named) or 0
            rows = connection.execute(query, named).all()
        found, is_served = [], not fleet.retired
        for name, online, agent, own_since_us, label, location, alarm, is_silent, *latest in rows:
            last_us, sent_us, own_s, payload = latest
            heard = attended and (sent_us or 0) >= max(since_us, own_since_us)
            run = last_us or 0, own_s or period_s, payload and _last_slot(payload)
            found.append(
                Latest(name, online and is_served, *run, agent, label, location, alarm, is_silent, heard)
            )
        return found


@functools.lru_cache(maxsize=2**14)
def _last_slot(payload: bytes) -> Run:
    """A run cut to its last slot. Most sensors are silent between two requests, and decoding is slow."""
    run = decode_run(payload)
    spans = (0, 1) if run.ends_in_gap else ()
    return run._replace(slots=min(run.slots, 1), spans=spans, step=0, differences=())


def _tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
