import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire.settings import FleetSettings
from hushwire_fusion.config import FusionConfig, RepublishConfig
from hushwire_fusion.outputs.base import FleetUpdate, Update
from hushwire_fusion.outputs.mqtt import RetainedTopics
from hushwire_fusion.query.feed import Feed
from tests.support.rig import Rig, eventually
from tests.support.scripted import THRESHOLD, ScriptedFleet

ESTIMATE = {"sensor": "a", "time": "", "value": 1.0, "bound": 0.5, "state": "inferred", "age_s": 0.0}
ESTIMATE |= {"agent": "pi", "label": None}
PLAIN = FleetSettings()


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    config = {"republish": {"interval_s": 0.1, "home_assistant": True}}
    with Rig(tmp_path_factory.mktemp("republish"), config=config) as rig:
        yield rig


class Hub:
    """Follows discovery and availability as Home Assistant's documentation describes them."""

    def __init__(self, rig):
        self._link, self._latest = rig.link("homeassistant/#", "hushwire/#"), {}

    def payloads(self):
        self._latest |= {topic: payload for topic, payload, _ in self._link.poll(0.02)}
        # amqtt also sends retained messages that nobody subscribed to.
        return {topic: text for topic, text in self._latest.items() if text and not topic.startswith("hw/")}

    def alarm(self, fleet, sensor):
        """Its binary sensor's config, and the alarm in the estimate that this names."""
        payloads = self.payloads()
        config = json.loads(payloads.get(topics.alarm_discovery("homeassistant", fleet, sensor), "{}"))
        return config, json.loads(payloads.get(config.get("state_topic"), "{}")).get("alarm")

    def entities(self, fleet):
        configs = [json.loads(text) for topic, text in self.payloads().items() if topic.endswith("/config")]
        configs = [config for config in configs if config.get("device_class") != "problem"]
        return {
            config["unique_id"].removeprefix(f"hushwire/estimates/{fleet}/"): config
            for config in configs
            if config["unique_id"].startswith(f"hushwire/estimates/{fleet}/")
        }

    def shows(self, fleet):
        entities, payloads = self.entities(fleet), self.payloads()
        return {
            name: json.loads(payloads.get(config["state_topic"], "{}")).get("value")
            if all(payloads.get(item["topic"]) == b"online" for item in config["availability"])
            else "unavailable"
            for name, config in entities.items()
        }


def test_entities_follow_their_sensors_until_they_are_retired(rig):
    fleet = ScriptedFleet(rig, "house", unit="°C")
    fleet.say([("hall.1", -9, 19.5), ("loft", -9, 25.0)])
    hub = Hub(rig)
    eventually(lambda: hub.shows("house") == {"hall.1": 19.5, "loft": 25.0})
    hall = hub.entities("house")["hall.1"]
    assert (hall["unit_of_measurement"], hall["device_class"]) == ("°C", "temperature")
    assert hall["availability_mode"] == "all"
    assert json.loads(hub.payloads()["hushwire/estimates/house/hall.1"])["bound"] == THRESHOLD

    fleet.say([("hall.1", -5, 0.0), ("loft", -5, None)])
    eventually(lambda: hub.shows("house") == {"hall.1": 0.0, "loft": "unavailable"})
    rig.http.delete(f"{fleet.path}/sensors/loft")
    eventually(lambda: hub.shows("house") == {"hall.1": 0.0})
    rig.http.delete(fleet.path)
    eventually(lambda: not any("house" in topic for topic in hub.payloads()))


def test_an_alarm_is_a_binary_sensor_that_stays_available_without_a_value(rig):
    fleet = ScriptedFleet(rig, "freezers", alarm_above=-15)
    fleet.say([("warm", -1, -10), ("broken", -1, [None] * 3)])
    hub = Hub(rig)
    eventually(lambda: [hub.alarm("freezers", name)[1] for name in ("warm", "broken")] == ["above", "fault"])
    config, _ = hub.alarm("freezers", "broken")
    eventually(lambda: [hub.payloads().get(item["topic"]) for item in config["availability"]] == [b"online"])


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_dead_service_makes_entities_unavailable_even_to_a_latecomer(rig, end):
    fleet = ScriptedFleet(rig, end)
    fleet.say([("a", -1, 1.0)])
    hub = Hub(rig)
    eventually(lambda: hub.shows(end) == {"a": 1.0})
    getattr(rig.service, end)()
    try:
        eventually(lambda: hub.shows(end) == {"a": "unavailable"})
        latecomer = Hub(rig)
        eventually(
            lambda: (
                latecomer.shows(end) == {"a": "unavailable"} and b"offline" in latecomer.payloads().values()
            )
        )
    finally:
        rig.service.start()
    eventually(lambda: fleet.say([("a", 0, 2.0)]) or hub.shows(end) == {"a": 2.0})


def test_a_restarted_broker_is_filled_again(rig):
    fleet = ScriptedFleet(rig, "refilled")
    fleet.say([("a", -1, 1.0)])
    rig.broker.kill()
    rig.broker.start()
    hub = Hub(rig)
    eventually(lambda: hub.shows("refilled") == {"a": "unavailable"})  # a frame may have been missed
    eventually(lambda: fleet.say([("a", 0, 2.0)]) or hub.shows("refilled") == {"a": 2.0})


def test_discovery_follows_the_kind_and_label_and_is_repeated_at_home_assistant_s_birth(rig):
    fleet = ScriptedFleet(rig, "doors", kind="state")
    fleet.say([("back", -1, 1)], agent="shed")
    hub = Hub(rig)
    eventually(lambda: hub.entities("doors").keys() == {"back", "back/state"})
    assert {config["device"]["name"] for config in hub.entities("doors").values()} == {"shed"}
    rig.http.patch(f"{fleet.path}/sensors/back", json={"label": "{{ 1 }}"}).raise_for_status()
    eventually(lambda: hub.entities("doors")["back"]["name"] == "{{ 1 }}")
    rig.http.patch(fleet.path, json={"kind": "gauge"}).raise_for_status()
    eventually(lambda: hub.entities("doors").keys() == {"back"})

    newborn = rig.link("homeassistant/sensor/hushwire-doors/back/config")
    newborn.publish([Message("homeassistant/status", b"online")])
    eventually(lambda: any(not message.retain for message in newborn.poll(0.02)))


def test_it_is_off_by_default():
    assert FusionConfig().republish is None


def test_only_changes_are_published_and_discovery_only_if_asked_for():
    retained, feed = RetainedTopics(RepublishConfig(), "status"), Feed()

    def published(estimate):
        update = Update([FleetUpdate("f", PLAIN, feed.advance([estimate]))], [], healthy=True)
        retained.receive(messages := retained.update(update))
        return [message.topic for message in messages]

    assert published(ESTIMATE) == ["hushwire/estimates/f/a", "hushwire/availability/f/a", "status"]
    assert published(ESTIMATE | {"age_s": 5.0}) == []
    assert published(ESTIMATE | {"bound": 0.6}) == ["hushwire/estimates/f/a"]


def test_leftovers_are_cleared_unless_another_instance_owns_them():
    retained = RetainedTopics(RepublishConfig(), "status")
    retained.receive(
        Message(f"hushwire/estimates/{fleet}/old", b"{}") for fleet in ("mine", "theirs", "retired")
    )
    update = Update([FleetUpdate("mine", PLAIN, Feed().advance([]))], ["retired"], healthy=True)
    *cleared, status = retained.update(update)
    assert {(message.topic.split("/")[2], message.payload) for message in cleared} == {
        ("mine", b""),
        ("retired", b""),
    }
    retained.receive([*cleared, status])
    assert retained.update(update) == []


def test_a_retired_sensor_is_cleared_though_the_broker_never_mentions_it():
    retained = RetainedTopics(RepublishConfig(), "status")
    retained.suspect([("f", "old")])
    update = Update([FleetUpdate("f", PLAIN, Feed().advance([]))], [], healthy=True)
    assert Message("hushwire/estimates/f/old", b"", retain=True) in retained.update(update)


def test_all_gets_through_a_rate_limit_and_a_late_will_is_undone():
    retained, feed, broker = RetainedTopics(RepublishConfig(home_assistant=True), "status"), Feed(), {}

    def second(fleets=("f",)):
        estimates = [ESTIMATE | {"sensor": f"s{k}"} for k in range(200)]
        updates = [FleetUpdate(name, PLAIN, feed.advance(estimates)) for name in fleets]
        retained.receive(taken := retained.update(Update(updates, [], healthy=True))[:100])
        broker.update((topic, payload) for topic, payload, _ in taken)
        return taken

    second()
    assert second(fleets=()) == [Message("status", b"online", retain=True)]  # the rest is another owner's
    assert not all(second() for _ in range(12))
    assert sum(map(bool, broker.values())) == 4 * 200 + 1
    retained.receive([Message("status", b"offline")])
    assert second() == [Message("status", b"online", retain=True)]


@given(st.sets(st.text("a_.-", min_size=1, max_size=4), max_size=50))
def test_discovery_topics_are_valid_and_distinct(names):
    found = {topics.discovery("homeassistant", "f.1", name) for name in names}
    assert len(found) == len(names)
    assert all(re.fullmatch(r"homeassistant/sensor/[\w-]+/[\w-]+/config", topic) for topic in found)
