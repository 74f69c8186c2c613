"""Which fleets have an owner that is ingesting just now. Saying so writes nothing to disk.

An instance knows this of itself. On PostgreSQL it also holds an advisory lock for each such fleet, in the
session that writes, and the others see how long that session has been idle by the server's own clock.
"""

import math
import time

from sqlalchemy import Connection, Engine, func, select, text

from hushwire_fusion.store.database import LOCK_SPACE, is_sqlite

FRESH_S = 3.5
"""An owner that has not committed for this long is not ingesting."""
_REUSE_S = 0.25
_SPACE = LOCK_SPACE + 1
_ATTENDED = text(f"""
    SELECT objid::bigint FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND classid = {_SPACE} AND objsubid = 2 AND datname = current_database()
    AND abs(extract(epoch FROM clock_timestamp() - state_change)) < {FRESH_S}
""")


class Attendance:
    """The owner's thread calls `mark`, and any may call `covers`. Fleets go by their ids."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._own: tuple[float, frozenset[int]] = -math.inf, frozenset()
        self._anyones = self._own

    def mark(self, connection: Connection, fleets: frozenset[int]) -> None:
        """Call this after each commit, with the connection that made it."""
        self._own = time.monotonic() + FRESH_S, fleets
        if not is_sqlite(self._engine):
            held = connection.info.get(_SPACE, frozenset())
            for fleet in fleets ^ held:
                change = func.pg_advisory_unlock_shared if fleet in held else func.pg_advisory_lock_shared
                connection.execute(select(change(_SPACE, fleet)))
            connection.info[_SPACE] = fleets

    def withdraw(self) -> None:
        """The connection is lost, and its locks with it."""
        self._own = -math.inf, frozenset()

    def covers(self, fleet: int) -> bool:
        now, (expires, own) = time.monotonic(), self._own
        if fleet in own or is_sqlite(self._engine):
            return fleet in own and now < expires
        if now >= self._anyones[0]:
            with self._engine.connect() as connection:
                self._anyones = now + _REUSE_S, frozenset(connection.scalars(_ATTENDED))
        return fleet in self._anyones[1]
