"""The owner's one connection: it holds the fleets' locks, loads their state and commits their changes."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Engine, Table, delete, func, select, update
from sqlalchemy.exc import SQLAlchemyError

from hushwire.alarms import Limits
from hushwire_fusion.records import Changes, Command, Enrolment, FleetRecord, Member, Saved, Stint
from hushwire_fusion.series import slot_of, slot_us
from hushwire_fusion.store import bulk, sensor_settings
from hushwire_fusion.store.alarms import AlarmWriter
from hushwire_fusion.store.attendance import Attendance
from hushwire_fusion.store.catalogue import fleet_record
from hushwire_fusion.store.database import is_sqlite
from hushwire_fusion.store.locks import Locks, SharedLocks
from hushwire_fusion.store.owed import OwedLog
from hushwire_fusion.store.packer import Packer
from hushwire_fusion.store.schema import (
    backlog,
    commands,
    enrolments,
    events,
    fleets,
    is_doubted,
    progress,
    rounds,
    runs,
    sensors,
    stints,
    usage,
    windows,
)
from hushwire_fusion.usage import Usage

_MEMBERS_PER_QUERY = 10_000
_run_columns = attrgetter(*runs.c.keys()[1:])
_MEMBER_COLUMNS = ("number", "name", "agent", "online", "retired", "former_names", "heard_since_us")
_LISTINGS = select(*fleets.c["id", "name", "retired", "revision"], progress.c.ties)
_LISTINGS = _LISTINGS.where(progress.c.fleet == fleets.c.id).order_by(fleets.c.id)
_COMMANDS = select(commands).order_by(commands.c.id)


class Listing(NamedTuple):
    id: int
    name: str
    retired: bool
    revision: int
    ties: list[str] | None


class Writer:
    """After an outage, close the writer and forget the fleets that it had loaded."""

    def __init__(self, engine: Engine, history_outputs: Sequence[str] = ()) -> None:
        self._connection = engine.connect()
        self._owed = OwedLog(self._connection, history_outputs)
        self.packer = Packer(self._connection)
        self.alarms = AlarmWriter(self._connection)
        try:
            self.locks = Locks() if is_sqlite(engine) else SharedLocks(self._connection)
        except SQLAlchemyError:
            self.close()
            raise

    def listings(self) -> list[Listing]:
        return [Listing._make(row) for row in self._connection.execute(_LISTINGS)]

    def record(self, fleet: int) -> FleetRecord:
        query = select(fleets).where(fleets.c.id == fleet)
        return fleet_record(self._connection.execute(query).mappings().one())

    def stints(self, fleet: int) -> list[Stint]:
        query = select(*stints.c[Stint._fields]).where(stints.c.fleet == fleet).order_by(stints.c.number)
        return [Stint._make(row) for row in self._connection.execute(query)]

    def saved(self, fleet: int, now: float) -> Saved:
        """Members come a page at a time, so that loading a large fleet is never taken for silence."""
        self._owed.recheck()
        members: list[Member] = []
        page = select(*sensors.c[_MEMBER_COLUMNS]).where(sensors.c.fleet == fleet)
        page = page.order_by(sensors.c.number).limit(_MEMBERS_PER_QUERY)
        last = -1
        while rows := self._connection.execute(page.where(sensors.c.number > last)).all():
            members += (Member(*row) for row in rows)
            last = members[-1].number
        query = select(progress.c.counters, progress.c.state).where(progress.c.fleet == fleet)
        counters, state = self._connection.execute(query).one()
        query = select(enrolments.c.record).where(enrolments.c.fleet == fleet)
        enrolled = [Enrolment.model_validate(record) for record in self._connection.scalars(query)]
        channel = runs.c.sensor, runs.c.period_s
        up_to_now = runs.c.fleet == fleet, runs.c.last_us <= round(now * 1e6), ~is_doubted(runs, fleet)
        loose = select(*channel, func.max(runs.c.last_us), func.count()).where(*up_to_now).group_by(*channel)
        found = self._connection.execute(loose).all()
        self.packer.note(fleet, ((sensor, count) for sensor, _, _, count in found))
        latest = {
            (sensor, period_s): _slot_up_to(last_us, period_s) for sensor, period_s, last_us, _ in found
        }
        query = select(usage.c.agent, usage.c.record).where(usage.c.fleet == fleet)
        used = {agent: Usage.from_json(record) for agent, record in self._connection.execute(query)}
        return Saved(members, counters, state, enrolled, latest, usage=used, stints=self.stints(fleet))

    def sensor_limits(self, fleet: int) -> dict[str, Limits]:
        """By name, joined or not. They can have changed only if the fleet's revision has."""
        return sensor_settings.limits(self._connection, fleet)

    def commands(self) -> list[Command]:
        return [Command(*row) for row in self._connection.execute(_COMMANDS)]

    def finish(self, command: Command) -> None:
        self._connection.execute(delete(commands).where(commands.c.id == command.id))

    def jobs(self, fleet: int, limit: int) -> dict[int, bytes]:
        """The oldest windows that wait to be solved, by number."""
        query = select(backlog.c.number, backlog.c.job).where(backlog.c.fleet == fleet)
        rows = self._connection.execute(query.order_by(backlog.c.number).limit(limit))
        return {row.number: row.job for row in rows}

    def write(self, fleet: int, changes: Changes) -> None:
        def insert(table: Table, rows: Sequence[bulk.Row], *, replace: bool = False) -> None:
            bulk.insert(self._connection, table, fleet, rows, replace=replace)

        insert(sensors, list(map(attrgetter(*_MEMBER_COLUMNS), changes.members.values())), replace=True)
        for old, new in changes.renames:
            sensor_settings.move(self._connection, fleet, old, new)
        insert(stints, changes.stints, replace=True)
        insert(runs, sorted(map(_run_columns, changes.runs)))  # in order, they visit each page once
        self.packer.note_rows(fleet, changes.runs)
        insert(events, changes.events)
        self._owed.add(fleet, changes)
        kept = [
            (agent, record.model_dump_json(), record.succession.twin_s)
            for agent, record in changes.enrolments.items()
            if record
        ]
        insert(enrolments, kept, replace=True)
        insert(
            usage, [(agent, json.dumps(own.to_json())) for agent, own in changes.usage.items()], replace=True
        )
        if gone := [agent for agent, record in changes.enrolments.items() if record is None]:
            self._connection.execute(
                delete(enrolments).where(enrolments.c.fleet == fleet, enrolments.c.agent.in_(gone))
            )
        latest = {r.epoch: (r.epoch, r.deadline_slot, json.dumps(asdict(r))) for r in changes.rounds}
        insert(rounds, list(latest.values()), replace=True)
        if changes.jobs:
            query = select(stints.c.clock).where(stints.c.fleet == fleet).order_by(stints.c.number.desc())
            clock = self._connection.scalar(query.limit(1)) or 0
            insert(backlog, [(job.window, job.to_bytes(), clock) for job in changes.jobs])
        if solved := [result.window for result in changes.windows]:
            done = backlog.c.fleet == fleet, backlog.c.number.in_(solved)
            waiting = self._connection.execute(select(*backlog.c["number", "clock"]).where(*done))
            clocks = {row.number: row.clock for row in waiting}
            insert(
                windows,
                [(r.window, clocks.get(r.window) or 0, json.dumps(asdict(r))) for r in changes.windows],
            )
            self._connection.execute(delete(backlog).where(*done))
        if values := {
            key: value
            for key in ("counters", "state", "ties", "heard_since_us")
            if (value := getattr(changes, key))
        }:
            self._connection.execute(update(progress).where(progress.c.fleet == fleet).values(values))

    def report(self, fleet: int, fault: str | None) -> None:
        """Tell operators why a fleet is not being served, or that it is again."""
        other = progress.c.fault.is_distinct_from(fault)
        self._connection.execute(update(progress).where(progress.c.fleet == fleet, other).values(fault=fault))

    def commit(self) -> None:
        """Succeeds only while the locks are held, even if there is nothing to store."""
        self.locks.confirm()
        self._connection.commit()

    def attend(self, attendance: Attendance, fleets: frozenset[int]) -> None:
        attendance.mark(self._connection, fleets)

    def rollback(self) -> None:
        self._connection.rollback()
        self._owed.recheck()

    def close(self) -> None:
        self._connection.invalidate()  # back in the pool, the session would keep its locks
        self._connection.close()


def _slot_up_to(time_us: int, period_s: float) -> int:
    """A stop's time is just before its slot."""
    slot = slot_of(time_us, period_s)
    return slot - (slot_us(slot, period_s) > time_us)
