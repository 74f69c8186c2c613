"""Inserting many rows with few statements, straight through the driver.

A statement for each row would cost a round trip on PostgreSQL. On SQLite it would give up the interpreter
for each row, and wait for any busy thread to hand it back.
"""

from collections.abc import Sequence
from itertools import chain

from sqlalchemy import Connection, Table

from hushwire_fusion.store.database import is_sqlite

_SQLITE_ROWS = 1000
_POSTGRES_ROWS = 20_000

Row = Sequence[object]


def insert(connection: Connection, table: Table, fleet: int, rows: Sequence[Row], *, replace: bool) -> None:
    """Rows hold the table's columns after `fleet`, and JSON as text. Unless `replace`, a stored row wins."""
    if not rows:
        return
    _, *columns = table.columns
    key = ", ".join(column.name for column in table.primary_key)
    changes = ", ".join(f"{c.name} = excluded.{c.name}" for c in columns if not c.primary_key)
    conflict = f"ON CONFLICT ({key}) DO UPDATE SET {changes}" if replace else "ON CONFLICT DO NOTHING"
    if is_sqlite(connection.engine):
        marks = f"({fleet:d}{', ?' * len(columns)})"
        for start in range(0, len(rows), _SQLITE_ROWS):
            part = rows[start : start + _SQLITE_ROWS]
            statement = f"INSERT INTO {table.name} VALUES {', '.join([marks] * len(part))} {conflict}"
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(part)))
    else:
        kinds = (column.type.compile(connection.dialect).partition(" COLLATE")[0] for column in columns)
        arrays = ", ".join(f"%b::{kind}[]" for kind in kinds)
        statement = f"INSERT INTO {table.name} SELECT {fleet:d}, * FROM unnest({arrays}) {conflict}"
        for start in range(0, len(rows), _POSTGRES_ROWS):
            part = rows[start : start + _POSTGRES_ROWS]
            connection.exec_driver_sql(statement, tuple(map(list, zip(*part, strict=True))))
