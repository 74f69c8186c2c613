"""The ways in which paho and the brokers surprise their users, against both brokers."""

import contextlib
import os
import resource
import shutil
import signal
import socket
import sys
import threading

import pytest

from hushwire.config import checked
from hushwire.mqtt import connect as dialling
from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from hushwire.protocol.frames import Message
from hushwire_testbed.brokers import start_broker
from hushwire_testbed.processes import free_port
from tests.support.links import drive, heard_before_mark
from tests.support.rig import eventually


@pytest.fixture(scope="module", params=["mosquitto", "amqtt"])
def broker(request, tmp_path_factory):
    if request.param == "mosquitto" and not shutil.which("mosquitto"):
        pytest.skip("needs mosquitto")
    with start_broker(tmp_path_factory.mktemp("broker"), request.param) as child:
        yield child


@pytest.fixture
def address(broker):
    return {"port": broker.port}


def test_a_new_connection_resubscribes_and_sends_nothing_from_the_outage(broker, address, connect):
    link = connect(address, "outage")
    broker.kill()
    drive(link, lambda: not link.connected)
    link.publish([Message("outage", b"offline")] * 1000)
    drive(link, lambda: "nothing listens" in (link.problem or ""))
    broker.start()
    heard = drive(link, lambda: link.connected)
    assert heard + heard_before_mark(link, link, "outage") == []
    assert (link.session, link.problem) == (2, None)


def test_no_thread_can_die_of_a_message(address, connect):
    threads = set(threading.enumerate())
    link = connect(address, "bad")
    heard_before_mark(link, link, "bad")
    link.publish([Message("bad", b"\xff\x00")])
    assert heard_before_mark(link, link, "bad") == [Message("bad", b"\xff\x00")]
    drive(link, lambda: set(threading.enumerate()) <= threads)


def test_an_unforeseen_failure_to_dial_is_raised_in_the_owner():
    class Broken(Dialler):
        def dial(self, keepalive_s):
            raise RuntimeError("unforeseen")

    link = Link(Broken(BrokerConfig(port=free_port()), "broken"), keepalive_s=60, longest_retry_s=1)
    with contextlib.closing(link), pytest.raises(RuntimeError, match="unforeseen"):
        drive(link, lambda: False)


def test_a_stalled_tls_handshake_times_out_long_before_the_keepalive(monkeypatch):
    monkeypatch.setattr(dialling, "CONNECT_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        dialler = Dialler(BrokerConfig(port=mute.getsockname()[1], tls=True), "stalled")
        with pytest.raises(dialling.LinkError, match="did not answer within") as failure:
            dialler.dial(60_000)
    assert failure.value.wire_bytes > 600 or sys.platform != "linux"


def test_small_messages_are_not_held_back(address):
    client = Dialler(checked(BrokerConfig, address, "test"), "nagle").dial(60)
    assert client.socket().getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    client.disconnect()


def test_descriptors_past_1024(address, connect):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= limits[1] < 2048:
        pytest.skip("this process may not open that many files")
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(2048, limits[0]), limits[1]))
        for _ in range(1100):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        link = connect(address, "high")
        assert heard_before_mark(link, link, "high") == []


def test_a_clean_close_sends_no_will_and_a_lost_connection_does(address, connect):
    watcher = connect(address, "will")
    heard_before_mark(watcher, watcher, "will")
    connect(address, will=Message("will", b"closed")).close()
    lost = Dialler(checked(BrokerConfig, address, "test"), "lost", Message("will", b"lost")).dial(60)
    heard = []

    def await_payload(payload):
        eventually(lambda: heard.extend(m.payload for m in watcher.poll(0.05)) or payload in heard)

    lost.publish("will", b"here")  # amqtt forgets the will of a connection that ends as it begins
    await_payload(b"here")
    lost.socket().close()
    await_payload(b"lost")
    assert b"closed" not in heard


@pytest.mark.parametrize("broker", ["mosquitto"], indirect=True)  # amqtt leaves the first twin connected
def test_two_agents_with_one_name_are_told_so(address, connect):
    first = connect(address, client_id="twin")
    connect(address, client_id="twin")
    drive(first, lambda: first.problem)
    assert "another client probably has the same name" in first.problem


@pytest.mark.skipif(sys.platform != "linux", reason="needs TCP_USER_TIMEOUT")
def test_a_stalled_connection_is_given_up_long_before_its_keepalive(broker, address, connect, monkeypatch):
    monkeypatch.setattr(dialling, "UNDELIVERED_TIMEOUT_S", 1)
    link = connect(address)
    broker.process.send_signal(signal.SIGSTOP)
    try:
        link.publish([Message("stalled", bytes(100_000))] * 100)
        drive(link, lambda: not link.connected)
    finally:
        broker.process.send_signal(signal.SIGCONT)
