"""Where new events go, so that a large fleet's do not each rewrite a page of their own.

`events` is in order of sensor, which makes history quick to read. Once a sensor's history fills a page, a
batch from as many sensors rewrites as many pages, and SQLite writes each of them twice. So most sensors'
events wait in the small table `recent`, where dozens share a page, and are moved on several at a time.
Readers look in `recent` first and then in `events`, and so miss none that moves meanwhile.

PostgreSQL appends rows and writes pages at leisure, so there every event goes straight to `events`.
"""

from bisect import bisect_left

from sqlalchemy import Connection, Integer, bindparam, delete, func, select

from hushwire_fusion.records import EventRow
from hushwire_fusion.store import bulk
from hushwire_fusion.store.database import is_sqlite
from hushwire_fusion.store.schema import events, recent, sensors

DIRECT_SENSORS = 256
"""A fleet's first sensors have too few pages for waiting to pay."""
EVENTS_PER_MOVE = 8
"""A sweep through the sensors visits one for every so many new events."""
FEWEST_VISITS = 64

_FLEET = bindparam("of_fleet", type_=Integer)
_VISITED = (
    recent.c.fleet == _FLEET,
    recent.c.sensor >= bindparam("start"),
    recent.c.sensor < bindparam("stop"),
)
_COPY = events.insert().prefix_with("OR IGNORE").from_select(events.c.keys(), select(recent).where(*_VISITED))
_CLEAR = delete(recent).where(*_VISITED)
_LAST_SENSOR = select(func.max(sensors.c.number)).where(sensors.c.fleet == _FLEET)


class Intake:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sweeps: dict[int, tuple[int, int]] = {}  # by fleet: the next sensor, and events since a move

    def add(self, fleet: int, rows: list[EventRow]) -> None:
        """A repeat is dropped here, or else when it is moved."""
        rows = sorted(rows)  # in order, they visit each page once
        direct = bisect_left(rows, (DIRECT_SENSORS,)) if is_sqlite(self._connection.engine) else len(rows)
        bulk.insert(self._connection, events, fleet, rows[:direct], replace=False)
        if waiting := rows[direct:]:
            bulk.insert(self._connection, recent, fleet, waiting, replace=False)
            self._sweep(fleet, waiting)

    def _sweep(self, fleet: int, rows: list[EventRow]) -> None:
        start, count = self._sweeps.get(fleet, (rows[0][0], 0))
        count += len(rows)
        if (visits := count // EVENTS_PER_MOVE) >= FEWEST_VISITS:
            span = {"of_fleet": fleet, "start": start, "stop": start + visits}
            self._connection.execute(_COPY, span)
            self._connection.execute(_CLEAR, span)
            finished = start + visits > self._connection.execute(_LAST_SENSOR, span).scalar_one()
            start, count = DIRECT_SENSORS if finished else start + visits, 0
        self._sweeps[fleet] = start, count
