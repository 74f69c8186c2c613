"""Outputs while a fleet moves between two instances that both stay alive."""

import json
import signal
from functools import partial

import pytest

from tests.support.destinations import Scripted
from tests.support.rig import eventually
from tests.support.scripted import ScriptedFleet
from tests.system.test_instances import owns, server_url, stack, start, url  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.timeout(240)]


def test_history_that_is_owed_follows_its_fleet_to_a_new_owner(url, stack, start):  # noqa: F811
    destination = stack.enter_context(Scripted())
    outputs = [{"kind": "influxdb", "url": destination.url, "interval_s": 0.05}]
    first = start("first", url, outputs=outputs)
    fleets = [ScriptedFleet(first, name) for name in ("stays", "moves")]

    def say(slot):
        for fleet in fleets:
            fleet.say([("a", slot, -slot)])

    def delivered():
        return sorted(line.partition(",bound")[0] for line in destination.lines)

    say(-3)
    eventually(lambda: len(delivered()) == 2)
    destination.answer = lambda _: (503, "away")
    say(-2)
    second = start("second", url, outputs=outputs)
    eventually(lambda: owns(first, "stays") and owns(second, "moves"))
    destination.answer = lambda _: (204, "")
    say(-1)
    expected = {f"hushwire,fleet={fleet.name},sensor=a value={k}.0" for fleet in fleets for k in (1, 2, 3)}
    eventually(lambda: set(delivered()) == expected)
    for rig in (first, second):
        eventually(lambda rig=rig: rig.http.get("/healthz").json()["outputs"]["influxdb"]["behind_s"] < 1)
    # Only what was on its way at the handover may come twice.
    assert [line for line in delivered() if "fleet=stays" in line or line.endswith("1.0")] == [
        line for line in sorted(expected) if "fleet=stays" in line or line.endswith("1.0")
    ]


def test_an_owner_that_wakes_leaves_its_successors_values_standing(url, start):  # noqa: F811
    republish = {"interval_s": 0.1}
    first = start("first", url, republish=republish)
    fleet = ScriptedFleet(first, "house")
    fleet.say([("a", -2, 1.0)])
    second = start("second", url, republish=republish)
    hub, last = second.link("hushwire/#"), {}

    def shows(value):
        last.update((message.topic, message.payload) for message in hub.poll(0.02))
        estimate = json.loads(last.get("hushwire/estimates/house/a", "{}"))
        return (estimate.get("value"), last.get("hushwire/availability/house/a")) == (value, b"online")

    eventually(partial(shows, 1.0))
    first.service.process.send_signal(signal.SIGSTOP)
    try:
        eventually(partial(owns, second, "house"))
        fleet.say([("a", -1, 2.0)])
        eventually(partial(shows, 2.0))
    finally:
        first.service.process.send_signal(signal.SIGCONT)
    eventually(lambda: owns(first) and "the database is back" in first.service.log.read_text())
    eventually(partial(shows, 2.0), timeout_s=10)
