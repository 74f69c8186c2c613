"""The queries that find a sensor's events, for either of the tables that hold them.

Each is a walk along the primary key that no planner can mistake, so its cost does not grow with the table.
"""

from typing import Any

from sqlalchemy import BigInteger, ColumnElement, ScalarSelect, Table, bindparam, cast, func, select

from hushwire_fusion.store.schema import events, recent, sensors

_SLOT, _LAST, _STEP = (bindparam(name, type_=BigInteger) for name in ("slot", "last", "step"))

Neighbour = tuple[ScalarSelect[Any], ScalarSelect[Any]]
"""An event's slot and payload."""


class Lookups:
    """The parameters are `fleet`, `sensor` and `slot`, and for a range of slots also `last` and `step`."""

    def __init__(self, table: Table) -> None:
        self.table, slot = table, table.c.slot
        named = table.c.fleet == bindparam("fleet"), table.c.sensor == bindparam("sensor")
        in_order = select(slot, table.c.payload).where(*named).order_by(slot, table.c.serial)
        self.onwards = in_order.where(slot >= _SLOT)

        self.scanned = in_order.where(
            slot >= func.coalesce(self._neighbour(named, _SLOT, after=False)[0], _SLOT),
            slot <= func.coalesce(self._neighbour(named, _LAST, after=True)[0], _LAST),
        )
        """All events in a range, and the one on either side."""

        first = select(cast(_SLOT, BigInteger).label("slot")).cte("wanted", recursive=True)
        each = first.union_all(select(first.c.slot + _STEP).where(first.c.slot < _LAST)).c.slot
        sides = (*self._neighbour(named, each, after=False), *self._neighbour(named, each, after=True))
        self.sought = select(each, *sides)
        """For each slot of a range, the event on either side."""

        listed = table.c.fleet == sensors.c.fleet, table.c.sensor == sensors.c.number
        self.latest = self._neighbour(listed, _SLOT, after=False)
        """Columns for a query on `sensors`: the last event up to `slot`."""
        self.first_slot = select(func.min(slot)).where(*listed).scalar_subquery()

    def _neighbour(
        self, sensor: tuple[ColumnElement[bool], ...], slot: ColumnElement[int], *, after: bool
    ) -> Neighbour:
        """The first event after `slot`, or else the last one up to it."""
        columns = self.table.c
        order = [column if after else column.desc() for column in (columns.slot, columns.serial)]
        found = select(columns.slot).where(*sensor, columns.slot > slot if after else columns.slot <= slot)
        found = found.order_by(*order).limit(1).correlate_except(self.table)
        return found.scalar_subquery(), found.with_only_columns(columns.payload).scalar_subquery()


TIERS = Lookups(recent), Lookups(events)
"""In the order in which they must be read."""
