"""Real processes whose wall clocks are set by libfaketime, and a service that cannot hear."""

import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import pytest

from hushwire_testbed.brokers import start_broker
from tests.support.faketime import LIBRARY, WallClock
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually
from tests.support.scripted import ScriptedFleet

PERIOD_S, YEAR_S = 0.25, 365 * 86_400
CLOCK = {"kind": "file", "path": "/proc/uptime", "pattern": r"^(\S+)"}


class Machine:
    """A service and an agent on one wall clock. The sensor `up` reads the true time since boot."""

    def __init__(self, stack, folder, monkeypatch, error_s=0):
        self.clock = WallClock(folder, error_s)
        broker = stack.enter_context(start_broker(folder))
        for name, value in self.clock.environment.items():
            monkeypatch.setenv(name, value)
        self.rig = rig = stack.enter_context(Rig(folder, broker=broker, config={"retention_days": 1}))
        rig.fleet("f", period_s=PERIOD_S)
        rig.fleet("s", period_s=PERIOD_S, mode="sums", window=1)
        self.agent = rig.agent_process("f", "pi", {"up": CLOCK, "sum": CLOCK | {"fleet": "s"}})

    def wait_until_live(self):
        """Until a reading and a sum that were taken after this call stand at the clock's time."""
        since_s = time.time() + self.clock.error_s

        def is_live(fleet):
            found = self.rig.get(f"/{fleet}/estimates")["estimates"]
            return any(
                each["value"]
                and since_s < seconds(each["confirmed_until"]) < time.time() + self.clock.error_s + 1
                for each in found
            )

        eventually(lambda: is_live("f"), 30)
        eventually(lambda: is_live("s"), 30)

    def readings(self, around_s):
        span = {"start": time.time() + around_s - 300, "end": time.time() + around_s + 1, "limit": 2000}
        return [
            p for p in self.rig.get("/f/sensors/up/history", **span)["points"] if p["state"] == "measured"
        ]

    def check_history(self):
        booted_s = time.time() - float(Path("/proc/uptime").read_text().split()[0])
        confirmed = [point for point in self.readings(0) if point["confirmed"]]
        assert all(abs(seconds(point["time"]) - booted_s - point["value"]) < 3 for point in confirmed)
        return confirmed


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.clocks
@pytest.mark.timeout(400)
@pytest.mark.skipif(not LIBRARY, reason="needs libfaketime")
def test_steps_either_way_and_boots_in_the_past_and_a_year_ahead(stack, tmp_path, monkeypatch):
    machine = Machine(stack, tmp_path, monkeypatch)
    machine.wait_until_live()
    before = machine.check_history()
    for error_s in 8, -20, 3600, 0:
        machine.clock.set(error_s)
        machine.wait_until_live()
    assert "stepped by -3600 s" in machine.rig.http.get("/healthz").json()["clock"]
    assert "stepped by +8 s" in machine.rig.service.log.read_text()
    for error_s in -3600, YEAR_S:
        machine.agent.kill()
        machine.rig.service.kill()
        machine.clock.set(error_s)
        machine.rig.service.start()
        machine.agent.start()
        machine.wait_until_live()
        machine.clock.set(0)
        machine.wait_until_live()
    assert before
    assert machine.check_history()[: len(before)] == before
    assert {point["confirmed"] for point in machine.readings(-3600)} == {False}


@pytest.mark.clocks
@pytest.mark.timeout(400)
@pytest.mark.skipif(not LIBRARY, reason="needs libfaketime")
def test_fleets_that_were_set_up_a_day_ahead_go_on_after_the_correction(stack, tmp_path, monkeypatch):
    machine = Machine(stack, tmp_path, monkeypatch, 86_400)
    machine.wait_until_live()
    machine.clock.set(0)
    machine.wait_until_live()
    assert machine.check_history()
    assert machine.rig.get("/s/signal")["points"]
    eventually(
        lambda: any(
            time.time() - seconds(r["closed"]) > 0
            for r in machine.rig.get("/f/rounds")["rounds"]
            if r["closed"]
        )
    )


def test_a_service_that_cannot_hear_has_no_live_values_until_the_sensor_speaks_again(stack, tmp_path):
    broker = stack.enter_context(start_broker(tmp_path))
    relay = stack.enter_context(Relay(("127.0.0.1", broker.port)))
    rig = stack.enter_context(Rig(tmp_path, broker=broker, config={"broker": {"port": relay.port}}))
    fleet = ScriptedFleet(rig, "f")
    fleet.say([("s", -1, 4.0)])
    eventually(lambda: rig.states("f") == {"s": "inferred"})
    relay.is_cut = True
    eventually(lambda: rig.states("f") == {"s": "stale"}, 20)  # sooner than any keepalive
    (estimate,) = rig.get("/f/estimates")["estimates"]
    assert (estimate["value"], estimate["bound"]) == (None, None)
    assert seconds(estimate["confirmed_until"]) == seconds(fleet.origin) - 3600
    assert "hushwire_estimate_value{" not in rig.http.get("/metrics").text
    assert [p["state"] for p in rig.get("/f/sensors/s/history")["points"]][:2] == ["measured", "stale"]
    relay.drop()
    relay.is_cut = False
    eventually(lambda: rig.service.log.read_text().count("connected to the broker") == 2)
    eventually(
        lambda: (
            fleet.say([("t", -1, 1.0)], agent="other") or rig.states("f") == {"s": "stale", "t": "inferred"}
        )
    )
    fleet.say([("s", 0, 30.0)])
    eventually(lambda: rig.states("f")["s"] in ("measured", "inferred"))
