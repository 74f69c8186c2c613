"""An agent left alone on a Pi: stops, restarts, power cuts, a wrong clock and the SD card."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import pytest

from hushwire.config import checked
from hushwire.protocol.frames import STOP, Message
from hushwire_agent.config import AgentConfig
from hushwire_agent.runtime.journal import Journal
from hushwire_agent.runtime.loop import AgentLoop
from hushwire_agent.runtime.systemd import Watchdog
from hushwire_testbed.demo import running
from hushwire_testbed.processes import free_port
from tests.support.rig import Rig, eventually

PERIOD_S = 0.02
MOVING = {"air": {"kind": "synthetic", "sensor_seed": 1}}
STEADY = {"air": {"kind": "synthetic", "amplitude": 0, "spread": 0, "noise": 0}}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("runner")) as rig:
        yield rig


def config(rig, fleet, *, linked=True, **more):
    broker = {"port": rig.broker.port if linked else free_port()}
    return checked(AgentConfig, rig.agent_config(fleet, "pi", MOVING, broker=broker, **more), "test")


@contextmanager
def agent(rig, fleet, *, wall_s=time.time, **options):
    runner = AgentLoop(config(rig, fleet, **options), wall_s=wall_s)
    with running(runner):
        yield runner.agent


def enrol(rig, fleet):
    """Set a fleet up and run its agent once, so that it knows the fleet's settings."""
    rig.fleet(fleet, period_s=PERIOD_S, budget=0.5)
    with agent(rig, fleet):
        await_reading(rig, fleet)


def await_reading(rig, fleet):
    eventually(lambda: rig.states(fleet).get("air") in ("measured", "inferred"))


def journal_path(rig, fleet):
    return rig.folder / f"{fleet}+pi.db"


def saved(path):
    with closing(Journal(path)) as journal:
        return journal.entries(), journal.state()


def history(rig, fleet):
    return rig.get(f"/{fleet}/sensors/air/history", limit=10_000)["points"]


def test_sigterm_confirms_the_last_silence_and_says_goodbye(rig):
    rig.fleet("stop", period_s=PERIOD_S, heartbeat_slots=60_000)
    process = rig.agent_process("stop", "pi", STEADY)
    eventually(lambda: rig.states("stop").get("air") == "inferred")
    assert process.stop() == 0
    eventually(lambda: rig.states("stop") == {"air": "offline"})
    eventually(lambda: {p["confirmed"] for p in history(rig, "stop") if p["state"] == "inferred"} == {True})
    assert "Traceback" not in process.log.read_text()


@linux_only
def test_readings_that_are_not_events_write_nothing(rig):
    def bytes_written():
        return Path(f"/proc/{process.process.pid}/io").read_text().split("wchar:")[1].split()[0]

    def hundred_readings_write_nothing():
        before = bytes_written()
        time.sleep(100 * 0.01)
        return bytes_written() == before

    rig.fleet("quiet", period_s=0.01, heartbeat_slots=60_000)
    process = rig.agent_process("quiet", "pi", STEADY)
    await_reading(rig, "quiet")
    eventually(hundred_readings_write_nothing)
    process.stop()
    assert eventually(lambda: sum(point["confirmed"] for point in history(rig, "quiet")) > 100)


def test_events_and_learned_state_outlast_restarts_with_no_link(rig):
    enrol(rig, "kept")
    with agent(rig, "kept") as first:
        eventually(lambda: first.state()["learned"]["air"]["threshold"])
    with agent(rig, "kept", linked=False) as second:
        eventually(lambda: len(second.outbox.entries) >= 10)
    unsent, state = saved(journal_path(rig, "kept"))
    assert unsent == list(second.outbox.entries.values())
    assert unsent[-1].event.kind == STOP
    assert state["learned"]["air"]["threshold"] == first.state()["learned"]["air"]["threshold"]

    third = AgentLoop(config(rig, "kept"))
    assert json.loads(json.dumps(third.agent.state())) == state
    with running(third):
        eventually(lambda: not any(entry.key in third.agent.outbox.entries for entry in unsent))


def test_an_event_reaches_the_disk_within_sync_s(rig, tmp_path):
    """After a power cut only what was synced is left, which is the main file without its log."""
    enrol(rig, "cut")
    sync_s, seen, synced = 2, {}, {}

    def after_each_turn():
        now = time.monotonic()
        shutil.copy(journal_path(rig, "cut"), tmp_path / "cut.db")
        with closing(sqlite3.connect(f"file:{tmp_path}/cut.db?immutable=1", uri=True)) as db:
            on_disk = set(db.execute("SELECT boot, seq FROM events"))
        # Judged a turn later, so that a stalled machine cannot make a punctual agent look late.
        overdue = [key for key, since in seen.items() if turns[-1] - since > sync_s]
        assert on_disk.issuperset(overdue)
        synced[len(on_disk)] = None
        turns.append(now)
        for key in runner.agent.outbox.entries:
            seen.setdefault(key, now)
        if len(overdue) > 5:
            runner.stop()

    turns = [0.0]
    runner = AgentLoop(config(rig, "cut", linked=False, sync_s=sync_s), alive=after_each_turn)
    runner.run()
    assert len(synced) <= 2 + (turns[-1] - turns[1])  # in batches, and not once an event


def test_readings_after_a_boot_in_the_past_are_placed_in_time(rig):
    enrol(rig, "past")
    rig.broker.process.send_signal(signal.SIGSTOP)
    booted_at = time.time()
    try:
        with agent(rig, "past", wall_s=lambda: time.time() - 30 * 86_400) as late:
            eventually(lambda: len(late.outbox.entries) >= 10)
            linked_at = time.time()
            rig.broker.process.send_signal(signal.SIGCONT)

            def placed():
                times = [datetime.fromisoformat(p["time"]) for p in history(rig, "past") if p["confirmed"]]
                return [moment for moment in times if booted_at < moment.timestamp() < linked_at]

            eventually(lambda: len(placed()) >= 5)
            await_reading(rig, "past")
    finally:
        rig.broker.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("key", "knows_fleet"), [("$.learned", True), ("$.learned.air", True), ("$.announcement", False)]
)
def test_state_that_cannot_be_restored_does_not_stop_the_agent(rig, key, knows_fleet, caplog):
    fleet = "rot" + key[1:]
    enrol(rig, fleet)
    with closing(sqlite3.connect(journal_path(rig, fleet))) as db, db:
        db.execute("UPDATE state SET json = json_set(json, ?, 7)", [key])
    runner = AgentLoop(config(rig, fleet))
    assert (runner.agent.announcement is not None) == knows_fleet
    assert "cannot restore" in caplog.text
    with running(runner):
        eventually(lambda: runner.agent.welcome)


def test_a_crash_keeps_events_and_settings_and_forgets_what_was_learned(rig):
    def crash():
        if runner.agent.outbox.entries:
            raise ArithmeticError

    enrol(rig, "crash")
    runner = AgentLoop(config(rig, "crash", linked=False), alive=crash)
    with pytest.raises(ArithmeticError):
        runner.run()
    unsent, state = saved(journal_path(rig, "crash"))
    assert unsent == list(runner.agent.outbox.entries.values())
    assert state["learned"] == {}
    assert state["announcement"]["settings"]["period_s"] == PERIOD_S


def test_bad_retained_messages_do_not_stop_the_agent(rig):
    rig.link().publish(Message(f"hw/junk/{topic}", b"\xff{", True) for topic in ("c", "b", "n/pi", "a/pi"))
    with agent(rig, "junk") as core:
        eventually(lambda: core.malformed >= 3)
        rig.fleet("junk", period_s=PERIOD_S)
        await_reading(rig, "junk")


def test_the_agent_tells_systemd_that_it_is_alive(rig, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = rig.folder / "notify"
        systemd.bind(str(address))
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", str(address))
        monkeypatch.setenv("WATCHDOG_USEC", "100000")
        with rig.agent_process("unlinked", "pi", STEADY, broker={"port": free_port()}):
            assert [systemd.recv(100) for _ in range(2)] == [b"READY=1\nWATCHDOG=1"] * 2


@linux_only
def test_the_watchdog_beats_four_times_a_timeout():
    name, now = f"hushwire-test-{os.getpid()}", 0
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        watchdog = Watchdog({"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "120000000"}, lambda: now)
        for now in range(120):  # noqa: B007
            watchdog.alive()
        systemd.setblocking(False)
        assert len([systemd.recv(100) for _ in range(4)]) == 4
        with pytest.raises(BlockingIOError):
            systemd.recv(100)


def test_the_agent_imports_no_server_package():
    code = "import sys, hushwire_agent.cli, hushwire_agent.runtime.loop, hushwire_agent.check;"
    code += "print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    server = {"alembic", "fastapi", "hushwire_fusion", "hushwire_testbed", "scipy", "sqlalchemy", "uvicorn"}
    assert "paho" in loaded.split()
    assert server.isdisjoint(loaded.split())


def test_on_amqtt_stray_retained_messages_and_a_frozen_agent_do_no_harm(tmp_path):
    """amqtt hands out other fleets' retained messages, and never enforces the keepalive."""
    with Rig(tmp_path, kind="amqtt") as rig:
        rig.fleet("own", period_s=PERIOD_S, heartbeat_slots=10)
        rig.fleet("other", mode="sums", period_s=7)
        process = rig.agent_process("own", "pi", MOVING)
        await_reading(rig, "own")
        process.process.send_signal(signal.SIGSTOP)
        eventually(lambda: rig.states("own") == {"air": "stale"})
        process.process.send_signal(signal.SIGCONT)
        await_reading(rig, "own")
        assert rig.get("/other")["sensors"] == 0
        assert "malformed" not in process.log.read_text() + rig.service.log.read_text()
