"""Every reading reaches REST history once, whatever fails."""

import signal
import time

import pytest

from hushwire_testbed.brokers import OPEN_ACCESS, available, start_broker
from tests.support.disk import Disk
from tests.support.rig import Rig, eventually
from tests.support.trial import Trial

BROKER_QUEUE = 30

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(available() != "mosquitto", reason="needs mosquitto"),
    pytest.mark.timeout(240),
]


@pytest.fixture
def disk(tmp_path):
    with Disk(tmp_path / "disk") as disk:
        yield disk


@pytest.fixture
def rig(tmp_path):
    short_queue = f"{OPEN_ACCESS}\nmax_queued_messages {BROKER_QUEUE}"
    with start_broker(tmp_path, extra_config=short_queue) as broker, Rig(tmp_path, broker=broker) as rig:
        yield rig


def test_kill_9_of_each_process_and_then_of_all(rig):
    trial = Trial(rig, "killed")
    for _ in range(2):
        trial.kill("pi0")
        trial.agents["pi0"].start()
        trial.flow()
    for process in (rig.broker, rig.service):
        process.kill()
        trial.wait(25)
        process.start()
        trial.flow()

    rig.broker.kill()
    trial.wait(25)
    for agent in trial.agents:
        trial.kill(agent)
    assert any(trial.journalled.values())
    rig.service.kill()
    for process in (*trial.agents.values(), rig.service, rig.broker):
        process.start()
    trial.audit()


def test_an_agent_in_three_fleets_loses_no_reading_to_kill_9_of_broker_and_service(rig):
    trial = Trial(rig, "fast", agents=1, sensors=2, more_fleets={"middling": 0.05, "slow": 0.25})
    began_s = time.time()
    for victims in ([rig.broker], [rig.service], [rig.broker, rig.service]):
        for process in victims:
            process.kill()
        trial.wait(25)
        for process in victims:
            process.start()
        trial.flow()
    length_s = time.time() - began_s
    assert trial.audit() >= 2 * length_s * (50 + 20 + 4)


def test_a_killed_service_comes_back_with_its_fleets_thresholds_and_history(rig):
    trial = Trial(rig, "kept", agents=1)
    rig.fleet("idle", mode="sums", window=3, unit="kPa")
    eventually(lambda: rig.get("/kept")["threshold"])
    trial.audit()

    def knowledge():
        fleets = [{key: f[key] for key in ("name", "settings", "origin", "sensors")} for f in rig.get("")]
        return (
            fleets,
            trial.history("pi0-0"),
            rig.get("/kept/rounds")["rounds"],
            rig.get("/kept")["threshold"],
        )

    # With no sensor left, a round that is still open closes and no other follows.
    eventually(lambda: all(round_["closed"] for round_ in rig.get("/kept/rounds")["rounds"]))
    before = knowledge()
    rig.service.kill()
    rig.service.start()
    eventually(lambda: rig.http.get("/healthz").is_success)
    assert knowledge() == before


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_an_outage_longer_than_the_brokers_queue(rig, outage):
    trial = Trial(rig, outage)
    if outage == "stopped":
        assert rig.service.stop() == 0
    else:
        rig.service.process.send_signal(signal.SIGSTOP)
    watcher, passed = rig.link("hw/+/u/+/f"), []
    eventually(lambda: passed.extend(watcher.poll(0.05)) or len(passed) > 3 * BROKER_QUEUE)
    if outage == "stopped":
        rig.service.start()
    else:
        rig.broker.kill()  # and with it all that was queued
        rig.broker.start()
        rig.service.process.send_signal(signal.SIGCONT)
    trial.audit()


def test_a_full_disk_under_the_service(disk, tmp_path):
    with Rig(tmp_path, config={"database": disk.folder / "hushwire.db"}) as rig:
        trial = Trial(rig, "full")
        disk.fill(rig.service.process.pid)
        eventually(lambda: "database" in rig.http.get("/healthz").text)
        trial.wait(50)
        disk.free(rig.service.process.pid)
        trial.audit()
        assert rig.http.get("/healthz").is_success


def test_a_full_disk_under_a_running_and_a_starting_agent(disk, rig):
    trial = Trial(rig, "card", agents=1, state_dir=disk.folder)
    agent = trial.agents["pi0"]

    def behind():
        log = agent.log.read_text()
        return log.rfind("kept in memory only") > log.rfind("up to date again")

    rig.broker.kill()
    disk.fill(agent.process.pid)
    eventually(behind)
    rig.broker.start()
    trial.flow()
    disk.free(agent.process.pid)
    eventually(lambda: not behind())
    trial.kill("pi0")
    agent.start()
    trial.flow()
    trial.stop("pi0")  # which removes SQLite's log, so that any write needs new room
    agent.start()
    disk.fill(agent.process.pid)  # long before it opens its journal
    trial.flow()
    eventually(behind)
    disk.free(agent.process.pid)
    trial.audit()
