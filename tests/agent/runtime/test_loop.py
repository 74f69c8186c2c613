"""An agent left alone on a Pi: stops, restarts, power cuts, a wrong clock and the SD card."""

import csv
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
from hushwire.protocol.frames import Message
from hushwire_agent.config import AgentConfig
from hushwire_agent.core.outbox import Kind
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


def measured(rig, fleet):
    """The slots, in whole periods of Unix time, that history has readings for."""
    times = [point["time"] for point in history(rig, fleet) if point["state"] == "measured"]
    return {round(datetime.fromisoformat(text).timestamp() / PERIOD_S) for text in times}


def slots_in(entries):
    return {entry.last_slot - age for entry in list(entries) for age in range(entry.slots)}


def held(core):
    return slots_in(core.outbox.entries.values())


def test_sigterm_sends_the_last_readings_and_says_goodbye(rig):
    rig.fleet("stop", period_s=PERIOD_S, heartbeat_slots=60_000)
    process = rig.agent_process("stop", "pi", STEADY)
    eventually(lambda: rig.states("stop").get("air") == "inferred")
    time.sleep(50 * PERIOD_S)
    assert process.stop() == 0
    eventually(lambda: rig.states("stop") == {"air": "offline"})
    eventually(lambda: len(measured(rig, "stop")) > 5)
    assert "inferred" not in {point["state"] for point in history(rig, "stop")}
    assert "Traceback" not in process.log.read_text()


def test_a_crash_loses_at_most_a_second_of_readings(rig, tmp_path):
    """A crash leaves the files as they are between two turns of the loop."""
    enrol(rig, "killed")
    seen, turns = {}, [0.0]

    def after_each_turn():
        now = time.monotonic()
        for suffix in ("", "-wal"):
            shutil.copy(f"{journal_path(rig, 'killed')}{suffix}", tmp_path / f"killed.db{suffix}")
        # Judged a turn later, so that a stalled machine cannot make a punctual agent look late.
        overdue = {slot for slot, since in seen.items() if turns[-1] - since > 1}
        assert overdue <= slots_in(saved(tmp_path / "killed.db")[0])
        turns.append(now)
        for slot in held(runner.agent):
            seen.setdefault(slot, now)
        if len(overdue) > 50:
            runner.stop()

    runner = AgentLoop(config(rig, "killed", linked=False), alive=after_each_turn)
    runner.run()


def test_readings_and_learned_state_outlast_restarts_with_no_link(rig):
    enrol(rig, "kept")
    with agent(rig, "kept") as first:
        eventually(lambda: first.fleets["kept"].events["air"].trigger.state()["threshold"])
    with agent(rig, "kept", linked=False) as second:
        eventually(lambda: len(held(second)) >= 10)
    unsent, state = saved(journal_path(rig, "kept"))
    assert slots_in(unsent) == held(second)
    assert unsent[-1].kind == Kind.STOP
    assert (
        state["kept"]["learned"]["air"]["threshold"] == first.state()["kept"]["learned"]["air"]["threshold"]
    )

    third = AgentLoop(config(rig, "kept"))
    assert json.loads(json.dumps(third.agent.state())) == {"kept": state["kept"]}
    with running(third):
        eventually(lambda: not any(entry.key in third.agent.outbox.entries for entry in unsent))


def test_a_reading_reaches_the_disk_within_sync_s(rig, tmp_path):
    """After a power cut only what was synced is left, which is the main file without its log."""
    enrol(rig, "cut")
    sync_s, seen, synced = 2, {}, {}

    def after_each_turn():
        now = time.monotonic()
        shutil.copy(journal_path(rig, "cut"), tmp_path / "cut.db")
        with closing(sqlite3.connect(f"file:{tmp_path}/cut.db?immutable=1", uri=True)) as db:
            on_disk = {
                last - age
                for last, slots in db.execute("SELECT last_slot, slots FROM entries")
                for age in range(slots)
            }
        # Judged a turn later, so that a stalled machine cannot make a punctual agent look late.
        overdue = [key for key, since in seen.items() if turns[-1] - since > sync_s]
        assert on_disk.issuperset(overdue)
        synced[len(on_disk)] = None
        turns.append(now)
        for key in held(runner.agent):
            seen.setdefault(key, now)
        if len(overdue) > 5:
            runner.stop()

    turns = [0.0]
    runner = AgentLoop(config(rig, "cut", linked=False, sync_s=sync_s), alive=after_each_turn)
    runner.run()
    assert len(synced) <= 2 + (turns[-1] - turns[1])  # in batches, and not once a reading


def test_readings_after_a_boot_in_the_past_are_placed_in_time(rig):
    enrol(rig, "past")
    rig.broker.process.send_signal(signal.SIGSTOP)
    booted_at = time.time()
    try:
        with agent(rig, "past", wall_s=lambda: time.time() - 30 * 86_400) as late:
            eventually(lambda: len(held(late)) >= 10)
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
        db.execute("UPDATE saved SET json = json_set(json, ?, 7)", [key])
    runner = AgentLoop(config(rig, fleet))
    assert (runner.agent.fleets[fleet].announcement is not None) == knows_fleet
    assert "cannot restore" in caplog.text
    with running(runner):
        eventually(lambda: runner.agent.welcome)


def test_a_crash_keeps_readings_and_settings_and_forgets_what_was_learned(rig):
    def crash():
        if held(runner.agent):
            raise ArithmeticError

    enrol(rig, "crash")
    runner = AgentLoop(config(rig, "crash", linked=False), alive=crash)
    with pytest.raises(ArithmeticError):
        runner.run()
    unsent, state = saved(journal_path(rig, "crash"))
    assert slots_in(unsent) == held(runner.agent)
    assert state["crash"]["learned"] == {}
    assert state["crash"]["announcement"]["settings"]["period_s"] == PERIOD_S


def test_agents_of_one_name_serve_different_fleets_and_a_merged_config_adopts_their_journals(rig):
    fleets = "north", "south"
    for fleet in fleets:
        rig.fleet(fleet, period_s=PERIOD_S)
    with agent(rig, "north"):
        with agent(rig, "south"):
            for fleet in fleets:
                await_reading(rig, fleet)
        eventually(lambda: rig.states("south") == {"air": "offline"})
        await_reading(rig, "north")
    with agent(rig, "north", linked=False) as north, agent(rig, "south", linked=False) as south:
        eventually(lambda: min(len(held(north)), len(held(south))) >= 20)

    time.sleep(10 * PERIOD_S)  # guessed slots move back only if they may reach into the next boot's
    both = {fleet: MOVING["air"] | {"fleet": fleet, "sensor": "air"} for fleet in fleets}
    with running(AgentLoop(checked(AgentConfig, rig.agent_config(None, "pi", both), "test"))):
        eventually(lambda: held(north) <= measured(rig, "north") and held(south) <= measured(rig, "south"))
        for fleet in fleets:
            await_reading(rig, fleet)
    assert not journal_path(rig, "south").exists()


def test_a_journal_of_release_0_1_arrives_whole_under_its_old_config(rig):
    """Commit 731ab05 wrote the journal while its service was down, and later served history.csv from it."""
    release = Path(__file__).with_name("release-0.1")
    rig.fleet("old", period_s=0.1, budget=0.3)
    shutil.copy(release / "journal.sqlite", journal_path(rig, "old"))
    with (release / "history.csv").open() as file:
        rows = [(row["time"], float(row["value"]), row["state"]) for row in csv.DictReader(file)]

    def served():
        span = {"start": rows[0][0], "limit": len(rows)}
        points = rig.get("/old/sensors/air/history", **span)["points"]
        return [(point["time"], point["value"], point["state"]) for point in points]

    with agent(rig, "old", buffer_events=10_000, sync_s=60, keepalive_s=6000) as core:
        old = [key for key, entry in list(core.outbox.entries.items()) if entry.kind == Kind.OLD_EVENT]
        eventually(lambda: rig.states("old") and not any(key in core.outbox.entries for key in old))
    assert served() == rows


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
