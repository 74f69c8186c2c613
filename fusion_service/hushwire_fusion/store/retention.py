"""Deleting what is older than the retention period, a little at a time, beside ingestion."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Delete,
    Engine,
    Integer,
    bindparam,
    delete,
    func,
    select,
)
from sqlalchemy.exc import SQLAlchemyError

from hushwire_fusion.records import FleetRecord
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import cause
from hushwire_fusion.store.lookups import TIERS
from hushwire_fusion.store.schema import rounds, sensors, windows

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


_OLD_EVENTS = [_oldest(t.table.c.slot, t.table.c.fleet, t.table.c.sensor) for t in TIERS]
_OLD_WINDOWS = _oldest(windows.c.number, windows.c.fleet)
_OLD_ROUNDS = _oldest(rounds.c.epoch, rounds.c.fleet)
_OLD_SPANS = (
    select(sensors.c.number, *(tier.first_slot for tier in TIERS), *(tier.latest[0] for tier in TIERS))
    .where(sensors.c.fleet == _FLEET, sensors.c.number > bindparam("after"))
    .order_by(sensors.c.number)
    .limit(SENSORS_PER_QUERY)
)


class Retention:
    """Needs no fleet's lock: it deletes only rows that no owner reads, and retired fleets' too."""

    def __init__(self, engine: Engine, days: float, clock: Callable[[], float] = time.time) -> None:
        self._engine, self._period_s, self._clock = engine, days * 86_400, clock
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
        catalogue = Catalogue(self._engine)
        fleets = [*catalogue.fleets(), *catalogue.fleets(retired=True)]
        with self._engine.connect() as connection:
            pause_at = time.monotonic() + WORK_S
            for fleet in fleets:
                first_slot = math.floor(fleet.schedule.position(self._clock() - self._period_s))
                for _ in _steps(connection, fleet, first_slot):
                    if time.monotonic() >= pause_at:
                        connection.commit()
                        if self._stopping.wait(REST_S):
                            return
                        pause_at = time.monotonic() + WORK_S
            connection.commit()


def _steps(connection: Connection, fleet: FleetRecord, first_slot: int) -> Iterator[None]:
    """Delete what the slots from `first_slot` on do not rest on. Yields after each short statement."""

    def below(statement: Delete, end: int | None, **keys: int) -> Iterator[None]:
        parameters = {"of_fleet": fleet.id, "end": end} | keys
        while end is not None and connection.execute(statement, parameters).rowcount >= ROWS_PER_STATEMENT:
            yield
        yield

    if fleet.schedule.settings.mode == "sums":
        begun = windows.c.fleet == fleet.id, windows.c.number <= first_slot // fleet.schedule.settings.window
        yield from below(_OLD_WINDOWS, connection.scalar(select(func.max(windows.c.number)).where(*begun)))
        return
    ended = select(rounds.c.epoch).where(rounds.c.fleet == fleet.id, rounds.c.deadline_slot < first_slot)
    oldest_kept = ended.order_by(rounds.c.epoch.desc()).offset(KEPT_ROUNDS - 1).limit(1)
    yield from below(_OLD_ROUNDS, connection.scalar(oldest_kept))
    page = {"of_fleet": fleet.id, "slot": first_slot, "after": -1}
    while spans := connection.execute(_OLD_SPANS, page).all():
        yield
        for sensor, *slots in spans:
            firsts, lasts = slots[: len(TIERS)], [slot for slot in slots[len(TIERS) :] if slot is not None]
            for statement, first in zip(_OLD_EVENTS, firsts, strict=True):
                if lasts and first is not None and first < max(lasts):
                    yield from below(statement, max(lasts), of_sensor=sensor)
        page["after"] = spans[-1].number
