"""The republisher on the shipped broker, seen by the ACL's example user for Home Assistant."""

import pytest

from tests.support.closed_broker import ClosedBroker, missing_programs
from tests.support.rig import Rig, eventually


@pytest.mark.skipif(bool(missing_programs()), reason=f"needs {', '.join(missing_programs())}")
def test_entities_appear_and_are_cleared_under_the_acl(tmp_path, connect):
    with ClosedBroker(tmp_path, ("shed", "homeassistant")) as closed:
        republish = {"interval_s": 0.1, "home_assistant": True}
        config = {"broker": closed.by_password("hushwire"), "republish": republish}
        with Rig(tmp_path, broker=closed, config=config) as rig:
            hub = connect(closed.by_password("homeassistant"), "homeassistant/#", "hushwire/#")
            latest = {}

            def shown():
                latest.update((message.topic, message.payload) for message in hub.poll(0.02))
                return {topic for topic, payload in latest.items() if payload and "/status/" not in topic}

            rig.fleet("house", period_s=0.1)
            rig.agent_thread("house", "shed", {"t": {"kind": "synthetic"}}, broker=closed.by_password("shed"))
            expected = {
                "homeassistant/sensor/hushwire-house/t/config",
                "homeassistant/binary_sensor/hushwire-house/t_alarm/config",
                "hushwire/availability/house/t",
                "hushwire/estimates/house/t",
            }
            eventually(lambda: shown() == expected and list(latest.values()).count(b"online") == 2)
            rig.http.delete("/v1/fleets/house").raise_for_status()
            eventually(lambda: not shown())
