"""Reading sensors' runs and blocks. Any instance and thread may.

Runs are read before blocks, so that none is missed while the packer moves it. Each query is a walk along a
primary key, and its cost does not grow with the sensor's past.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from sqlalchemy import BigInteger, ColumnElement, Engine, Table, bindparam, func, select

from hushwire_fusion import series
from hushwire_fusion.series import LAST_US, Series, Times
from hushwire_fusion.store.blocks import BlockRow, unpack
from hushwire_fusion.store.schema import blocks, runs, stints

_START, _END = bindparam("start", type_=BigInteger), bindparam("end", type_=BigInteger)
_BLOCKS_PER_QUERY = 8


def _named(table: Table) -> tuple[ColumnElement[bool], ...]:
    return table.c.fleet == bindparam("fleet"), table.c.sensor == bindparam("sensor")


def _around(table: Table) -> tuple[ColumnElement[bool], ...]:
    """The rows that reach into a range of times, and the last one before it."""
    last_us = table.c.last_us
    before = select(func.max(last_us)).where(*_named(table), last_us < _START).correlate(None)
    where = (
        *_named(table),
        last_us >= func.coalesce(before.scalar_subquery(), _START),
        table.c.first_us <= _END,
    )
    if table is runs:  # they may overlap, but they are few
        return where
    after = select(func.min(last_us)).where(*_named(table), last_us >= _END).correlate(None)
    return *where, last_us <= func.coalesce(after.scalar_subquery(), _END)


_RUNS = select(runs.c.last_us, runs.c.period_s, runs.c.payload, runs.c.clock).where(*_around(runs))
_RUNS = _RUNS.order_by(runs.c.last_us, runs.c.sent_us, runs.c.first_us)
_BLOCKS = select(*blocks.c[BlockRow._fields]).where(*_around(blocks)).order_by(blocks.c.last_us)
_FIRST_BLOCKS = _BLOCKS.limit(_BLOCKS_PER_QUERY)
_PERIODS = [select(table.c.first_us, table.c.period_s).where(*_around(table)) for table in (runs, blocks)]
_DOUBTED = select(stints.c.clock).where(stints.c.fleet == bindparam("fleet"), stints.c.doubted)
_FIRSTS = (
    select(func.min(runs.c.first_us)).where(*_named(runs)),
    select(blocks.c.first_us).where(*_named(blocks)).order_by(blocks.c.last_us).limit(1),
)


def _of_many(table: Table) -> tuple[ColumnElement[bool], ...]:
    named = table.c.fleet == bindparam("fleet"), table.c.sensor.in_(bindparam("sensors", expanding=True))
    return *named, table.c.last_us >= _START, table.c.first_us <= _END


_RUNS_OF_MANY = select(*runs.c["sensor", "first_us", "last_us", "period_s", "payload", "clock"])
_RUNS_OF_MANY = _RUNS_OF_MANY.where(*_of_many(runs)).order_by(
    *runs.c["sensor", "last_us", "sent_us", "first_us"]
)
_BLOCKS_OF_MANY = select(*blocks.c["sensor", "first_us", "last_us"]).where(*_of_many(blocks))


def unpacked_readings(
    engine: Engine, fleet: int, ranges_us: Mapping[int, tuple[int, int]]
) -> dict[int, Series]:
    """The runs that reach into a short range for each of many sensors, at the cost of one sensor's queries.

    A sensor is left out if a block reaches into its range too.
    """
    if not ranges_us:
        return {}
    starts_us, ends_us = zip(*ranges_us.values(), strict=True)
    wanted = {"fleet": fleet, "sensors": list(ranges_us), "start": min(starts_us), "end": max(ends_us)}
    with engine.connect() as connection:
        doubted = connection.scalars(_DOUBTED, wanted).all()
        loose = connection.execute(_RUNS_OF_MANY, wanted).all()
        packed = connection.execute(_BLOCKS_OF_MANY, wanted).all()

    def is_in_range(row: Sequence[Any]) -> bool:
        (start_us, end_us), first_us, last_us = ranges_us[row[0]], row[1], row[2]
        return bool(first_us <= end_us and start_us <= last_us)

    in_blocks = {block.sensor for block in packed if is_in_range(block)}
    rows: dict[int, list[Sequence[Any]]] = {sensor: [] for sensor in ranges_us if sensor not in in_blocks}
    for run in filter(is_in_range, loose):
        if run[0] in rows:
            rows[run[0]].append(run[2:])
    found = series.from_runs_of_each(list(rows.values()))
    return {sensor: series.judged([own], doubted) for sensor, own in zip(rows, found, strict=True)}


class Readings:
    """All ranges of time include both their ends."""

    def __init__(self, engine: Engine, fleet: int, sensor: int) -> None:
        self._engine, self._named = engine, {"fleet": fleet, "sensor": sensor}

    def first_us(self) -> int:
        """`LAST_US` if there are no readings."""
        with self._engine.connect() as connection:
            firsts = [connection.scalar(query, self._named) for query in _FIRSTS]
        return min((first for first in firsts if first is not None), default=LAST_US)

    def periods(self, start_us: int, end_us: int) -> list[tuple[int, float]]:
        """In order, from when each period was in use. The first may begin before the range."""
        span = self._named | {"start": start_us, "end": end_us}
        with self._engine.connect() as connection:
            rows = sorted(tuple(row) for query in _PERIODS for row in connection.execute(query, span))
        return [(next(group)[0], period_s) for period_s, group in groupby(rows, itemgetter(1))]

    def between(self, start_us: int, end_us: int) -> Iterator[Series]:
        """Every entry, in order, a block at a time."""
        while start_us <= end_us:
            span = self._named | {"start": start_us, "end": end_us}
            with self._engine.connect() as connection:
                doubted = connection.scalars(_DOUBTED, span).all()
                loose = connection.execute(_RUNS, span).all()
                packed = [BlockRow(*row) for row in connection.execute(_FIRST_BLOCKS, span)]
            unpacked = series.from_runs(loose)
            for block in packed:
                if start_us <= block.last_us:
                    last_us = min(block.last_us, end_us)
                    parts = unpack(block).between(start_us, last_us), unpacked.between(start_us, last_us)
                    yield series.judged(parts, doubted)
                    start_us = last_us + 1
            if len(packed) < _BLOCKS_PER_QUERY:
                yield series.judged([unpacked.between(start_us, end_us)], doubted)
                return

    def at(self, times_us: Times) -> Series:
        """For each of these rising times, the last entry up to it. Only blocks that hold one are unpacked."""
        span = self._named | {"start": int(times_us[0]), "end": int(times_us[-1])}
        with self._engine.connect() as connection:
            doubted = connection.scalars(_DOUBTED, span).all()
            loose = connection.execute(_RUNS, span).all()
            packed = [BlockRow(*row) for row in connection.execute(_BLOCKS, span)]
        edges = np.searchsorted(times_us, [*(block.first_us for block in packed), LAST_US + 1])
        picked = [
            series.judged([unpack(block)], doubted).at(times_us[start:end])
            for block, start, end in zip(packed, edges, edges[1:], strict=False)
            if start < end
        ]
        return series.judged([*picked, series.from_runs(loose)], doubted).at(times_us)
