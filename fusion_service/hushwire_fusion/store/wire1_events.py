"""Reading the events that release 0.1 stored for one sensor. Their slots are those of the fleet's first era.

Each query is a walk along the primary key that no planner can mistake, so its cost does not grow with the
table.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Engine, ScalarSelect, bindparam, cast, func, select

from hushwire_fusion.store.schema import events
from hushwire_fusion.wire1 import READING, Body, Event, decode_event

_EVENTS_PER_QUERY = 2000
_SLOT, _LAST, _STEP = (bindparam(name, type_=BigInteger) for name in ("slot", "last", "step"))
_NAMED = events.c.fleet == bindparam("fleet"), events.c.sensor == bindparam("sensor")


def _neighbour(slot: ColumnElement[int], *, after: bool) -> tuple[ScalarSelect[Any], ScalarSelect[Any]]:
    """The slot and payload of the first event after `slot`, or else of the last one up to it."""
    order = [column if after else column.desc() for column in (events.c.slot, events.c.serial)]
    found = select(events.c.slot).where(*_NAMED, events.c.slot > slot if after else events.c.slot <= slot)
    found = found.order_by(*order).limit(1).correlate_except(events)
    return found.scalar_subquery(), found.with_only_columns(events.c.payload).scalar_subquery()


_IN_ORDER = select(events.c.slot, events.c.payload).where(*_NAMED).order_by(events.c.slot, events.c.serial)
_SCANNED = _IN_ORDER.where(
    events.c.slot >= func.coalesce(_neighbour(_SLOT, after=False)[0], _SLOT),
    events.c.slot <= func.coalesce(_neighbour(_LAST, after=True)[0], _LAST),
)
_FIRST = select(cast(_SLOT, BigInteger).label("slot")).cte("wanted", recursive=True)
_EACH = _FIRST.union_all(select(_FIRST.c.slot + _STEP).where(_FIRST.c.slot < _LAST)).c.slot
_SOUGHT = select(_EACH, *_neighbour(_EACH, after=False), *_neighbour(_EACH, after=True))
_ENDS = select(*(select(end(events.c.slot)).where(*_NAMED).scalar_subquery() for end in (func.min, func.max)))


class Wire1Events:
    def __init__(self, engine: Engine, fleet: int, sensor: int) -> None:
        self._engine, self._named = engine, {"fleet": fleet, "sensor": sensor}

    def slots(self) -> range:
        """From the first event's to the last one's. Empty for a sensor that release 0.1 never knew."""
        with self._engine.connect() as connection:
            first, last = connection.execute(_ENDS, self._named).one()
        return range(0) if first is None else range(first, last + 1)

    def readings(self, first_slot: int) -> Iterator[list[tuple[int, Body]]]:
        """From this slot on, with their slots. Two boots can speak in one slot, and no page splits it."""
        while True:
            query = _IN_ORDER.where(events.c.slot >= first_slot).limit(_EVENTS_PER_QUERY)
            with self._engine.connect() as connection:
                found = _in_order(connection.execute(query, self._named))
            if not found:
                return
            last_slot = found[-1].slot
            first_slot = last_slot + (len(found) < _EVENTS_PER_QUERY or last_slot == first_slot)
            yield [(e.slot, e.body) for e in found if e.slot < first_slot and e.kind == READING and e.body]

    def around(self, slots: range) -> list[Event]:
        """In order, events that include the one before and the one after each of `slots`.

        The work grows with the number of slots, however many events lie between them.
        """
        span = self._named | {"slot": slots[0], "last": slots[-1]}
        most = 2 * len(slots) + 2  # with more events than this, looking up each slot's two costs less
        with self._engine.connect() as connection:
            if not connection.execute(_SCANNED.offset(most).limit(1), span).first():
                return _in_order(connection.execute(_SCANNED, span))
            rows = connection.execute(_SOUGHT, span | {"step": slots.step}).all()
        return _in_order(side for row in rows for side in (row[1:3], row[3:5]))


def _in_order(rows: Iterable[Sequence[Any]]) -> list[Event]:
    """From pairs of slot and payload, some of which are empty or repeated."""
    found = (decode_event(payload, slot) for slot, payload in rows if payload)
    by_key = {(event.slot, event.serial): event for event in found}
    return [by_key[key] for key in sorted(by_key)]
