"""Reading one sensor's runs and blocks. Any instance and thread may.

Runs are read before blocks, so that none is missed while the packer moves it. Each query is a walk along a
primary key, and its cost does not grow with the sensor's past.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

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
_PERIODS = [select(table.c.first_us, table.c.period_s).where(*_around(table)) for table in (runs, blocks)]
_DOUBTED = select(stints.c.clock).where(stints.c.fleet == bindparam("fleet"), stints.c.doubted)
_FIRSTS = (
    select(func.min(runs.c.first_us)).where(*_named(runs)),
    select(blocks.c.first_us).where(*_named(blocks)).order_by(blocks.c.last_us).limit(1),
)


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
                packed = [
                    BlockRow(*row) for row in connection.execute(_BLOCKS.limit(_BLOCKS_PER_QUERY), span)
                ]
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
