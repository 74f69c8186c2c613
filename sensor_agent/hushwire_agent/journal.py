"""The agent's SQLite file: unacknowledged events and learned state.

A write hands its data to the operating system, which is enough to survive a crash. `sync` reaches the
disk, which a power cut needs. A reading that is not an event causes neither.
"""

import json
import logging
import sqlite3
from pathlib import Path
from typing import Any

from hushwire.errors import InputError
from hushwire.wire import decode_event, encode_event
from hushwire_agent.outbox import Entry, Outbox

log = logging.getLogger(__name__)

FORMAT = 1
_SCHEMA = f"""
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -256;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    boot INTEGER, seq INTEGER, sensor TEXT, slot INTEGER, payload BLOB, PRIMARY KEY (boot, seq)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS state (only INTEGER PRIMARY KEY, json TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Journal:
    """When the disk is full the agent carries on from memory, and `sync` catches up once there is room."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._behind = False
        self.unsynced = False
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._db = self._open()
        except OSError as error:
            raise InputError(f"cannot use {path.parent} as state_dir: {error.strerror}") from error

    def entries(self) -> list[Entry]:
        rows = self._db.execute("SELECT sensor, slot, payload FROM events ORDER BY slot, seq")
        return [Entry(sensor, decode_event(payload, slot)) for sensor, slot, payload in rows]

    def state(self) -> dict[str, Any] | None:
        row = self._db.execute("SELECT json FROM state").fetchone()
        return json.loads(row[0]) if row else None

    def record(self, outbox: Outbox, state: dict[str, Any] | None = None) -> None:
        """Take the outbox's changes, and the state if one is given, in one transaction."""
        changes, outbox.changes = outbox.changes, {}
        if self._behind or not (changes or state):
            return
        self.unsynced = True
        try:
            with self._db:
                gone = (key for key, entry in changes.items() if entry is None)
                self._db.executemany("DELETE FROM events WHERE boot = ? AND seq = ?", gone)
                self._insert([entry for entry in changes.values() if entry], state)
        except sqlite3.OperationalError as error:
            self._fall_behind(error)

    def sync(self, outbox: Outbox, state: dict[str, Any] | None) -> None:
        """`state` is written only if the journal had fallen behind."""
        try:
            if self._behind:
                with self._db:
                    self._db.execute("DELETE FROM events")
                    self._insert(list(outbox.entries.values()), state)
                self._behind = False
                log.info("%s can be written again", self._path)
            self._db.execute("PRAGMA wal_checkpoint")
            self.unsynced = False
        except sqlite3.OperationalError as error:
            self._fall_behind(error)

    @property
    def behind(self) -> bool:
        return self._behind

    def close(self) -> None:
        self._db.close()

    def _insert(self, entries: list[Entry], state: dict[str, Any] | None) -> None:
        rows = ((*entry.key, entry.sensor, entry.event.slot, encode_event(entry.event)) for entry in entries)
        self._db.executemany("REPLACE INTO events VALUES (?, ?, ?, ?, ?)", rows)
        if state:
            self._db.execute("REPLACE INTO state VALUES (0, ?)", [json.dumps(state, separators=(",", ":"))])

    def _fall_behind(self, error: sqlite3.Error) -> None:
        if not self._behind:
            log.error("cannot write %s (%s); events are kept in memory only", self._path, error)
        self._behind = True

    def _open(self) -> sqlite3.Connection:
        try:
            db = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise InputError(f"{self._path} was written by a later release of hushwire")
            db.executescript(_SCHEMA)
            if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("its pages are inconsistent")
        except sqlite3.OperationalError as error:
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            cause = "another agent with this fleet and name is running" if busy else error
            raise InputError(f"cannot use {self._path}: {cause}") from error
        except sqlite3.DatabaseError as error:
            # Nobody is there to mend a worn card, and sensing matters more than what this file held.
            db.close()
            damaged = self._path.replace(f"{self._path}.damaged")
            log.error("%s is damaged (%s); it is kept as %s", self._path, error, damaged.name)
            return self._open()
        return db
