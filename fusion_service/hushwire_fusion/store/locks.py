"""Which instance owns which fleet.

SQLite has one instance, which holds a lock file. On PostgreSQL each fleet is an advisory lock, held by the
very connection that writes: an instance that has lost its lock has lost its means of writing with it.
"""

import fcntl
import math
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, Engine, func, select, text

from hushwire.errors import InputError
from hushwire_fusion.store.database import is_sqlite

SILENT_OWNER_S = 6
"""PostgreSQL ends the session of an owner that hangs or is cut off for this long, which frees its fleets."""

_INSTANCES, _FLEETS = 0x68770001, 0x68770002
_COUNT_INSTANCES = text(
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = :key "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
).bindparams(key=_INSTANCES)


def lock_file(engine: Engine) -> IO[bytes] | None:
    """Keep a second service off a SQLite file for as long as the result stays open."""
    if not is_sqlite(engine):
        return None
    file = Path(f"{engine.url.database}.lock").open("wb")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(
            f"another service is using {engine.url.database}; sharing needs PostgreSQL"
        ) from None
    return file


class Locks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._alone = is_sqlite(connection.engine)
        if not self._alone:
            for setting in ("idle_session_timeout", "idle_in_transaction_session_timeout"):
                connection.execute(select(func.set_config(setting, f"{SILENT_OWNER_S}s", False)))
            connection.execute(select(func.pg_advisory_lock_shared(_INSTANCES, 0)))

    def share(self, fleets: int) -> int:
        """How many of the fleets this instance should own."""
        return fleets if self._alone else math.ceil(fleets / self._connection.scalar(_COUNT_INSTANCES))

    def take(self, fleet: int) -> bool:
        return self._alone or bool(self._connection.scalar(select(func.pg_try_advisory_lock(_FLEETS, fleet))))

    def release(self, fleet: int) -> None:
        if not self._alone:
            self._connection.execute(select(func.pg_advisory_unlock(_FLEETS, fleet)))
