"""Opening the database and bringing its schema up to date."""

import sqlite3
from pathlib import Path

import alembic.command
import alembic.config
import alembic.util
from sqlalchemy import URL, Engine, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from hushwire.errors import InputError

_MIGRATION_LOCK = 0x68757368


def open_database(location: str) -> Engine:
    """`location` is a SQLite file, or a `sqlite://` or `postgresql://` URL."""
    url = _url(location)
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)
        event.listen(engine, "connect", _tune_sqlite)
    else:
        engine = create_engine(
            url, connect_args={"connect_timeout": 5}, hide_parameters=True, pool_pre_ping=True
        )
    try:
        migrate(engine)
    except DBAPIError as error:
        raise InputError(f"cannot open the database {url.set(query={})}: {cause(error)}") from None
    except alembic.util.CommandError as error:
        raise InputError(f"the database was written by a later release of hushwire: {error}") from None
    return engine


def migrate(engine: Engine) -> None:
    config = alembic.config.Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with engine.begin() as connection:
        # One transaction, and one instance at a time. Python's sqlite3 opens none for DDL by itself.
        if is_sqlite(engine):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config.attributes["connection"] = connection
        alembic.command.upgrade(config, "head")


def is_sqlite(engine: Engine) -> bool:
    return engine.dialect.name == "sqlite"


def insert(engine: Engine, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take ON CONFLICT."""
    return sqlite.insert(table) if is_sqlite(engine) else postgresql.insert(table)


def cause(error: Exception) -> str:
    """The database's own words, without the statement."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def _url(location: str) -> URL:
    try:
        url = make_url(location) if "://" in location else URL.create("sqlite", database=location)
    except (ArgumentError, ValueError):
        raise InputError("database: this is not a valid URL") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("database: give a SQLite file or a postgresql:// URL")
    return url


def _tune_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # an acknowledged event must survive a power cut
