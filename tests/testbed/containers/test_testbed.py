"""`hushwire testbed` on a real engine. The tests share one testbed, and the last one takes it down."""

import json
import signal
import subprocess
import time

import pytest

from hushwire_testbed.containers import chaos
from hushwire_testbed.containers.audit import audit
from hushwire_testbed.containers.service import Service
from hushwire_testbed.containers.stack import LABEL, Stack
from hushwire_testbed.processes import free_port, python_command
from tests.support.rig import eventually

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1200)]

NAME = "hushwire-pytest-testbed"


def command(*arguments):
    return python_command("hushwire_testbed.cli", "main", "testbed", *map(str, arguments), "--name", NAME)


def run(*arguments):
    return subprocess.run(command(*arguments), check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def stack(base_image):
    try:
        run("down")
        run("up", "--base-image", base_image, "--port", free_port(), "--agents", 2, "--sums-agents", 2)
        yield Stack(NAME)
    finally:
        run("down")


def test_chaos_loses_no_reading_and_alters_none(stack):
    report = json.loads(run("chaos", "--fault-seconds", 3, "--json"))
    print(report)
    events, sums = report["events"], report["sums"]
    assert len({outcome["fault"] for outcome in report["faults"]}) == len(chaos.SCENARIOS)
    assert (events["lost"], events["violations"]) == (0, 0)
    assert events["exact"] + events["forfeited"] == events["readings"] > 1000
    assert events["saved"] > 0.6
    assert sums["solved"] > 0.2 * sums["slots"]
    assert sums["saved"] > 0.7


def test_an_interrupted_chaos_repairs_its_fault(stack):
    def all_run():
        return all(container.status == "running" for container in stack.containers())

    with subprocess.Popen(command("chaos", "--fault-seconds", 600, "--seed", 0)) as process:
        try:
            eventually(lambda: not all_run(), 120)
        finally:
            process.send_signal(signal.SIGTERM)
    assert all_run()
    stack.await_health()


def test_the_audit_notices_when_a_journal_is_destroyed(stack):
    service, start_s = Service(stack.client()), time.time()
    (fusion,), (victim, other) = stack.containers("fusion"), stack.containers("events")
    with chaos.fault(stack, "kill", fusion):
        since_s = int(time.time()) + 1
        eventually(lambda: victim.logs(since=since_s, stderr=False).count(b'"read"') >= 100, 60)
        with chaos.fault(stack, "kill", victim):
            assert other.exec_run(["sh", "-c", "rm /var/lib/hushwire/*+events-1.db*"]).exit_code == 0
    repaired_s = time.time()
    stack.await_health()
    eventually(lambda: service.has_heard({"events-1": 8, "events-2": 8}, repaired_s), 120)
    events, _ = audit(stack, service, start_s, repaired_s, patience_s=5)
    assert events.lost >= 100 - 8 * 4  # its last second may be forfeited


def test_down_removes_its_own_and_nothing_else(stack, base_image):
    engine = stack.engine
    bystander = engine.containers.create(base_image, ["true"], name=f"{NAME}-events-9")
    volume = engine.volumes.create(f"{NAME}_bystander")
    try:
        stack.containers("events")[0].pause()
        run("down")
        mine = {"label": f"{LABEL}={NAME}"}
        assert (
            stack.containers()
            == engine.networks.list(filters=mine)
            == engine.volumes.list(filters=mine)
            == []
        )
        assert bystander in engine.containers.list(all=True)
        assert volume in engine.volumes.list()
    finally:
        bystander.remove()
        volume.remove()
