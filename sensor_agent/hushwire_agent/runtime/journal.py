"""The agent's SQLite file: unacknowledged events and learned state.

A write hands its data to the operating system, which is enough to survive a crash. `sync` reaches the
disk, which a power cut needs. A reading that is not an event causes neither.

Nobody is there to mend a worn or full card, and sensing matters more than what this file holds. So what
cannot be read is left behind, and what cannot be written waits in memory.
"""

import errno
import json
import logging
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from hushwire.errors import InputError, MalformedPacket
from hushwire.protocol.frames import decode_event, encode_event
from hushwire.protocol.topics import checked_name
from hushwire_agent.core.outbox import Entry, Outbox, Writes

log = logging.getLogger(__name__)

FORMAT = 1
_SETTINGS = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -256;
"""
_SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    boot INTEGER, seq INTEGER, sensor TEXT, slot INTEGER, payload BLOB, PRIMARY KEY (boot, seq)
) WITHOUT ROWID;
CREATE TABLE state (only INTEGER PRIMARY KEY, json TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Journal:
    """While the disk is full the journal is `behind`, and `sync` catches up once there is room."""

    def __init__(self, path: Path) -> None:
        self.behind = self.unsynced = False
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._boots: set[int] = set()
        """Those whose events the outbox has held. Any others stay in the file for the next start."""
        try:
            self._db = self._open()
        except (OSError, sqlite3.OperationalError) as error:
            if not _lacks_room(error):
                raise InputError(f"cannot keep state in {path}: {_cause(error)}") from error
            self._fall_behind(error)

    def entries(self) -> list[Entry]:
        entries, unreadable = [], 0
        for boot, sensor, slot, payload in self._rows(
            "SELECT boot, CAST(sensor AS BLOB), slot, payload FROM events ORDER BY slot, seq"
        ):
            self._boots.add(boot)
            try:
                entries.append(Entry(sys.intern(checked_name(sensor.decode())), decode_event(payload, slot)))
            except (MalformedPacket, UnicodeError, TypeError):
                unreadable += 1
        if unreadable:
            log.error("%d events in %s cannot be read, and are lost", unreadable, self._path)
            self.behind = self.unsynced = True  # catching up clears them out
        return entries

    def state(self) -> dict[str, Any] | None:
        for (text,) in self._rows("SELECT CAST(json AS BLOB) FROM state"):
            try:
                return dict(json.loads(text))
            except (ValueError, TypeError):
                log.error("the learned state in %s cannot be read", self._path)
        return None

    def record(self, writes: Writes) -> None:
        """In one transaction."""
        changes, state, _ = writes
        if self.behind or self._db is None or not (changes or state):
            return
        self.unsynced = True
        try:
            with self._db as db:
                gone = (key for key, entry in changes.items() if entry is None)
                db.executemany("DELETE FROM events WHERE boot = ? AND seq = ?", gone)
                self._insert(db, [entry for entry in changes.values() if entry], state)
        except sqlite3.OperationalError as error:
            self._fall_behind(error)

    def sync(self, outbox: Outbox, state: dict[str, Any] | None) -> None:
        """`state` is written only if the journal is behind."""
        try:
            db = self._db = self._db or self._open()
            db.execute("PRAGMA wal_checkpoint")  # on a full disk, this also frees the log for reuse
            if self.behind:
                with db:
                    db.executemany("DELETE FROM events WHERE boot = ?", ([boot] for boot in self._boots))
                    self._insert(db, list(outbox.entries.values()), state)
                db.execute("PRAGMA wal_checkpoint")
                log.info("%s is up to date again", self._path)
            self.behind = self.unsynced = False
        except (OSError, sqlite3.OperationalError) as error:
            self._fall_behind(error)

    def close(self) -> None:
        if self._db:
            self._db.close()

    def _rows(self, query: str) -> Iterable[tuple[Any, ...]]:
        return self._db.execute(query) if self._db else ()

    def _insert(self, db: sqlite3.Connection, entries: list[Entry], state: dict[str, Any] | None) -> None:
        self._boots.update(entry.event.boot for entry in entries)
        rows = ((*entry.key, entry.sensor, entry.event.slot, encode_event(entry.event)) for entry in entries)
        db.executemany("REPLACE INTO events VALUES (?, ?, ?, ?, ?)", rows)
        if state:
            db.execute("REPLACE INTO state VALUES (0, ?)", [json.dumps(state, separators=(",", ":"))])

    def _fall_behind(self, error: Exception) -> None:
        if not self.behind:
            log.error("cannot write %s (%s); events are kept in memory only", self._path, _cause(error))
        self.behind = self.unsynced = True

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not self._path.exists():
            self._path.touch(0o600)  # SQLite would not say why it cannot create the file
        try:
            return _connect(self._path)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            damaged = self._path.replace(f"{self._path}.damaged")
            log.error("%s is damaged (%s); it is kept as %s", self._path, error, damaged.name)
            return self._open()


def _connect(path: Path) -> sqlite3.Connection:
    """Takes the file for this process alone. Only a new file is written to, so a full disk can be read."""
    with ExitStack() as unless_sound:
        db = unless_sound.enter_context(closing(sqlite3.connect(path, timeout=1, check_same_thread=False)))
        db.executescript(_SETTINGS)
        (written_format,) = db.execute("PRAGMA user_version").fetchone()
        if written_format > FORMAT:
            raise InputError(f"{path} was written by a later release of hushwire")
        if not written_format:
            db.executescript(_SCHEMA)
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("its pages are inconsistent")
        unless_sound.pop_all()
    return db


def _lacks_room(error: OSError | sqlite3.OperationalError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


def _cause(error: Exception) -> str:
    if isinstance(error, sqlite3.Error) and error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
        return "another agent with this fleet and name is running"
    return getattr(error, "strerror", None) or str(error)
