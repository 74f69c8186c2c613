"""Opening the database and bringing its schema up to date."""

import fcntl
import sqlite3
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


def open_database(location: str) -> Engine:
    """`location` is a SQLite file, or a `sqlite://` or `postgresql://` URL."""
    url = _url(location)
    if url.drivername == "sqlite":
        engine = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)
        event.listen(engine, "connect", _tune_sqlite)
    else:
        patient = url.set(query=_PATIENCE | dict(url.query))
        engine = create_engine(patient, hide_parameters=True, pool_pre_ping=True)
        event.listen(engine, "connect", _tune_postgres)
    try:
        with exclusively(engine) as connection:
            _migrate(connection)
    except DBAPIError as error:
        raise InputError(f"cannot open the database {_shown(url)}: {cause(error)}") from None
    return engine


@contextmanager
def sole_service(location: str) -> Iterator[None]:
    """Keep a second service off a SQLite file."""
    url = _url(location)
    if url.drivername != "sqlite":
        yield
        return
    try:
        file = Path(f"{url.database}.lock").open("wb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot open the database {url.database}: {error.strerror}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another service is using {url.database}; sharing needs PostgreSQL") from None
        yield


@contextmanager
def exclusively(engine: Engine) -> Iterator[Connection]:
    """A transaction that no other of its kind overlaps, in any thread or instance."""
    with engine.begin() as connection:
        if is_sqlite(engine):
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # sqlite3 would begin only at the first change
        else:
            connection.execute(select(func.pg_advisory_xact_lock(LOCK_SPACE, 0)))
        yield connection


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


def _migrate(connection: Connection) -> None:
    versioned = inspect(connection).has_table("alembic_version")
    if versioned and connection.scalar(text("SELECT version_num FROM alembic_version")) == REVISION:
        return
    import alembic.command  # a seventh of the time to start, and seldom needed
    import alembic.config
    import alembic.util

    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        alembic.command.upgrade(config, "head")
    except alembic.util.CommandError as error:
        raise InputError(f"the database was written by a later release of hushwire: {error}") from None


def _url(location: str) -> URL:
    try:
        url = make_url(location) if "://" in location else URL.create("sqlite", database=location)
    except (ArgumentError, ValueError):
        raise InputError("database: this is not a valid URL") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite" or not url.database or url.database == ":memory:":
        raise InputError("database: give a SQLite file or a postgresql:// URL")
    return url.set(database=str(Path(url.database).resolve()))  # so that every way to the file has one lock


def _shown(url: URL) -> str:
    """Without the password, which may also be in the query."""
    return str(url.database if url.drivername == "sqlite" else url.set(drivername="postgresql", query={}))


def _tune_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # an acknowledged event must survive a power cut
    connection.execute(f"PRAGMA journal_size_limit = {2**28}")


def _tune_postgres(connection: Any, _record: object) -> None:
    # A frozen instance must not keep rows locked against the others.
    connection.execute("SET idle_in_transaction_session_timeout = '30s'")
    if connection.execute("SHOW synchronous_commit").fetchone() == ("off",):
        connection.execute("SET synchronous_commit = on")
    connection.commit()
