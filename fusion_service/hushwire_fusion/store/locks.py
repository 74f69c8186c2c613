"""Which instance owns which fleet.

SQLite has one instance, which owns them all. On PostgreSQL a fleet's name is an advisory lock, held by the
very session that writes: an instance that has lost its lock has lost its means of writing with it.

A session ends when its process dies. One that is frozen or cut off is ended by the other instances. The
server's own idle timeouts would miss a session that stops in the middle of a statement, and would also end
one that has no successor.
"""

import hashlib
import logging
import math

from sqlalchemy import BigInteger, Connection, cast, func, select, text
from sqlalchemy.exc import DisconnectionError

from hushwire_fusion.store.database import LOCK_SPACE

log = logging.getLogger(__name__)

SILENT_OWNER_S = 5
"""An instance that keeps PostgreSQL waiting for this long is presumed dead."""

_RUNNING, _READY = 1, 2  # shared locks: one that every instance holds, and one of those that have a broker
_HOLDERS = f"""
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND classid = {LOCK_SPACE} AND objid = :key AND objsubid = 2
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_COUNT_READY = text(f"SELECT count(*) FROM ({_HOLDERS}) AS holders").bindparams(key=_READY)
_END_SILENT = text(f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid IN ({_HOLDERS}) AND wait_event_type = 'Client'
    AND state_change < statement_timestamp() - make_interval(secs => :silent_s)
""").bindparams(key=_RUNNING)


class Locks:
    """Those of an instance that is alone."""

    def share(self, fleets: int, *, ready: bool) -> int:
        """How many of the fleets to own. An instance that is not `ready` leaves them to any that is."""
        return fleets

    def take(self, fleet: str) -> bool:
        return True

    def release(self, fleet: str) -> None:
        """Commit the fleet's changes first."""

    def confirm(self) -> None:
        """Raises SQLAlchemyError unless the locks are still held."""


class SharedLocks(Locks):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ready = False
        self._session = connection.scalar(select(func.pg_backend_pid()))
        connection.execute(select(func.pg_advisory_lock_shared(LOCK_SPACE, _RUNNING)))

    def share(self, fleets: int, *, ready: bool) -> int:
        if ready != self._ready:
            change = func.pg_advisory_lock_shared if ready else func.pg_advisory_unlock_shared
            self._connection.execute(select(change(LOCK_SPACE, _READY)))
            self._ready = ready
        if any(self._connection.scalars(_END_SILENT, {"silent_s": SILENT_OWNER_S}).all()):
            log.warning("ended the session of an instance that was silent for %d s", SILENT_OWNER_S)
        instances = self._connection.scalar(_COUNT_READY)
        if not instances:
            return fleets
        return math.ceil(fleets / instances) if ready else 0

    def take(self, fleet: str) -> bool:
        return bool(self._connection.scalar(select(func.pg_try_advisory_lock(cast(_key(fleet), BigInteger)))))

    def release(self, fleet: str) -> None:
        self._connection.execute(select(func.pg_advisory_unlock(cast(_key(fleet), BigInteger))))

    def confirm(self) -> None:
        if self._connection.scalar(select(func.pg_backend_pid())) != self._session:
            raise DisconnectionError("the session that held the locks is gone; a pooler must keep sessions")


def keep_instances_out(connection: Connection) -> bool:
    """Until this transaction ends. False if an instance is running."""
    return bool(connection.scalar(select(func.pg_try_advisory_xact_lock(LOCK_SPACE, _RUNNING))))


def _key(fleet: str) -> int:
    return int.from_bytes(hashlib.blake2b(fleet.encode(), digest_size=8).digest(), signed=True)
