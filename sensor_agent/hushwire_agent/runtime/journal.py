"""The agent's SQLite file: unacknowledged readings and saved state.

A write hands its data to the operating system, which is enough to survive a crash. `sync` reaches the
disk, which a power cut needs.

Nobody is there to mend a worn or full card, and sensing matters more than what this file holds. So what
cannot be read is left behind, and what cannot be written waits in memory.
"""

import errno
import json
import logging
import sqlite3
import zlib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from hushwire.errors import InputError
from hushwire.protocol.runs import MOST_SLOTS
from hushwire.protocol.topics import checked_name
from hushwire_agent.core.agent import Writes
from hushwire_agent.core.outbox import Channel, Entry, Kind
from hushwire_agent.runtime import journal_format1

log = logging.getLogger(__name__)

FORMAT = 2
_SETTINGS = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -256;
"""
# `unplaced` is 1 for a guessed time, and 2 once that guess is pinned.
_TABLES = (
    """CREATE TABLE entries (
        key INTEGER PRIMARY KEY, fleet TEXT, sensor TEXT, period_s REAL,
        kind INTEGER, last_slot INTEGER, slots INTEGER, unplaced INTEGER, data BLOB
    )""",
    "CREATE TABLE saved (key TEXT PRIMARY KEY, json TEXT)",
)
_ENTRIES = """
    SELECT key, CAST(fleet AS BLOB), CAST(sensor AS BLOB), period_s, kind, last_slot, slots, unplaced, data
    FROM entries ORDER BY key
"""


class Journal:
    """While the disk is full the journal is `behind`, and `sync` catches up once there is room."""

    def __init__(self, path: Path) -> None:
        self.behind = self.unsynced = False
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._unwritten: dict[str, Any] = {}
        self._unread_keys = 0
        """If the file could not be opened at the start, its entries so far stay there for the next start."""
        try:
            self._db = self._open()
        except (OSError, sqlite3.OperationalError) as error:
            if not _lacks_room(error):
                raise InputError(f"cannot keep state in {path}: {_cause(error)}") from error
            self._fall_behind(error)

    def entries(self) -> list[Entry]:
        entries, channels, unreadable = [], dict[Channel, Channel](), 0
        for key, fleet, sensor, period_s, kind, last_slot, slots, unplaced, data in self._rows(_ENTRIES):
            try:
                channel = Channel(checked_name(fleet.decode()), checked_name(sensor.decode()), period_s)
                channel = channels.setdefault(channel, channel)
                entry = Entry(key, channel, Kind(kind), last_slot, slots, unplaced > 0, data, unplaced > 1)
                entries.append(_sound(entry))
            except (ValueError, TypeError, AttributeError, zlib.error):
                unreadable += 1
        if unreadable:
            log.error("%d entries in %s cannot be read, and are lost", unreadable, self._path)
            self.behind = self.unsynced = True  # catching up clears them out
        return entries

    def state(self) -> dict[str, Any]:
        state = {}
        for key, text in self._rows("SELECT CAST(key AS BLOB), CAST(json AS BLOB) FROM saved"):
            try:
                state[key.decode()] = json.loads(text)
            except (ValueError, TypeError, AttributeError):
                log.error("some saved state in %s cannot be read", self._path)
        return state

    def adopt(self, path: Path) -> None:
        """Take over all that another agent's journal holds, and delete it. Call this before `entries`."""
        with closing(Journal(path)) as other:
            if self._db is None or other._db is None:
                return
            first_key = _last_key(self._db) + 1
            entries = {key: replace(entry, key=key) for key, entry in enumerate(other.entries(), first_key)}
            self.record(Writes(dict(entries), other.state() | self.state()))
        if not self.behind:
            self._db.execute("PRAGMA wal_checkpoint")
            path.unlink()
            log.info("adopted the journal %s", path)

    def record(self, writes: Writes) -> None:
        """In one transaction."""
        self._unwritten |= writes.state
        if self.behind or self._db is None or not (writes.entries or writes.state):
            return
        self.unsynced = True
        try:
            with self._db as db:
                gone = ([self._unread_keys + key] for key, entry in writes.entries.items() if entry is None)
                db.executemany("DELETE FROM entries WHERE key = ?", gone)
                _insert(db, filter(None, writes.entries.values()), self._unwritten, self._unread_keys)
            self._unwritten.clear()
        except sqlite3.OperationalError as error:
            self._fall_behind(error)

    def sync(self, held: Iterable[Entry]) -> None:
        """`held` is all that the outbox holds. It is written only if the journal is behind."""
        try:
            if (db := self._db) is None:
                db = self._db = self._open()
                self._unread_keys = _last_key(db)
            db.execute("PRAGMA wal_checkpoint")  # on a full disk, this also frees the log for reuse
            if self.behind:
                with db:
                    db.execute("DELETE FROM entries WHERE key > ?", [self._unread_keys])
                    _insert(db, held, self._unwritten, self._unread_keys)
                self._unwritten.clear()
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

    def _fall_behind(self, error: Exception) -> None:
        if not self.behind:
            log.error("cannot write %s (%s); readings are kept in memory only", self._path, _cause(error))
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
    """Takes the file for this process alone.

    Only a new or old file is written, so a full disk can be read.
    """
    with ExitStack() as unless_sound:
        db = unless_sound.enter_context(closing(sqlite3.connect(path, timeout=1, check_same_thread=False)))
        db.executescript(_SETTINGS)
        (written_format,) = db.execute("PRAGMA user_version").fetchone()
        if written_format > FORMAT:
            raise InputError(f"{path} was written by a later release of hushwire")
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("its pages are inconsistent")
        if written_format < FORMAT:
            with db:
                db.execute("BEGIN")
                for table in _TABLES:
                    db.execute(table)
                if written_format == 1:
                    _insert(db, *journal_format1.take_contents(db, fleet=path.name.partition("+")[0]))
                db.execute(f"PRAGMA user_version = {FORMAT}")
        unless_sound.pop_all()
    return db


def _insert(
    db: sqlite3.Connection, entries: Iterable[Entry], state: Mapping[str, Any], key_offset: int = 0
) -> None:
    rows = (
        (e.key + key_offset, *e.channel, e.kind, e.last_slot, e.slots, e.unplaced + e.pinned, e.data)
        for e in entries
    )
    db.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    texts = ((key, json.dumps(value, separators=(",", ":"))) for key, value in state.items())
    db.executemany("REPLACE INTO saved VALUES (?, ?)", texts)


def _last_key(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(key), 0) FROM entries").fetchone()[0])


def _sound(entry: Entry) -> Entry:
    """Raises ValueError or TypeError for an entry that could not be sent."""
    period_s = entry.channel.period_s
    if tuple(map(type, (entry.last_slot, entry.slots, entry.data))) != (int, int, bytes):
        raise TypeError
    if not (0.01 <= period_s <= 86_400 and 0 <= entry.last_slot * period_s < 1e11):
        raise ValueError
    values = entry.values() if entry.has_readings else ()
    if not len(values) == entry.slots <= MOST_SLOTS or (entry.has_readings and not values):
        raise ValueError
    return entry


def _lacks_room(error: OSError | sqlite3.OperationalError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


def _cause(error: Exception) -> str:
    if isinstance(error, sqlite3.Error) and error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
        return "another agent with this fleet and name is running"
    return getattr(error, "strerror", None) or str(error)
