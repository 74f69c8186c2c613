"""The commands, each from start to exit."""

import gzip
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.inputs import fill, walks
from benchmarks.measure import Cost, cost, growth_table, peak_mb, python, timed
from benchmarks.solver import problem
from hushwire_testbed.brokers import start_broker
from hushwire_testbed.processes import python_command
from hushwire_testbed.toml import toml
from tests.support import postgres
from tests.support.rig import Rig

MONTH_SLOTS = 30 * 1440
RELEASED_STORE = Path(__file__).parents[1] / "tests/fusion/store/release_0_1/sqlite.db.gz"

_LOAD = "import sys, numpy; [numpy.loadtxt(path, delimiter=',') for path in sys.argv[1:]]"
_COPY = "import sys, sqlite3; sqlite3.connect(sys.argv[1]).backup(sqlite3.connect(sys.argv[2]))"


def main(data: Path | None) -> None:
    growth_table("Command", jobs)


def jobs(scale):
    for family in replaying, solving, setting_up, backing_up, upgrading:
        with tempfile.TemporaryDirectory() as folder:
            yield from family(Path(folder), scale)


def command(package, *arguments):
    return python_command(f"hushwire_{package}.cli", "main", *map(str, arguments))


def replaying(folder, scale):
    walks(10_000 * scale, 5).to_csv(path := folder / "walks.csv")
    replay = command("testbed", "replay", path, "--out", folder / "report")
    yield "`replay`, 50,000 readings", cost(replay)
    yield "`replay --device`, the same", cost([*replay, "--device", "--data-plan", "1 MB/month"])


def solving(folder, scale):
    A, _, y = problem(np.random.default_rng(scale), 10_000 * scale, 4)
    paths = folder / "A.csv", folder / "y.csv"
    for path, values in zip(paths, (A, y), strict=True):
        np.savetxt(path, values, "%.9g", ",")
    yield "`solve`, 10,000 × 4", cost(command("testbed", "solve", *paths), python(_LOAD, *paths))


def setting_up(folder, scale):
    for number in range(7 * scale):
        (chip := folder / f"sys/bus/iio/devices/iio:device{number}").mkdir(parents=True)
        (chip / "name").write_text(f"probe{number}\n")
        (chip / "in_temp_input").write_text("21500\n")
    target = folder / "agent.toml", "--sysfs", folder / "sys"
    with Rig(folder) as rig:
        rig.fleet("temperature", unit="°C")
        init = command("agent", "init", *target, "--name", "shed", "--port", rig.broker.port)
        yield "`init`, 7 sensors", cost(init)
        yield "`check`, the same", cost(command("agent", "check", *target))


def backing_up(folder, scale):
    """The peers are the database's own tools."""

    def on(database, action, file):
        (config := folder / "fusion.toml").write_text(toml({"database": database}))
        return command("fusion", action, file, config)

    store, backup = folder / "store.db", folder / "backup.db"
    fill(store, "site", 100 * scale, MONTH_SLOTS)
    yield "`backup`, 100 sensor-months", cost(on(store, "backup", backup), python(_COPY, store, folder / "a"))
    yield "`restore`", cost(on(folder / "new.db", "restore", backup), python(_COPY, backup, folder / "b"))
    with postgres.Server() as server, postgres.new_database(server.url) as other:
        restoring = cost(on(server.url, "restore", backup))
        dump = postgres.PROGRAMS / "pg_dump", "--format=custom", "--compress=0", "--file", folder / "dump"
        yield "`backup`, PostgreSQL", cost(on(server.url, "backup", folder / "c"), [*dump, server.url])
        peer = cost([postgres.PROGRAMS / "pg_restore", "--dbname", other, folder / "dump"])
        yield "`restore`, PostgreSQL", restoring._replace(peer_s=peer.seconds)


def upgrading(folder, scale):
    """A store that release 0.1 wrote, with its events and windows repeated. The floor is the next start."""
    (store := folder / "hushwire.db").write_bytes(gzip.decompress(RELEASED_STORE.read_bytes()))
    counting = "WITH RECURSIVE copies(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM copies WHERE k < ?)"
    with closing(sqlite3.connect(store)) as old, old:
        for table, columns in (
            ("events", "fleet, sensor, slot - 10000 * k, serial, payload"),
            ("windows", "fleet, number - 10000 * k, record"),
        ):
            (rows,) = old.execute(f"SELECT count(*) FROM {table}").fetchone()
            copying = f"INSERT INTO {table} {counting} SELECT {columns} FROM {table}, copies"
            old.execute(copying, [100_000 * scale // rows])

    def start():
        seconds, rig = timed(Rig, folder, broker=broker)
        with rig:
            return seconds, peak_mb(rig.service.process.pid)

    with start_broker(folder) as broker:
        yield "first `serve` on 200,000 rows of 0.1", Cost(*start(), start()[0])
