"""The time by which data may be deleted: never later than the wall clock, and never faster than real time.

A step forward is believed only once it has stood for a whole retention period of running time. So a wrong
clock can delay deleting, but not hasten it.
"""

import time
from collections.abc import Callable

from sqlalchemy import Engine, delete, func, select

from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import exclusively
from hushwire_fusion.store.schema import events, proven_time, runs, windows


class ProvenClock:
    """Make it before anything is ingested: the first of a store starts from its newest data."""

    def __init__(
        self,
        engine: Engine,
        period_s: float,
        wall_s: Callable[[], float] = time.time,
        steady_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self._engine, self._period_s, self._wall_s, self._steady_s = engine, period_s, wall_s, steady_s
        self._read_at = steady_s()
        with engine.connect() as connection:
            row = connection.execute(select(proven_time)).first()
        saved: tuple[float, ...] = tuple(row) if row else (_newest_s(engine) or wall_s(), wall_s(), 0.0)
        self._proven_s, self._claimed_s, self._stood_s = saved

    def __call__(self) -> float:
        wall_s, before, self._read_at = self._wall_s(), self._read_at, self._steady_s()
        elapsed_s = self._read_at - before
        self._proven_s = min(self._proven_s + elapsed_s, wall_s)
        self._claimed_s = min(self._claimed_s + elapsed_s, wall_s)
        self._stood_s += elapsed_s
        if self._stood_s >= self._period_s:
            self._proven_s, self._claimed_s, self._stood_s = self._claimed_s, wall_s, 0.0
        with exclusively(self._engine) as connection:
            connection.execute(delete(proven_time))
            connection.execute(proven_time.insert().values((self._proven_s, self._claimed_s, self._stood_s)))
        return self._proven_s


def _newest_s(engine: Engine) -> float | None:
    catalogue, times_s = Catalogue(engine), []
    for fleet in [*catalogue.fleets(), *catalogue.fleets(retired=True)]:
        with engine.connect() as connection:
            run_us, slot, window = (
                connection.scalar(select(func.max(column)).where(column.table.c.fleet == fleet.id))
                for column in (runs.c.last_us, events.c.slot, windows.c.number)
            )
        if run_us is not None:
            times_s.append(run_us / 1e6)
        if slot is not None:
            times_s.append(fleet.era(0).time_s(slot))
        if window is not None:
            slot = window * fleet.schedule.settings.window
            times_s.append(fleet.era(slot).time_s(slot))
    return max(times_s, default=None)
