"""Copying the store while it runs, and putting a copy back.

A backup is one SQLite file, whichever store it came from, at the schema that the store had. So it needs no
client program of the server's version, and it restores into either store.
"""

import os
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, MetaData, NullPool, create_engine, func, select
from sqlalchemy.exc import DBAPIError

from hushwire.errors import InputError
from hushwire_fusion.store import database, schema
from hushwire_fusion.store.database import InUse
from hushwire_fusion.store.locks import keep_instances_out

_ROWS_AT_ONCE = 1000
_SQLITE_MARK = b"SQLite format 3\0"
_SIDE_FILES = "-wal", "-shm", "-journal"


def back_up(location: str, file: Path) -> str:
    """An earlier backup is replaced only by a whole one. Returns the store's name."""
    url, file = database.database_url(location), file.resolve()
    store = database.shown(url)
    if any(file == Path(store + end) for end in ("", ".lock", *_SIDE_FILES)):
        raise InputError(f"{file} is part of the database itself")
    if not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent}")
    if file.exists():
        with file.open("rb") as old:
            if old.read(len(_SQLITE_MARK)) not in (_SQLITE_MARK, b""):
                raise InputError(f"{file} is not a backup, so it is not overwritten")
    with _explained(f"cannot back up {store}"), _replacing(file, like=file) as draft:
        if url.drivername == "sqlite":
            _copy_sqlite(Path(store), draft)
        else:
            _copy_postgres(url, draft)
    return store


def restore(location: str, file: Path, *, replace: bool) -> str:
    """All or nothing, and never under a running service. Returns the store's name."""
    url = database.database_url(location)
    store = database.shown(url)
    try:
        with _explained(f"cannot restore {file}"), database.sole_service(location):
            if url.drivername == "sqlite":
                _restore_sqlite(url, file, replace)
            else:
                _restore_postgres(url, file, replace)
    except InUse:
        raise InputError(f"a service is using {store}, and nothing was changed: stop it first") from None
    return store


def _restore_sqlite(url: URL, file: Path, replace: bool) -> None:
    target = Path(database.shown(url))
    like = target if target.exists() else target.parent
    if os.geteuid() == 0:  # the lock may be new, and the service must be able to open it
        os.chown(database.lock_file(url), like.stat().st_uid, like.stat().st_gid, follow_symlinks=False)
    if target.exists() and not replace:
        raise _occupied(url)
    with _replacing(target, like) as draft:
        _unpack(file, draft)
        for end in _SIDE_FILES:  # or SQLite would apply the old file's last commits to the new one
            Path(f"{target}{end}").unlink(missing_ok=True)


def _restore_postgres(url: URL, file: Path, replace: bool) -> None:
    with ExitStack() as stack:
        draft = Path(stack.enter_context(tempfile.TemporaryDirectory()), "backup.db")
        _unpack(file, draft)
        engine = database.new_engine(url)
        stack.callback(engine.dispose)
        target = stack.enter_context(database.exclusively(engine))
        if not keep_instances_out(target):
            raise InUse
        database.migrate(target)
        if target.scalar(select(func.count()).select_from(schema.fleets)) and not replace:
            raise _occupied(url)
        target.exec_driver_sql(f"TRUNCATE {', '.join(schema.metadata.tables)}")
        with _plain(draft) as source:
            _copy_rows(source, target, schema.metadata)
        for table in schema.metadata.tables.values():
            if (column := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, column.name)
                # A sequence is not rolled back with the rows, so it only ever moves on.
                last = func.greatest(func.max(column), func.nextval(sequence))
                target.execute(select(func.setval(sequence, last)))


def _occupied(url: URL) -> InputError:
    return InputError(f"{database.shown(url)} already holds data; give --replace to discard that")


def _unpack(file: Path, draft: Path) -> None:
    """A copy of a backup at today's schema."""
    _copy_sqlite(file, draft)
    with _plain(draft) as connection:
        database.migrate(connection)


def _copy_sqlite(source: Path, draft: Path) -> None:
    if not source.is_file():
        raise InputError(f"there is no file {source}; a relative path starts from the working directory")
    with closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
        if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise InputError(f"{source} is malformed")
        connection.execute("VACUUM INTO ?", [str(draft)])
    with _plain(draft) as copy:
        _revision(copy, str(source))


def _copy_postgres(url: URL, draft: Path) -> None:
    engine = database.new_engine(url)
    with ExitStack() as stack:
        stack.callback(engine.dispose)
        source = stack.enter_context(engine.connect().execution_options(isolation_level="REPEATABLE READ"))
        target = stack.enter_context(_plain(draft))
        database.migrate(target, _revision(source, database.shown(url)))
        tables = MetaData()
        tables.reflect(target, only=lambda name, _: name != "alembic_version")
        _copy_rows(source, target, tables)


def _revision(connection: Connection, name: str) -> str:
    if revision := database.revision(connection):
        return revision
    raise InputError(f"{name} holds no hushwire data")


def _copy_rows(source: Connection, target: Connection, tables: MetaData) -> None:
    for table in tables.sorted_tables:
        rows = source.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE)).mappings()
        for part in rows.partitions():
            target.execute(table.insert(), [dict(row) for row in part])


@contextmanager
def _plain(file: Path) -> Iterator[Connection]:
    """A transaction on a SQLite file that nothing else uses, and that is whole without a WAL."""
    with create_engine(URL.create("sqlite", database=str(file)), poolclass=NullPool).begin() as connection:
        yield connection


@contextmanager
def _replacing(file: Path, like: Path) -> Iterator[Path]:
    """A draft that takes the file's place once it is on disk, with the owner of `like` if that exists."""
    with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.touch(0o600)
        yield draft
        if file.exists():
            draft.chmod(stat.S_IMODE(file.stat().st_mode))
        if like.exists() and os.geteuid() == 0:
            os.chown(draft, like.stat().st_uid, like.stat().st_gid)
        _sync(draft)
        draft.replace(file)
    _sync(file.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error, OSError) as error:
        raise InputError(f"{failure}: {database.cause(error)}") from None
