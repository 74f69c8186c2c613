"""One real service on SQLite: its health, its retention, and how it starts and stops."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from hushwire_testbed.processes import python_command
from tests.support.rig import Rig, eventually
from tests.support.scripted import ScriptedFleet

RETENTION_S = 10
CRASHING = """
from hushwire_fusion import cli
from hushwire_fusion.ingest import loop
loop.IngestLoop._step = None
cli.main()
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("one"), config={"retention_days": RETENTION_S / 86_400}) as rig:
        yield rig


def execute(rig, statement):
    with closing(sqlite3.connect(rig.database, timeout=30, isolation_level=None)) as connection:
        connection.execute(statement)


def test_health_stays_down_while_writes_fail_though_reads_succeed(rig):
    rig.fleet("barn", period_s=0.05, budget=1)
    rig.agent_thread("barn", "pi", {"s": {"kind": "synthetic"}})
    eventually(lambda: rig.states("barn").get("s") in ("measured", "inferred"))
    execute(rig, "CREATE TRIGGER broken BEFORE INSERT ON runs BEGIN DELETE FROM no_such_table; END")
    eventually(lambda: "no_such_table" in rig.http.get("/healthz").text)

    def attempts():
        assert rig.http.get("/healthz").status_code == 503
        return rig.service.log.read_text().count("serving fleet barn")

    first = attempts()
    eventually(lambda: attempts() >= first + 2)
    execute(rig, "DROP TRIGGER broken")
    eventually(lambda: rig.http.get("/healthz").is_success)


def test_old_readings_are_deleted_beside_ingestion(rig):
    ScriptedFleet(rig, "shed").say([("s", slot, 1.0) for slot in (-300, -200, -100)])
    eventually(lambda: len(rig.get("/shed/sensors/s/readings")["readings"]) == 1)


def test_a_second_service_on_the_file_is_refused(rig):
    command = python_command("hushwire_fusion.cli", "main", "serve", str(rig.folder / "fusion.toml"))
    second = subprocess.run(command, env={}, capture_output=True, text=True, timeout=60)
    assert second.returncode != 0
    assert "another service is using" in second.stderr


def test_a_crash_of_the_owners_loop_ends_the_process(rig, tmp_path):
    (tmp_path / "fusion.toml").write_text(f"http.port = 0\nbroker.port = {rig.broker.port}")
    command = [rig.service.command[0], "-c", CRASHING, "serve", "fusion.toml"]
    crashed = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True, timeout=60)
    assert crashed.returncode == 1
    assert "internal error" in crashed.stderr


def test_metrics_say_that_nothing_is_ingested_while_the_database_fails(rig):
    execute(rig, "ALTER TABLE fleets RENAME TO away")
    try:
        assert "\nhushwire_ingesting 0.0\n" in rig.http.get("/metrics").raise_for_status().text
    finally:
        execute(rig, "ALTER TABLE away RENAME TO fleets")
    eventually(lambda: "\nhushwire_ingesting 1.0\n" in rig.http.get("/metrics").text)
