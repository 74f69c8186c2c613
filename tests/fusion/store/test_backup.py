import os
import re
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import select

from hushwire_fusion import cli
from hushwire_fusion.store import database, schema
from hushwire_fusion.store.database import open_database, sole_service
from hushwire_fusion.store.writer import Writer
from tests.fusion.store.test_upgrade import assert_same_answers, release  # noqa: F401
from tests.support import postgres
from tests.support.instance import rest
from tests.support.rows import changes, reading, settle, stored
from tests.support.store_fixtures import Store

on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


def run(location, *arguments, refusal=None):
    result = CliRunner().invoke(cli.main, list(map(str, arguments)), env={"HUSHWIRE_DATABASE": str(location)})
    assert result.exit_code == (1 if refusal else 0), (result.output, result.exception)
    assert re.search(refusal or "Copied|Restored", result.output), (result.output, result.exception)


def opened(location):
    return Store(open_database(str(location)), None)


def contents(location):
    engine = open_database(str(location))
    with engine.connect() as connection:
        tables = schema.metadata.tables.items()
        rows = {name: connection.execute(select(t).order_by(*t.primary_key)).all() for name, t in tables}
    engine.dispose()
    return rows


def fill(location, name="barn"):
    store = opened(location)
    with closing(Writer(store.engine)) as store.writer:
        fleet = store.fleet(name, unit="°C")
        store.write(fleet, changes({0: [reading(slot) for slot in range(1, 40)]}))
        settle(store.writer, fleet)
    store.engine.dispose()


def test_each_backup_beside_a_writer_is_of_one_moment(store, location, tmp_path):
    fleets, done, file = [store.fleet(), store.fleet()], threading.Event(), tmp_path / "backup.db"

    def write(slot):
        for fleet in fleets:
            store.writer.write(fleet.id, changes({0: [reading(slot)], slot: []}))
        store.writer.commit()

    def keep_writing(slot=1):
        while not done.wait(0.002):
            write(slot := slot + 1)

    write(1)
    writing = threading.Thread(target=keep_writing)
    writing.start()
    try:
        for _ in range(2):
            with sole_service(location):
                run(location, "backup", file)
            with closing(sqlite3.connect(file)) as copy:
                runs, sensors = (copy.execute(f"SELECT * FROM {t}").fetchall() for t in ("runs", "sensors"))
            assert len(runs) == len(sensors) - 2 > 0
    finally:
        done.set()
        writing.join()
    assert [path.name for path in tmp_path.glob("*backup*")] == ["backup.db"]


def test_a_restore_puts_back_every_row_once_the_service_has_stopped(location, tmp_path):
    file = tmp_path / "backup.db"
    fill(location)
    before = contents(location)
    run(location, "backup", file)
    fill(location, "later")
    after, engine = contents(location), open_database(location)
    with sole_service(location), closing(Writer(engine)):
        run(location, "restore", file, "--replace", refusal="stop it first")
    engine.dispose()
    assert contents(location) == after
    run(location, "restore", file, refusal="give --replace")
    for _ in range(2):
        run(location, "restore", file, "--replace")
        assert contents(location) == before


def test_a_backup_moves_sqlite_to_postgresql_where_new_fleets_follow(server_url, tmp_path):
    fill(tmp_path / "old.db")
    run(tmp_path / "old.db", "backup", tmp_path / "backup.db")
    with postgres.new_database(server_url) as url:
        run(url, "restore", tmp_path / "backup.db")
        assert contents(url) == contents(tmp_path / "old.db")
        fill(url, "later")


def test_a_backup_leaves_the_released_schema_alone_and_restores(release, location, tmp_path):  # noqa: F811
    run(location, "backup", tmp_path / "backup.db")
    engine = database.new_engine(database.database_url(location))
    with engine.connect() as connection:
        assert database.revision(connection) == "0001"
    engine.dispose()
    run(location, "restore", tmp_path / "backup.db", "--replace")
    store = opened(location)
    assert_same_answers(rest(store, release["now"]), release["answers"])
    store.engine.dispose()


def test_a_bad_backup_changes_nothing(location, tmp_path):
    fill(location)
    before, good, bad = contents(location), tmp_path / "good.db", tmp_path / "bad.db"
    run(location, "backup", good)
    for data, cause in (b"", "no hushwire data"), (b"text" * 99, "not a database"), (None, "malformed"):
        bad.write_bytes(good.read_bytes()[:-8192] if data is None else data)
        run(location, "restore", bad, "--replace", refusal=cause)
    with closing(sqlite3.connect(good)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    run(location, "restore", good, "--replace", refusal="later release")
    assert contents(location) == before


@on_sqlite
def test_a_backup_overwrites_only_a_backup_and_only_with_data(location, tmp_path):
    file, notes = tmp_path / "backup.db", tmp_path / "fusion.toml"
    fill(location)
    notes.write_text("retention_days = 9")
    run(location, "backup", notes, refusal="not a backup")
    run(location, "backup", location, refusal="database itself")
    run(location, "backup", tmp_path / "absent/backup.db", refusal="there is no folder .*absent")
    run(location, "backup", file)
    run(tmp_path / "elsewhere.db", "backup", file, refusal="there is no file")
    assert contents(file) == contents(location)


@on_sqlite
def test_the_wal_of_a_killed_service_does_not_reach_the_restored_file(store, location, tmp_path):
    fleet, killed = store.fleet(), tmp_path / "killed.db"
    run(location, "backup", tmp_path / "backup.db")
    store.write(fleet, changes({0: [reading(1)]}))
    for end in "", "-wal":
        shutil.copy(location + end, f"{killed}{end}")
    run(killed, "restore", tmp_path / "backup.db", "--replace")
    assert stored(opened(killed).reader, fleet) == {}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
@on_sqlite
def test_root_leaves_every_file_with_its_owner(location, tmp_path):
    file, home = tmp_path / "backup.db", tmp_path / "state"
    fill(location)
    run(location, "backup", file)
    assert file.stat().st_mode & 0o777 == 0o600
    home.mkdir()
    for path in file, home:
        os.chown(path, 4321, 4322)
    file.chmod(0o640)
    for _ in range(2):
        run(home / "hushwire.db", "restore", file, "--replace")
        run(home / "hushwire.db", "backup", file)
        assert {(p.stat().st_uid, p.stat().st_gid) for p in [file, *Path(home).iterdir()]} == {(4321, 4322)}
    assert file.stat().st_mode & 0o777 == 0o640
