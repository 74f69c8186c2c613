"""Opening the database and bringing its schema up to date."""

import fcntl
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.exc import (
    ArgumentError,
    DataError,
    DBAPIError,
    IntegrityError,
    SQLAlchemyError,
    StatementError,
)

from hushwire.errors import InputError
from hushwire_fusion.store.schema import REVISION

LOCK_SPACE = 0x68757368
"""The first key of those advisory locks on PostgreSQL that have two."""

# A server that has vanished is given up after ten seconds. The URL may say otherwise.
_PATIENCE = {
    "connect_timeout": "5",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
_HOST_LIST = re.compile(r"(?P<before>\w[\w+]*://(?:.*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?P<after>(?:[/?][^@]*)?)")
_HOST = re.compile(r"\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")


class InUse(InputError):
    """A running service has the database."""


class _SqliteConnection(sqlite3.Connection):
    """Before 3.51.3, SQLite can lose a commit that restarts the WAL while another connection checkpoints it.

    With no spilling of the cache, both happen only in a commit. So commits take turns.
    """

    _committing = threading.Lock()

    def commit(self) -> None:
        if self.in_transaction:
            with self._committing:
                super().commit()


def open_database(location: str) -> Engine:
    """`location` is a SQLite file, or a `sqlite://` or `postgresql://` URL."""
    url = database_url(location)
    engine = new_engine(url)
    try:
        if not is_sqlite(engine):
            _require_sessions(engine)
        with exclusively(engine, rewriting=True) as connection:
            migrate(connection)
    except DBAPIError as error:
        raise InputError(f"cannot open the database {shown(url)}: {cause(error)}") from None
    return engine


def new_engine(url: URL) -> Engine:
    """It has yet to connect, and the schema is left as it is."""
    if url.drivername == "sqlite":
        options = {"timeout": 30, "factory": _SqliteConnection}
        engine = create_engine(url, connect_args=options, hide_parameters=True)
        event.listen(engine, "connect", _tune_sqlite)
    else:
        # Without an encoding, a SQL_ASCII database gives bytes for text.
        url = url.set(query=_PATIENCE | {"client_encoding": "utf8"} | dict(url.query))
        engine = create_engine(url, hide_parameters=True, pool_pre_ping=True)
        event.listen(engine, "connect", _tune_postgres)
    return engine


@contextmanager
def sole_service(location: str) -> Iterator[None]:
    """Keep a second service off a SQLite file."""
    url = database_url(location)
    if url.drivername != "sqlite":
        yield
        return
    try:
        file = lock_file(url).open("wb")
    except OSError as error:
        raise InputError(f"cannot open the database {url.database}: {error.strerror}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(f"another service is using {url.database}; sharing needs PostgreSQL") from None
        yield


def lock_file(url: URL) -> Path:
    return Path(f"{url.database}.lock")


@contextmanager
def exclusively(engine: Engine, *, rewriting: bool = False) -> Iterator[Connection]:
    """A transaction that no other of its kind overlaps, in any thread or instance.

    One that is `rewriting` the store, with no service running, may be too large to wait in memory.
    """
    with engine.begin() as connection:
        if is_sqlite(engine):
            if rewriting:
                connection.exec_driver_sql("PRAGMA cache_spill = ON")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # sqlite3 would begin only at the first change
        else:
            connection.execute(select(func.pg_advisory_xact_lock(LOCK_SPACE, 0)))
        yield connection
    if rewriting:
        engine.dispose()  # so that no later transaction spills


def is_sqlite(engine: Engine) -> bool:
    return engine.dialect.name == "sqlite"


def is_outage(error: Exception) -> bool:
    """Whether the database is at fault, and not what it was asked to store."""
    if isinstance(error, DBAPIError):
        return not isinstance(error, DataError | IntegrityError)
    return isinstance(error, SQLAlchemyError) and not isinstance(error, StatementError)


def cause(error: Exception) -> str:
    """The database's own words, without the statement."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def revision(connection: Connection) -> str | None:
    """The last migration that was applied. None if the database is not hushwire's."""
    versioned = inspect(connection).has_table("alembic_version")
    return connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None


def migrate(connection: Connection, target: str = REVISION) -> None:
    if revision(connection) == target:
        return
    import alembic.command  # a seventh of the time to start, and seldom needed
    import alembic.config
    import alembic.util

    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        alembic.command.upgrade(config, target)
    except alembic.util.CommandError as error:
        raise InputError(f"the database was written by a later release of hushwire: {error}") from None


def database_url(location: str) -> URL:
    try:
        url = _parsed(location) if "://" in location else URL.create("sqlite", database=location)
    except (ArgumentError, ValueError):
        raise InputError("database: this is not a valid URL") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite" or not url.database or url.database == ":memory:":
        raise InputError("database: give a SQLite file or a postgresql:// URL")
    return url.set(database=str(Path(url.database).resolve()))  # so that every way to the file has one lock


def shown(url: URL) -> str:
    """Without the password, which may also be in the query."""
    return str(url.database if url.drivername == "sqlite" else url.set(drivername="postgresql", query={}))


def _parsed(location: str) -> URL:
    """SQLAlchemy takes libpq's list of hosts only in the query. Of those hosts, the primary is wanted."""
    if not (listed := _HOST_LIST.fullmatch(location)):
        return make_url(location)
    url = make_url(listed["before"] + listed["after"])
    hosts = [found for host in listed["hosts"].split(",") if (found := _HOST.fullmatch(host))]
    query = {key: ",".join(host[key] or "" for host in hosts) for key in ("host", "port")}
    return url.set(query=query | {"target_session_attrs": "read-write"} | dict(url.query))


def _require_sessions(engine: Engine) -> None:
    """Between transactions, such a pooler gives two clients one session, or one client two."""
    with engine.connect() as one, engine.connect() as other:
        sessions = []
        for connection in (one, other, other, one):
            sessions.append(connection.scalar(select(func.pg_backend_pid())))
            connection.commit()
    if not sessions[0] == sessions[3] != sessions[1] == sessions[2]:
        raise InputError(
            "the database is behind a pooler in transaction mode, where two instances could own one fleet: "
            "connect directly, or set pool_mode = session"
        )


def _tune_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # an acknowledged event must survive a power cut
    connection.execute("PRAGMA cache_spill = OFF")
    connection.execute(f"PRAGMA journal_size_limit = {2**28}")


def _tune_postgres(connection: Any, _record: object) -> None:
    # A frozen instance must not keep rows locked against the others.
    connection.execute("SET idle_in_transaction_session_timeout = '30s'")
    if connection.execute("SHOW synchronous_commit").fetchone() in (("off",), ("local",)):
        connection.execute("SET synchronous_commit = on")
    connection.commit()
