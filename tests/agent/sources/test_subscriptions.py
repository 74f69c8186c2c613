"""Sensors at a broker other than the agent's own."""

import contextlib
import math
import threading

import pytest

from hushwire.protocol.frames import Message
from hushwire_agent.sources import ReadError
from hushwire_testbed.brokers import start_broker
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually


def outcome(source):
    try:
        return source.read(0)
    except ReadError as error:
        return str(error)


def publish_until(link, topic, payload, condition):
    eventually(lambda: link.publish([Message(topic, payload)]) or link.poll(0.02) or condition())


def test_sensors_share_one_connection_that_outlasts_a_restart(open_source, feeds, connect, tmp_path):
    before = set(threading.enumerate())
    with start_broker(tmp_path) as broker:
        local = {"port": broker.port}
        power = open_source("mqtt", feeds, broker=local, topic="tele/+/SENSOR", field="ENERGY.Power")
        tips = open_source("mqtt", feeds, broker=local, topic="tele/rain/SENSOR", field="n", reduce="sum")
        (follower,) = [each for each in set(threading.enumerate()) - before if "follow" in each.name]
        assert feeds.topics == []
        device = connect(local)
        publish_until(device, "tele/plug/SENSOR", b'{"ENERGY":{"Power":42}}', lambda: outcome(power) == 42)
        device.publish([Message("tele/rain/SENSOR", b'{"n":0.1}')] * 3)
        publish_until(device, "tele/plug/SENSOR", b'{"ENERGY":{"Power":43}}', lambda: outcome(power) == 43)
        assert [outcome(tips), outcome(tips)] == [0.3, 0]

        broker.stop()
        eventually(lambda: f"127.0.0.1:{broker.port}" in str(outcome(tips)))
        broker.start()
        publish_until(device, "tele/plug/SENSOR", b'{"ENERGY":{"Power":44}}', lambda: outcome(power) == 44)
        assert outcome(tips) == 0
        feeds.close()
        assert not follower.is_alive()


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        ("HUSHWIRE_SOURCE_MQTT_PASSWORD", "5.0"),
        ("HUSHWIRE_MQTT_PASSWORD", "refused the user name or password"),
    ],
)
def test_it_has_a_password_of_its_own(open_source, feeds, connect, closed, monkeypatch, variable, expected):
    monkeypatch.setenv(variable, "secret-of-spy")
    source = open_source("mqtt", feeds, broker={"port": closed.port, "username": "spy"}, topic="tele/plug/W")
    with contextlib.closing(feeds):
        publish_until(
            connect(closed.by_password("plug")), "tele/plug/W", b"5", lambda: expected in str(outcome(source))
        )


def test_a_sum_at_the_agents_own_broker_is_a_fault_while_the_link_is_down(tmp_path):
    with Rig(tmp_path) as rig, Relay(("127.0.0.1", rig.broker.port)) as relay:
        rig.fleet("rain", period_s=0.25, budget=1)  # a reading is `measured` only within its own slot
        tips = {"gauge": {"kind": "mqtt", "topic": "rain/tips", "reduce": "sum"}}
        agent = rig.agent_thread("rain", "pi", tips, broker={"port": relay.port}).agent
        publish_until(rig.link(), "rain/tips", b"1", lambda: rig.states("rain") == {"gauge": "measured"})
        relay.is_cut = True
        relay.drop()
        gauge = agent.fleets["rain"].events["gauge"]
        eventually(lambda: math.isnan(gauge.last_kept()[1]), timeout_s=30)  # sooner than max_age_s
