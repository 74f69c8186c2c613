"""The shipped Mosquitto files: who gets in, and who may write and read what."""

import ssl

import pytest
from click.testing import CliRunner

from hushwire.config import checked
from hushwire.mqtt.connect import BrokerConfig, Dialler, Fate
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.cli import main
from tests.support.closed_broker import SHIPPED
from tests.support.links import heard_before_mark
from tests.support.rig import eventually

SYNTHETIC = {"kind": "synthetic"}


def uplink(agent):
    return [
        topics.presence("acl", agent),
        topics.frames(99, agent),
        topics.plain("acl", agent, "t"),
        topics.sums("acl", 7),
    ]


def downlink(agent):
    return [
        topics.announcement("acl"),
        topics.bulletin("acl"),
        topics.notices("acl", agent),
        topics.acks("acl", agent),
    ]


FOREIGN = ["tele/plug/SENSOR", "hushwire/acl/t", "homeassistant/sensor/t/config", "hw/acl/u/shed/t/x", "x"]
EVERY_TOPIC = sorted({*uplink("shed"), *uplink("barn"), *downlink("shed"), *downlink("barn")} | set(FOREIGN))


def passed(speaker, listener, open_topic):
    heard_before_mark(speaker, listener, open_topic)
    speaker.publish(Message(topic, b"trial") for topic in EVERY_TOPIC)
    return {m.topic for m in heard_before_mark(speaker, listener, open_topic) if m.payload == b"trial"}


@pytest.mark.parametrize("way", ["by_password", "by_tls", "by_certificate"])
def test_an_agent_writes_only_its_own_topics_and_the_sums(closed, connect, way):
    shed, spy = connect(getattr(closed, way)("shed")), connect(closed.by_password("spy"), "#")
    assert passed(shed, spy, topics.sums("acl", 7)) == set(uplink("shed"))


def test_any_other_account_writes_only_its_own_plain_numbers(closed, connect):
    plug, spy = connect(closed.by_password("plug")), connect(closed.by_password("spy"), "hw/#")
    own = topics.plain("acl", "plug", "t")
    heard_before_mark(plug, spy, own)
    plug.publish(Message(topic, b"trial") for topic in [*EVERY_TOPIC, *uplink("plug")])
    assert [m.topic for m in heard_before_mark(plug, spy, own) if m.payload == b"trial"] == [own]


def test_an_agent_reads_only_its_downlink_and_what_it_is_granted(closed, connect):
    shed, spy = connect(closed.by_password("shed"), "#"), connect(closed.by_password("spy"))
    expected = {*downlink("shed"), "tele/plug/SENSOR"}
    assert passed(spy, shed, topics.acks("acl", "shed")) == expected


def test_the_service_writes_the_downlink_and_cannot_speak_for_an_agent(closed, connect):
    service, spy = connect(closed.by_password("hushwire")), connect(closed.by_password("spy"), "#")
    written = {*downlink("shed"), *downlink("barn")}
    republished = {"hushwire/acl/t", "homeassistant/sensor/t/config"}
    assert passed(service, spy, topics.acks("acl", "shed")) == written | republished


def test_a_trace_shows_what_an_acknowledgement_hides(closed):
    dialler = Dialler(checked(BrokerConfig, closed.by_password("shed"), "test"), "tracer")
    assert dialler.trace(Message("hw/traced/u/barn/t", b"")) is Fate.DENIED
    assert dialler.trace(Message("hw/traced/u/shed/t", b"")) is Fate.UNHEARD


def test_the_shipped_broker_keeps_a_burst_for_a_slow_subscriber(closed, connect):
    shed, spy = connect(closed.by_password("shed")), connect(closed.by_password("spy"), "hw/burst/#")
    topic = topics.plain("burst", "shed", "t")
    heard_before_mark(shed, spy, topic)
    burst = [Message(topic, b"%2000d" % number) for number in range(5000)]
    shed.publish(burst)
    assert heard_before_mark(shed, spy, topic) == burst


def test_only_the_tls_file_opens_the_broker_to_the_network():
    def listeners(name):
        return [line for line in (SHIPPED / name).read_text().splitlines() if line.startswith("listener")]

    assert listeners("mosquitto.conf") == []
    assert listeners("tls.conf") == ["listener 1883 127.0.0.1", "listener 8883"]


def test_the_certificates_pass_the_strict_checks_of_later_pythons(closed):
    context = ssl.create_default_context(cafile=closed.folder / "ca.crt")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        ssl.create_connection(("127.0.0.1", closed.tls_port)) as plain,
        context.wrap_socket(plain, server_hostname="127.0.0.1") as secure,
    ):
        assert secure.getpeercert()["subjectAltName"] == (("IP Address", "127.0.0.1"),)


@pytest.mark.parametrize("arguments", [[], ["ca"], ["../shed"], ["shed/CN=hushwire"], ["broker", "a,DNS:b"]])
def test_certify_refuses_what_is_not_a_name(tmp_path, arguments):
    done = CliRunner().invoke(main, ["certify", *arguments, "--folder", str(tmp_path)])
    assert "Error: " in done.output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("way", ["by_password", "by_tls", "by_certificate"])
def test_readings_are_stored_and_acknowledged_under_the_acl(closed, closed_rig, way):
    closed_rig.fleet(way, period_s=0.05, budget=0.5)
    runner = closed_rig.agent_thread(way, "shed", {"t": SYNTHETIC}, broker=getattr(closed, way)("shed"))
    eventually(lambda: closed_rig.states(way).get("t") in ("measured", "inferred"))
    waiting = eventually(lambda: set(runner.agent.outbox.entries.copy()))
    eventually(lambda: waiting.isdisjoint(runner.agent.outbox.entries.copy()))
    runner.stop()


def test_a_plain_number_is_taken_under_the_acl_and_only_in_its_senders_name(closed, closed_rig, connect):
    closed_rig.fleet("plain")
    plug = connect(closed.by_password("plug"))

    def values():
        plug.publish(Message(topics.plain("plain", name, name), b"42.5") for name in ("shed", "plug"))
        return {each["sensor"]: each["value"] for each in closed_rig.get("/plain/estimates")["estimates"]}

    assert eventually(values) == {"plug": 42.5}


def test_sums_are_solved_under_the_acl(closed, closed_rig):
    closed_rig.fleet("summed", mode="sums", period_s=0.1, window=2)
    sensors = {f"s{number}": SYNTHETIC for number in range(6)}
    runner = closed_rig.agent_thread("summed", "shed", sensors, broker=closed.by_tls("shed"))
    assert eventually(lambda: closed_rig.get("/summed/signal")["points"])[0]["packets"] > 0
    runner.stop()


def test_an_mqtt_source_follows_a_topic_that_the_acl_grants(closed, closed_rig, connect):
    closed_rig.fleet("bridged", period_s=0.05)
    source = {"kind": "mqtt", "topic": "tele/plug/SENSOR", "field": "Power"}
    runner = closed_rig.agent_thread("bridged", "shed", {"plug": source}, broker=closed.by_password("shed"))
    plug = connect(closed.by_password("plug"))

    def values():
        plug.publish([Message("tele/plug/SENSOR", b'{"Power": 42}')])
        return [estimate["value"] for estimate in closed_rig.get("/bridged/estimates")["estimates"]]

    eventually(lambda: values() == [42])
    runner.stop()
