"""What each destination of history has yet to get, as spans of what is stored.

The fleet's owner adds a row in the transaction that stores readings. A deliverer swaps the rows that it has
read for one with what is left, so the two never touch the same row, and a dead destination is owed a few
spans for each sensor however long it stays away. A row numbered 0 says that a fleet's past has been added.
An owner that does not name the destination deletes that row, so naming it again sends everything.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, Engine, delete, exists, select

from hushwire.errors import InputError
from hushwire_fusion.records import Changes, FleetRecord
from hushwire_fusion.series import LAST_US
from hushwire_fusion.store import bulk
from hushwire_fusion.store.catalogue import fleet_record
from hushwire_fusion.store.schema import SETTINGS_OF_SENSOR, events, fleets, owed, sensor_settings, sensors

MOST_SPANS = 4
"""For each sensor. Past this the nearest are joined, and what lies between them is sent again."""

_PAST_ADDED = 0
_ROWS_PER_LOAD = 5000
_ROUNDING = 2
"""Spans that are this near have nothing between them."""


class Origin(IntEnum):
    """A span's table. Spans of runs count microseconds; of events, slots; and of windows, their numbers."""

    RUNS = 0
    EVENTS = 1
    WINDOWS = 2


Span = tuple[int, int]
"""Both ends are included."""
Spans = dict[tuple[int, int], list[Span]]
"""By origin and sensor. Each list is in order, and none is empty."""


class Debt(NamedTuple):
    rows: list[int]
    spans: Spans


class Captions(NamedTuple):
    sensor: str
    label: str | None = None
    location: str | None = None


class OwedLog:
    """The owner's side. It works within the transactions of `connection`."""

    def __init__(self, connection: Connection, outputs: Sequence[str]) -> None:
        self._connection, self._outputs = connection, outputs
        self._checked: set[int] = set()

    def recheck(self) -> None:
        """Call after a rollback, and on taking a fleet up."""
        self._checked.clear()

    def add(self, fleet: int, changes: Changes) -> None:
        if not (changes.runs or changes.events or changes.windows):
            return
        if fleet not in self._checked:
            others = owed.c.fleet == fleet, owed.c.output.not_in(self._outputs)
            self._connection.execute(delete(owed).where(*others))
            self._checked.add(fleet)
        if self._outputs:
            spans = _encoded(_spans_of(changes))
            rows = [(output, _row_number(), spans) for output in self._outputs]
            bulk.insert(self._connection, owed, fleet, rows, replace=False)


class Owed:
    """The deliverer's side. Two at once may send something twice, but lose nothing."""

    def __init__(self, engine: Engine, output: str) -> None:
        self._engine, self._output = engine, output

    def fleets(self, is_mine: Callable[[FleetRecord], bool]) -> list[FleetRecord]:
        """Those of which something is owed. One that is new to the destination has its whole past added."""
        rows = owed.c.fleet == fleets.c.id, owed.c.output == self._output
        is_new = ~exists().where(*rows, owed.c.number == _PAST_ADDED)
        query = select(fleets, is_new.label("is_new")).order_by(fleets.c.id)
        query = query.where(is_new | exists().where(*rows, owed.c.number > _PAST_ADDED))
        with self._engine.connect() as connection:
            found = connection.execute(query).mappings().all()
        mine = []
        for row in found:
            with suppress(InputError):  # its stored settings are unusable, which its owner logs
                if is_mine(fleet := fleet_record(row)):
                    mine.append(fleet)
                    if row["is_new"]:
                        self._add_past(fleet)
        return mine

    def load(self, fleet: FleetRecord) -> Debt:
        query = select(owed.c.number, owed.c.spans).where(
            owed.c.fleet == fleet.id, owed.c.output == self._output, owed.c.number > _PAST_ADDED
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query.limit(_ROWS_PER_LOAD)).all()
        spans: Spans = defaultdict(list)
        for row in rows:
            for origin, sensor, first, last in np.frombuffer(row.spans, "<i8").reshape(-1, 4).tolist():
                spans[origin, sensor].append((first, last))
        return Debt([row.number for row in rows], {key: joined(each) for key, each in spans.items()})

    def replace(self, fleet: FleetRecord, debt: Debt) -> None:
        """Replace the rows that were loaded with the spans that are left."""
        loaded = owed.c.fleet == fleet.id, owed.c.output == self._output, owed.c.number.in_(debt.rows)
        left = _encoded((*key, *span) for key, spans in debt.spans.items() for span in spans)
        with self._engine.connect() as connection:
            # If a row has gone, another deliverer has replaced it already.
            if connection.execute(delete(owed).where(*loaded)).rowcount == len(debt.rows):
                rows = [(self._output, _row_number(), left)] if left else []
                bulk.insert(connection, owed, fleet.id, rows, replace=False)
                connection.commit()

    def captions(self, fleet: FleetRecord, numbers: Collection[int]) -> dict[int, Captions]:
        """Retired sensors are included."""
        query = select(sensors.c.number, sensors.c.name, *sensor_settings.c["label", "location"])
        query = query.outerjoin_from(sensors, sensor_settings, SETTINGS_OF_SENSOR)
        query = query.where(sensors.c.fleet == fleet.id, sensors.c.number.in_(numbers))
        with self._engine.connect() as connection:
            return {number: Captions(*texts) for number, *texts in connection.execute(query).all()}

    def _add_past(self, fleet: FleetRecord) -> None:
        has_events = exists().where(events.c.fleet == sensors.c.fleet, events.c.sensor == sensors.c.number)
        query = select(sensors.c.number, has_events).where(sensors.c.fleet == fleet.id)
        with self._engine.begin() as connection:
            if fleet.schedule.settings.mode == "sums":
                everything = [(Origin.WINDOWS, 0)]
            else:
                found = connection.execute(query).all()
                everything = [(Origin.RUNS, sensor) for sensor, _ in found]
                everything += [(Origin.EVENTS, sensor) for sensor, old in found if old]
            spans = _encoded((*key, -LAST_US, LAST_US) for key in everything)
            rows = [(self._output, _PAST_ADDED, b""), (self._output, _row_number(), spans)]
            bulk.insert(connection, owed, fleet.id, rows, replace=False)


def joined(spans: list[Span]) -> list[Span]:
    """At most `MOST_SPANS`, in order and apart, that cover all of these."""
    if len(spans) == 1:
        return spans
    spans = sorted(spans)
    gaps, reach = list[Span](), spans[0][1]
    for first, last in spans:
        if first > reach + _ROUNDING:
            gaps.append((reach, first))
        reach = max(reach, last)
    widest = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: MOST_SPANS - 1])
    ends = [spans[0][0], *(end for gap in widest for end in gap), reach]
    return list(zip(ends[::2], ends[1::2], strict=True))


def _spans_of(changes: Changes) -> Iterable[tuple[int, int, int, int]]:
    """A run's span reaches half a slot each way, so that it meets the next run's."""
    origin = int(Origin.RUNS)
    for sensor, last_us, _, first_us, period_s, *_ in changes.runs:
        half_us = int(period_s * 500_000)
        yield origin, sensor, first_us - half_us, last_us + half_us
    yield from ((Origin.EVENTS, event.sensor, event.slot, event.slot) for event in changes.events)
    yield from ((Origin.WINDOWS, 0, result.window, result.window) for result in changes.windows)


def _encoded(spans: Iterable[Sequence[int]]) -> bytes:
    return np.fromiter(chain.from_iterable(spans), "<i8").tobytes()


def _row_number() -> int:
    """Rows need no order, and a random number needs no sequence."""
    return 1 + secrets.randbits(62)
