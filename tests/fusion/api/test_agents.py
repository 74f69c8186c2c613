import json
from random import Random

import pytest

from hushwire.protocol.control import Presence
from hushwire.settings import FleetSettings
from hushwire_agent.core.agent import Agent, Setup
from hushwire_agent.core.data_plan import Allowance
from tests.support.instance import Instance, Speaker, rest
from tests.support.pair import Pair
from tests.support.rig import eventually
from tests.support.scripted import ScriptedFleet

SETUP = Setup("pi", {"f": ["t"]}, data_plan=Allowance.parse("2 MB/day"))


def run(store, began_s, saved, *, crash):
    """An agent and a service start together and run for 200 s. Gives the agent's meter and its journal."""
    agent, journal, rng = Agent(SETUP, Random(began_s), began_s, began_s, saved=saved), dict(saved), Random(0)
    agent.connected(began_s)
    with Instance(store, now=began_s) as instance:

        def exchange(messages, now):
            journal.update(agent.drain(now).state)
            for message in instance.step(*messages, now=now) if messages else ():
                agent.receive(message, now)

        for now in range(began_s, began_s + 200):
            if (slot := agent.fleets["f"].slot_at(agent.clock.time_s(now))) is not None:
                agent.observe("f", "t", slot, round(rng.gauss(0, 1), 1), now)
            exchange(agent.tick(now), now)
        if not crash:
            exchange(agent.stop(now), now)
            journal.update(agent.drain(now, last=True).state)
    return agent.meter, json.loads(json.dumps(journal))


def test_a_new_device_has_no_problem_until_its_silence_has_lasted(store):
    fleet = store.fleet("f", heartbeat_slots=4)

    def shown(now):
        agent = rest(store, now)("/../agents/pi")
        return agent["state"], agent["problems"]

    with Instance(store) as instance:
        Speaker(fleet).join(instance)
        assert shown(1) == ("online", [])
        for now in range(2, 16, 2):
            instance.step(now=now)
        assert shown(16) == ("silent", ["silent"])


def test_usage_is_the_agent_s_own_count_through_restarts_of_both_sides(store):
    store.catalogue.put("f", FleetSettings(), 0)

    def usage(now):
        return rest(store, now)("/../agents/pi")["usage"]

    first, journal = run(store, 1000, {}, crash=False)
    # A count cannot include the frame that carries it, or the answer.
    assert usage(1200)["messages"] == first.sent + first.received - 2
    assert usage(1200)["bytes"] == pytest.approx(first.wire_bytes - 400, abs=100)

    second, journal = run(store, 2000, journal, crash=True)
    before_crash = usage(2200)["bytes"]
    assert first.wire_bytes + second.wire_bytes / 2 < before_crash < first.wire_bytes + second.wire_bytes

    third, _ = run(store, 3000, journal, crash=False)
    found = usage(3200)
    assert found["bytes"] == pytest.approx(before_crash + third.wire_bytes, abs=500)
    assert found["plan"] == {"amount": 2e6, "unit": "bytes", "span_s": 86_400}
    assert found["share"] == round(found["bytes"] / 2e6, 4)
    assert usage(3200 + 86_400)["bytes"] == 0


def test_an_agent_that_sends_only_sums_reports_now_and_then():
    pair = Pair(mode="sums", window=1)
    pair.read(*[1.0] * 500)
    hellos = [Presence.decode(payload) for topic, payload, _ in pair.up if topic == "hw/f/u/pi"]
    assert len(hellos) <= 4
    assert hellos[-1].meter.messages > 400


def test_a_device_is_shown_whole_across_its_fleets(rig):
    rig.fleet("site-air", period_s=0.2, unit="°C")
    rig.fleet("site-sums", period_s=0.2, mode="sums")
    sensors = {"air": {"kind": "synthetic"}, "probe": {"kind": "synthetic", "fleet": "site-sums"}}
    agent = rig.agent_thread("site-air", "site-pi", sensors, data_plan="5000 messages/hour")

    def shown():
        return rig.http.get("/v1/agents/site-pi").json()

    found = eventually(
        lambda: (found := shown()).get("state") == "online" and found["sensors"][0]["value"] and found
    )
    assert [(e["fleet"], e["sensor"], e["unit"]) for e in found["sensors"]] == [("site-air", "air", "°C")]
    assert (found["sums"], found["sensor_count"]) == ([{"fleet": "site-sums", "sensors": 1, "online": 1}], 2)
    assert found["usage"]["share"] == found["usage"]["messages"] / 5000 > 0
    agent.stop()
    eventually(lambda: shown()["problems"] == ["offline"])
    assert shown()["last_heard"] > found["last_heard"]
    rig.http.delete("/v1/fleets/site-sums")


def test_agents_are_searched_paged_and_filtered_by_trouble(rig):
    fleet = ScriptedFleet(rig, "depots")
    fleet.say([("d1", -1, 1.0)], agent="depot-fine")
    fleet.say([("d2", -1, 1.0), ("d3", -1, None)], agent="depot-faulty")
    fleet.say([("d4", -1000, 1.0)], agent="depot-quiet")
    rig.http.patch(f"{fleet.path}/sensors/d1", json={"location": "Quay 9"})

    def listed(**query):
        page = rig.http.get("/v1/agents", params={"search": "depot-"} | query).json()
        return [
            (a["name"], a["problems"], [e["sensor"] for e in a["sensors"]]) for a in page["agents"]
        ], page["next"]

    faulty, quiet = ("depot-faulty", ["fault"], ["d3"]), ("depot-quiet", ["silent"], ["d4"])
    assert listed(troubled=True, sensors=1, limit=1) == ([faulty], "depot-faulty")
    assert listed(troubled=True, after="depot-faulty") == ([quiet], None)
    assert listed(search="quay") == ([("depot-fine", [], ["d1"])], None)
    assert rig.http.get("/v1/agents/nobody").status_code == 404
