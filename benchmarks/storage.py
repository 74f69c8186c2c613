"""The bytes that a reading of the recorded devices takes in each store, beside a plain table."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.inputs import PERIOD_S
from benchmarks.measure import table
from benchmarks.recordings import recordings
from hushwire.protocol.runs import runs_of
from hushwire.settings import FleetSettings
from hushwire_fusion.series import LAST_US
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import is_sqlite, open_database
from hushwire_fusion.store.reader import Reader
from hushwire_fusion.store.writer import Writer
from tests.support import postgres, rows
from tests.support.crowd import RUN_SLOTS

FIRST_SLOT = 29_000_000


def main(data: Path | None) -> None:
    if data:
        header = ["Devices", "SQLite", "PostgreSQL", "Plain SQLite table"]
        table("Bytes a reading", header, (row(*each) for each in recordings(data, "devices").items()))


def row(label, devices):
    columns = [column for values in devices.values() for column in values.T]
    with tempfile.TemporaryDirectory() as folder, postgres.Server(fsync="off") as server:
        sizes = growth_bytes(f"{folder}/hushwire.db", columns), growth_bytes(server.url, columns)
    readings = sum(np.isfinite(column).sum() for column in columns)
    return label, *(size / readings for size in (*sizes, plain_bytes(columns)))


def growth_bytes(location, columns):
    """The sensors' runs arrive side by side, and are packed as the service packs them."""
    engine = open_database(location)
    fleet, empty_bytes = Catalogue(engine).put("site", FleetSettings(), 0), size_bytes(engine)
    with closing(Writer(engine)) as writer:
        for start in range(0, max(map(len, columns)), RUN_SLOTS):
            parts = {
                k: part for k, c in enumerate(columns) if (part := c[start : start + RUN_SLOTS].tolist())
            }
            arrived = {
                k: [rows.row(FIRST_SLOT + start + len(part), run, period_s=PERIOD_S) for run in runs_of(part)]
                for k, part in parts.items()
            }
            writer.write(fleet.id, rows.changes(arrived))
            writer.packer.work([fleet.id], time.time(), 60)
            writer.commit()
            if start % 1000 == 0:
                size_bytes(engine)  # stands in for autovacuum, which has days for what takes seconds here
    for sensor, column in enumerate(columns):
        parts = Reader(engine).readings(fleet, sensor).between(0, LAST_US)
        read = np.concatenate([part.value for part in parts])
        assert np.isfinite(read).sum() == np.isfinite(column).sum()
    grown_bytes = size_bytes(engine) - empty_bytes
    engine.dispose()
    return grown_bytes


def size_bytes(engine):
    """SQLite's whole file, or PostgreSQL's two tables with their indexes after a plain VACUUM."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        execute = connection.exec_driver_sql
        if is_sqlite(engine):
            execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return Path(engine.url.database).stat().st_size
        execute("VACUUM")
        return execute("SELECT pg_total_relation_size('blocks') + pg_total_relation_size('runs')").scalar()


def plain_bytes(columns):
    with closing(sqlite3.connect(":memory:")) as plain:
        plain.execute(
            "CREATE TABLE readings (sensor, slot, value REAL, PRIMARY KEY (sensor, slot)) WITHOUT ROWID"
        )
        for sensor, column in enumerate(columns):
            known = (
                (sensor, slot, x) for slot, x in enumerate(column.tolist(), FIRST_SLOT) if np.isfinite(x)
            )
            plain.executemany("INSERT INTO readings VALUES (?, ?, ?)", known)
        plain.commit()
        plain.execute("VACUUM")
        return len(plain.serialize())
