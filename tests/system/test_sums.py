"""Sums over a real broker, from real agents whose sensors have lasting offsets."""

import math
from datetime import datetime

import numpy as np
import pytest

from hushwire.protocol import topics
from hushwire.protocol.control import Announcement
from hushwire.protocol.frames import Message
from hushwire.protocol.sums import encode_sum
from hushwire_agent.sources.playback import Synthetic
from tests.support.rig import Rig, eventually

SIGNAL = {"kind": "synthetic", "period_slots": 9, "noise": 0.02}
PERIOD_S = 0.1


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("sums")) as rig:
        yield rig


class Fleet:
    def __init__(self, rig, name, spread, **settings):
        self.rig, self.name, self._spread = rig, name, spread
        rig.fleet(name, mode="sums", period_s=PERIOD_S, **settings)
        link = rig.link(topics.announcement(name))
        self._schedule = Announcement.decode(eventually(lambda: link.poll(0.1))[0].payload)
        self._read = Synthetic(**SIGNAL | {"spread": 0, "noise": 0}).reader(None)

    def join(self, agent, numbers):
        sensors = {f"s{n}": SIGNAL | {"spread": self._spread, "sensor_seed": n} for n in numbers}
        return self.rig.agent_process(self.name, agent, sensors)

    def points(self):
        return self.rig.get(f"/{self.name}/signal", limit=400)["points"]

    def fresh(self, wanted, slots=24):
        """The first `slots` points that are solved from now on and are `wanted`."""
        last = max((point["window"] for point in self.points()), default=-1)

        def enough():
            points = [point for point in self.points() if point["window"] > last and wanted(point)]
            return len(points) >= slots and points

        return eventually(enough)

    def check(self, points, largest_stderr):
        slots = [
            round(self._schedule.position(datetime.fromisoformat(p["time"]).timestamp())) for p in points
        ]
        errors = np.abs(
            [point["value"] - self._read(slot) for point, slot in zip(points, slots, strict=True)]
        )
        stderr = np.array([point["stderr"] for point in points])
        assert np.mean(errors <= 3 * stderr) >= 0.9
        assert np.median(stderr) < largest_stderr


def solved(sensors):
    return lambda point: point["trusted"] and point["expected"] == point["packets"] == sensors


def test_sensors_join_leave_and_restart(rig):
    fleet = Fleet(rig, "churn", spread=1)
    fleet.join("first", range(60))
    fleet.check(fleet.fresh(solved(60)), 0.3)
    second = fleet.join("second", range(60, 90))
    fleet.check(fleet.fresh(solved(90)), 0.3)
    second.kill()
    fleet.check(fleet.fresh(solved(60)), 0.3)
    second.start()
    fleet.check(fleet.fresh(solved(90)), 0.3)


def test_repeated_stray_late_and_non_finite_packets_leave_the_errors_true(rig):
    fleet = Fleet(rig, "faults", spread=0)
    fleet.join("only", range(100))
    link, rng, spoiled = rig.link(topics.sums("faults", None)), np.random.default_rng(0), set()

    def spoil():
        for topic, payload, _ in link.poll(0.05):
            window = topics.parse_uplink(topic).window
            if window not in spoiled:
                spoiled.update((window, window - 1000))
                strays = [encode_sum(value) for value in (*rng.uniform(0, 40, 2), 1e30, math.nan)]
                link.publish([Message(topic, packet) for packet in (payload, payload, b"?", *strays)])
                link.publish([Message(topics.sums("faults", max(window - 1000, 0)), encode_sum(1e6))])
        points = [point for point in fleet.points() if point["packets"] == 105]
        return len(points) >= 40 and points

    fleet.check(eventually(spoil), 0.02)
    counters = rig.get("/faults")["counters"]
    assert counters["malformed"] >= 20
    assert counters["late"] >= 1


def test_the_papers_scheme_runs_live(rig):
    fleet = Fleet(rig, "paper", spread=0, method="paper")
    fleet.join("only", range(60))
    fleet.check(fleet.fresh(solved(60), slots=8), 0.1)


def test_a_fleet_too_small_for_its_window_is_told(rig):
    fleet = Fleet(rig, "small", spread=0)
    agent = fleet.join("only", range(3))
    points = fleet.fresh(lambda point: point["packets"] == 3, slots=4)
    assert {point["reason"] for point in points} == {"the fleet is too small for its window"}
    (estimate,) = rig.get("/small/estimates")["estimates"]
    assert (estimate["trusted"], estimate["reason"]) == (False, "the fleet is too small for its window")
    assert 'hushwire_estimate_trusted{fleet="small",sensor="signal"} 0.0' in rig.http.get("/metrics").text
    assert "at least 8 sensors" in rig.get("/small")["warning"]
    assert "too small" in agent.log.read_text()
