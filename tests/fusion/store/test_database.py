import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import event, inspect, make_url

from hushwire.errors import InputError
from hushwire.settings import FleetSettings
from hushwire_fusion.store import schema
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import exclusively, open_database, sole_service
from hushwire_testbed.processes import Child, free_port
from tests.support import postgres


def test_the_migrations_build_the_schema(store):
    with store.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_type": True})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION
        for name, table in schema.metadata.tables.items():  # Alembic compares neither of these
            key = inspect(connection).get_pk_constraint(name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()
            assert [
                column["name"] for column in inspect(connection).get_columns(name)
            ] == table.columns.keys()
    scripts = ScriptDirectory(str(Path(schema.__file__).with_name("migrations")))
    assert scripts.get_current_head() == schema.REVISION


def test_a_later_releases_database_is_refused(store, location):
    with store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="later release"):
        open_database(location)


def test_instances_that_start_together_migrate_once(server_url):
    with postgres.new_database(server_url) as url, ThreadPoolExecutor(4) as threads:
        for engine in threads.map(open_database, [url] * 4):
            assert inspect(engine).has_table("events")
            engine.dispose()


@pytest.mark.parametrize("default", ["off", "local"])
def test_commits_are_durable_whatever_the_servers_default(server_url, tmp_path, default):
    with postgres.new_database(server_url) as url:
        postgres.execute(url, f"ALTER DATABASE {make_url(url).database} SET synchronous_commit = {default}")
        cases = (url, "SHOW synchronous_commit", "on"), (str(tmp_path / "a.db"), "PRAGMA synchronous", 2)
        for location, question, answer in cases:
            engine = open_database(location)
            with engine.connect() as connection:
                assert connection.exec_driver_sql(question).scalar() == answer
            engine.dispose()


@pytest.mark.parametrize("name", ["plain.db", "what? 100% #1 é.db"])
def test_a_relative_path_is_fixed_when_it_is_opened(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    engine = open_database(name)
    engine.dispose()
    monkeypatch.chdir(tmp_path.parent)
    assert inspect(engine).has_table("events")
    engine.dispose()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_second_service_is_kept_off_a_sqlite_file_by_any_name(tmp_path):
    file, link = tmp_path / "hushwire.db", tmp_path / "link.db"
    link.symlink_to(file)
    with sole_service(str(file)):
        for other in (file, link, os.path.relpath(file), f"sqlite:///{file}"):
            with pytest.raises(InputError, match="another service"), sole_service(str(other)):
                pass
    with sole_service(str(link)):
        pass


def test_what_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("These are not tables.\n" * 100)
    nowhere = f"postgresql://me:sesame@127.0.0.1:{free_port()}/db?password=sesame"
    for location, cause in [
        (str(tmp_path / "notes.txt"), "notes.txt: file is not a database"),
        (str(tmp_path / "missing" / "a.db"), "a.db: No such file"),
        (":memory:", "give a SQLite file"),
        ("", "give a SQLite file"),
        ("mysql://me:sesame@127.0.0.1/db", "give a SQLite file"),
        ("postgresql://me:sesame@127.0.0.1:port/db", "not a valid URL"),
        (nowhere, "cannot open the database"),
    ]:
        with pytest.raises(InputError, match=cause) as refusal, sole_service(location):
            open_database(location)
        assert "sesame" not in str(refusal.value)


def assert_usable(location):
    engine = open_database(location)
    fleet = Catalogue(engine).put("barn", FleetSettings(unit="°C"), 0)
    assert Catalogue(engine).fleets() == [fleet]
    engine.dispose()


def test_a_sql_ascii_database_works(server_url):
    with postgres.new_database(server_url, "ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0") as url:
        assert_usable(url)


def test_a_url_may_list_hosts_of_which_the_first_is_down(server_url):
    with postgres.new_database(server_url) as url:
        assert_usable(url.replace("@", f"@127.0.0.1:{free_port()},"))


@pytest.mark.skipif(not shutil.which("pgbouncer"), reason="needs Debian's pgbouncer package")
@pytest.mark.parametrize(("mode", "round_robin"), [("session", 0), ("transaction", 0), ("transaction", 1)])
def test_a_pooler_must_keep_sessions(server_url, tmp_path, mode, round_robin):
    with postgres.new_database(server_url) as direct:
        url, port = make_url(direct), free_port()
        login = f"user={url.username}" + (f" password={url.password}" if url.password else "")
        (tmp_path / "pooler.ini").write_text(
            f"[databases]\n{url.database} = host={url.host} port={url.port or 5432} {login}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\nserver_round_robin = {round_robin}\n"
            + ("user = nobody\n" if os.geteuid() == 0 else "")
        )
        pooled = str(url.set(host="127.0.0.1", port=port))
        with Child([shutil.which("pgbouncer"), tmp_path / "pooler.ini"], tmp_path / "pooler.log", port):
            if mode == "session":
                assert_usable(pooled)
            else:
                with pytest.raises(InputError, match="pool_mode = session"):
                    open_database(pooled)


def test_the_catalogue_needs_no_returning_which_old_sqlite_lacks(tmp_path):
    engine, statements = open_database(str(tmp_path / "a.db")), []
    event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    catalogue = Catalogue(engine)
    fleet = catalogue.amend(catalogue.put("barn", FleetSettings(), 0), {"budget": 0.5}, 0)
    assert catalogue.is_pending(catalogue.command(fleet, "open_round", None))
    assert "RETURNING" not in "".join(statements)


def test_a_migration_does_not_hold_the_whole_store_in_memory(tmp_path):
    engine = open_database(str(tmp_path / "store"))
    with exclusively(engine, rewriting=True) as connection:
        connection.execute(schema.backlog.insert().values(fleet=1, number=1, job=bytes(2**23)))
        assert (tmp_path / "store-wal").stat().st_size > 2**22


def test_sqlite_writes_its_wal_only_in_commits_and_those_take_turns(tmp_path):
    """Two files, since on one SQLite's own lock keeps all but the checkpoints apart."""
    engines, spans = [open_database(str(tmp_path / name)) for name in "ab"], []

    def trace(statement):
        if statement == "COMMIT":
            began = time.monotonic()
            time.sleep(0.2)
            spans.append((began, time.monotonic()))

    def write(engine):
        wal = Path(f"{engine.url.database}-wal")
        with engine.begin() as connection:
            size = wal.stat().st_size
            connection.execute(schema.backlog.insert().values(fleet=1, number=1, job=bytes(2**22)))
            assert wal.stat().st_size == size
            connection.connection.driver_connection.set_trace_callback(trace)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(write, engines))
    first, second = sorted(spans)
    assert first[1] <= second[0]
