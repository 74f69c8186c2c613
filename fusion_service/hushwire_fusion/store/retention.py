"""Deleting what is older than the retention period, a little at a time, beside ingestion."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Delete,
    Engine,
    Integer,
    Select,
    Table,
    bindparam,
    delete,
    func,
    select,
    update,
)
from sqlalchemy.exc import SQLAlchemyError

from hushwire_fusion.records import FleetRecord
from hushwire_fusion.store import alarms
from hushwire_fusion.store.blocks import BlockRow, pack, unpack
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import cause
from hushwire_fusion.store.proven_clock import ProvenClock
from hushwire_fusion.store.readings import Readings
from hushwire_fusion.store.schema import blocks, events, rounds, runs, sensors, windows

log = logging.getLogger(__name__)

ROWS_PER_STATEMENT = 1000
SENSORS_PER_QUERY = 500
KEPT_ROUNDS = 10
WORK_S, REST_S = 0.02, 0.1
"""The length of a transaction, and the pause after it. SQLite's writer tries again at least so often."""
PASS_INTERVAL_S = (1.0, 3600.0)
"""Within these limits, a pass begins ten times in each retention period."""

_FLEET, _END = bindparam("of_fleet", type_=Integer), bindparam("end", type_=BigInteger)


def _oldest(column: Column[int], *keys: Column[int]) -> Delete:
    """Deletes about one statement's worth of the rows in which `column` is below `end`."""
    old = (*(key == bindparam(f"of_{key.name}") for key in keys), column < _END)
    last = select(column).where(*old).order_by(column).offset(ROWS_PER_STATEMENT - 1).limit(1)
    return delete(column.table).where(
        *old, column <= func.coalesce(last.correlate(None).scalar_subquery(), _END)
    )


def _of_sensor(value: ColumnElement[int], table: Table, *where: ColumnElement[bool]) -> Select[Any]:
    named = table.c.fleet == sensors.c.fleet, table.c.sensor == sensors.c.number
    return select(value).where(*named, *where)


_OLD_EVENTS, _OLD_RUNS, _OLD_BLOCKS = (
    _oldest(column, column.table.c.fleet, column.table.c.sensor)
    for column in (events.c.slot, runs.c.last_us, blocks.c.last_us)
)
_OLD_WINDOWS = _oldest(windows.c.number, windows.c.fleet)
_OLD_ROUNDS = _oldest(rounds.c.epoch, rounds.c.fleet)
_OLDEST = (
    select(
        sensors.c.number,
        _of_sensor(func.max(events.c.slot), events, events.c.slot <= bindparam("slot")).label("event"),
        _of_sensor(func.max(runs.c.last_us), runs, runs.c.last_us < _END).label("run"),
        _of_sensor(blocks.c.first_us, blocks).order_by(blocks.c.last_us).limit(1).label("block"),
    )
    .where(sensors.c.fleet == _FLEET, sensors.c.number > bindparam("after"))
    .order_by(sensors.c.number)
    .limit(SENSORS_PER_QUERY)
)


class Retention:
    """Needs no fleet's lock: it deletes only rows that no owner reads, and retired fleets' too."""

    def __init__(self, engine: Engine, days: float, clock: Callable[[], float] | None = None) -> None:
        self._engine, self._period_s = engine, days * 86_400
        self._clock = clock or ProvenClock(engine, self._period_s)
        self._stopping = threading.Event()

    def run(self) -> None:
        shortest_s, longest_s = PASS_INTERVAL_S
        while not self._stopping.is_set():
            try:
                self.prune()
            except SQLAlchemyError as error:
                log.warning("old data stays until the next pass: %s", cause(error))
            self._stopping.wait(min(max(self._period_s / 10, shortest_s), longest_s))

    def stop(self) -> None:
        self._stopping.set()

    def prune(self) -> None:
        """One pass. Every estimate within the period, and every present one, stays as it was."""
        catalogue, cutoff_s = Catalogue(self._engine), self._clock() - self._period_s
        fleets = [*catalogue.fleets(), *catalogue.fleets(retired=True)]
        with self._engine.connect() as connection:
            pause_at = time.monotonic() + WORK_S
            for fleet in fleets:
                for _ in _steps(connection, fleet, cutoff_s):
                    if time.monotonic() >= pause_at:
                        connection.commit()
                        if self._stopping.wait(REST_S):
                            return
                        pause_at = time.monotonic() + WORK_S
            connection.commit()


def _steps(connection: Connection, fleet: FleetRecord, cutoff_s: float) -> Iterator[None]:
    """Delete what the time from `cutoff_s` on does not rest on. Yields after each short statement."""

    def below(statement: Delete, end: int | None, **keys: int) -> Iterator[None]:
        parameters = {"of_fleet": fleet.id, "end": end} | keys
        while end is not None and connection.execute(statement, parameters).rowcount >= ROWS_PER_STATEMENT:
            yield
        yield

    settings, cutoff_us = fleet.schedule.settings, round(cutoff_s * 1e6)
    while alarms.delete_old(connection, fleet.id, cutoff_us, ROWS_PER_STATEMENT):
        yield
    era = next((e for e in reversed(fleet.eras) if e.start_s <= cutoff_s), fleet.eras[0])
    first_slot, event_slot = (math.floor((cutoff_s - e.origin_s) / e.period_s) for e in (era, fleet.eras[0]))
    if settings.mode == "sums":
        begun = windows.c.fleet == fleet.id, windows.c.number <= first_slot // settings.window
        yield from below(_OLD_WINDOWS, connection.scalar(select(func.max(windows.c.number)).where(*begun)))
        return
    ended = select(rounds.c.epoch).where(rounds.c.fleet == fleet.id, rounds.c.deadline_slot < first_slot)
    oldest_kept = ended.order_by(rounds.c.epoch.desc()).offset(KEPT_ROUNDS - 1).limit(1)
    yield from below(_OLD_ROUNDS, connection.scalar(oldest_kept))
    page = {"of_fleet": fleet.id, "slot": event_slot, "end": cutoff_us, "after": -1}
    while found := connection.execute(_OLDEST, page).all():
        yield
        for sensor, event, run, block in found:
            # Of each kind the last before the cutoff stays, since the slots that follow may rest on it.
            if event is not None:
                yield from below(_OLD_EVENTS, event, of_sensor=sensor)
            if run is not None:
                yield from below(_OLD_RUNS, run, of_sensor=sensor)
            if block is not None and block < cutoff_us:
                edge_us = int(
                    Readings(connection.engine, fleet.id, sensor).at(np.array([cutoff_us])).time_us[0]
                )
                yield from below(_OLD_BLOCKS, edge_us, of_sensor=sensor)
                _trim(connection, fleet.id, sensor, edge_us)
        page["after"] = found[-1].number


def _trim(connection: Connection, fleet: int, sensor: int, cutoff_us: int) -> None:
    """Cut the old readings off a sensor's first block, unless its owner is rewriting that just now."""
    named = blocks.c.fleet == fleet, blocks.c.sensor == sensor
    first = select(*blocks.c[BlockRow._fields]).where(*named).order_by(blocks.c.last_us).limit(1)
    if (row := connection.execute(first).first()) and row.first_us < cutoff_us <= row.last_us:
        (kept,) = pack(sensor, unpack(BlockRow(*row)).between(cutoff_us, row.last_us))
        unchanged = blocks.c.last_us == row.last_us, blocks.c.payload == row.payload
        connection.execute(update(blocks).where(*named, *unchanged).values(kept._asdict()))
