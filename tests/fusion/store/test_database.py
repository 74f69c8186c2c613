import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, make_url

from hushwire.errors import InputError
from hushwire_fusion.store import schema
from hushwire_fusion.store.database import open_database, sole_service
from hushwire_testbed.processes import free_port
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


def test_commits_are_durable_whatever_the_servers_default(server_url, tmp_path):
    with postgres.new_database(server_url) as url:
        postgres.execute(url, f"ALTER DATABASE {make_url(url).database} SET synchronous_commit = off")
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
