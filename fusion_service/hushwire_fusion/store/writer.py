"""The owner's one connection: it holds the fleets' locks, loads their state and commits their changes."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import Engine, Table, delete, select, update

from hushwire_fusion.records import Changes, Command, EventRow, FleetRecord, Member, Saved
from hushwire_fusion.store.catalogue import fleet_record
from hushwire_fusion.store.database import insert, is_sqlite
from hushwire_fusion.store.locks import Locks
from hushwire_fusion.store.schema import backlog, commands, fleets, progress, rounds, sensors, windows


class Listing(NamedTuple):
    id: int
    name: str
    retired: bool
    revision: int


class Writer:
    """After any database error, close the writer and forget the fleets that it had loaded."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection = engine.connect()
        self.locks = Locks(self._connection)

    def listings(self) -> list[Listing]:
        query = select(fleets.c.id, fleets.c.name, fleets.c.retired, fleets.c.revision).order_by(fleets.c.id)
        return [Listing(*row) for row in self._connection.execute(query)]

    def record(self, fleet: int) -> FleetRecord:
        return fleet_record(
            self._connection.execute(select(fleets).where(fleets.c.id == fleet)).mappings().one()
        )

    def saved(self, fleet: int) -> Saved:
        columns = sensors.c.number, sensors.c.name, sensors.c.agent, sensors.c.online, sensors.c.retired
        rows = self._connection.execute(select(*columns).where(sensors.c.fleet == fleet))
        members = [Member(*row) for row in rows]
        query = select(progress.c.counters, progress.c.state).where(progress.c.fleet == fleet)
        return Saved(members, *self._connection.execute(query).one())

    def commands(self) -> list[Command]:
        return [Command(*row) for row in self._connection.execute(select(commands).order_by(commands.c.id))]

    def finish(self, command: Command) -> None:
        self._connection.execute(delete(commands).where(commands.c.id == command.id))

    def jobs(self, fleet: int, limit: int) -> list[bytes]:
        """The oldest windows that wait to be solved."""
        query = select(backlog.c.job).where(backlog.c.fleet == fleet).order_by(backlog.c.number)
        return list(self._connection.scalars(query.limit(limit)))

    def write(self, fleet: int, changes: Changes) -> None:
        self._upsert(sensors, fleet, map(_member_row, changes.members.values()))
        if changes.events:
            self._insert_events(fleet, changes.events)
        self._upsert(rounds, fleet, ({"epoch": r.epoch, "record": asdict(r)} for r in changes.rounds))
        self._keep_first(backlog, fleet, ({"number": j.window, "job": j.to_bytes()} for j in changes.jobs))
        if changes.windows:
            solved = [{"number": result.window, "record": asdict(result)} for result in changes.windows]
            self._keep_first(windows, fleet, solved)
            numbers = [result.window for result in changes.windows]
            self._connection.execute(
                delete(backlog).where(backlog.c.fleet == fleet, backlog.c.number.in_(numbers))
            )
        latest = {key: value for key in ("counters", "state") if (value := getattr(changes, key))}
        if latest:
            self._connection.execute(update(progress).where(progress.c.fleet == fleet).values(latest))

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        self._connection.invalidate()  # back in the pool, the session would keep its locks
        self._connection.close()

    def _insert_events(self, fleet: int, rows: list[EventRow]) -> None:
        # The one hot statement goes straight to the driver. Sorted rows visit each page of the index once.
        mark = "?" if is_sqlite(self._engine) else "%s"
        statement = (
            f"INSERT INTO events VALUES ({fleet:d}, {mark}, {mark}, {mark}, {mark}) ON CONFLICT DO NOTHING"
        )
        self._connection.exec_driver_sql(statement, sorted(rows))

    def _upsert(self, table: Table, fleet: int, rows: Iterable[dict[str, Any]]) -> None:
        if parameters := [row | {"fleet": fleet} for row in rows]:
            statement = insert(self._engine, table)
            others = {c.name: statement.excluded[c.name] for c in table.columns if not c.primary_key}
            upsert = statement.on_conflict_do_update(index_elements=table.primary_key.columns, set_=others)
            self._connection.execute(upsert, parameters)

    def _keep_first(self, table: Table, fleet: int, rows: Iterable[dict[str, Any]]) -> None:
        if parameters := [row | {"fleet": fleet} for row in rows]:
            self._connection.execute(insert(self._engine, table).on_conflict_do_nothing(), parameters)


def _member_row(member: Member) -> dict[str, Any]:
    return {name: getattr(member, name) for name in Member.__slots__}
