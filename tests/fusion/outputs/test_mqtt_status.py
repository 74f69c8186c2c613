"""MQTT's subscribers are told when the service stops hearing, whatever the interval between updates."""

import contextlib
import json
import shutil
import sqlite3
from types import SimpleNamespace

import pytest

from hushwire.protocol.frames import Message
from hushwire_testbed.brokers import start_broker
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually
from tests.support.scripted import ScriptedFleet

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("mosquitto"), reason="needs mosquitto")]


@pytest.fixture
def site(tmp_path):
    """Only the service goes through the relay. It has one live value, and an hour until its next update."""
    with start_broker(tmp_path) as broker, Relay(("127.0.0.1", broker.port)) as relay:
        republish = {"interval_s": 3600, "home_assistant": True}
        config = {"broker": {"port": relay.port}, "republish": republish}
        with Rig(tmp_path, broker=broker, config=config) as rig:
            fleet, link, heard = ScriptedFleet(rig, "f"), rig.link("hushwire/#"), {}

            def shown():
                heard.update((topic.split("/")[1], payload) for topic, payload, _ in link.poll(0.05))
                return heard.get("status"), json.loads(heard.get("estimates", "{}")).get("value")

            def is_live():
                link.publish([Message("homeassistant/status", b"online")])  # which brings an update forward
                return shown() == (b"online", 4.0)

            fleet.say([("s", -1, 4.0)])
            eventually(is_live)
            yield SimpleNamespace(rig=rig, link=link, relay=relay, shown=shown)


def test_a_silent_cut_makes_the_status_offline_long_before_the_keepalive_of_the_estimates(site):
    site.relay.is_cut = True
    eventually(lambda: site.shown()[0] == b"offline", 25)


def test_a_database_that_takes_no_writes_withdraws_the_values(site):
    with contextlib.closing(sqlite3.connect(site.rig.database, timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        site.link.publish([Message("hw/f/v/plug/power", b"30")])
        eventually(lambda: site.shown() == (b"offline", None), 25)
