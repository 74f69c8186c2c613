"""Real instances that share a broker and PostgreSQL, under the load of real agents."""

import json
import re
import signal
from contextlib import ExitStack
from functools import partial

import pytest
from sqlalchemy import make_url

from hushwire.protocol import topics
from hushwire.protocol.control import Group, Presence
from hushwire.protocol.frames import Message
from hushwire_testbed.brokers import start_broker
from tests.support import postgres
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually
from tests.support.scripted import ScriptedFleet
from tests.support.trial import Trial

pytestmark = [pytest.mark.slow, pytest.mark.timeout(240)]


@pytest.fixture(scope="module")
def server_url():
    with postgres.any_server() as url:
        yield url


@pytest.fixture
def url(server_url):
    with postgres.new_database(server_url) as url:
        yield url


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(stack, tmp_path):
    """Starts an instance on the test's broker."""
    broker = stack.enter_context(start_broker(tmp_path))

    def start(name, url, **config):
        (tmp_path / name).mkdir()
        return stack.enter_context(Rig(tmp_path / name, broker=broker, config={"database": url} | config))

    return start


def owns(rig, *expected):
    """Whether, by its log, an instance owns just these fleets."""
    fleets = set()
    for news, fleet in re.findall(r"(serving fleet|gave up fleet|database failed)\W*(\w*)", log(rig)):
        fleets = {"serving fleet": fleets | {fleet}, "gave up fleet": fleets - {fleet}}.get(news, set())
    return fleets == set(expected)


def log(rig):
    return rig.service.log.read_text()


def healthy(rig):
    return rig.http.get("/healthz").is_success


def test_instances_share_fleets_answer_for_each_other_and_outlast_a_kill(url, start):
    first = start("first", url)
    trial = Trial(first, "load", agents=1, sensors=10)
    first.fleet("spare")
    second = start("second", url)
    eventually(lambda: owns(first, "load") and owns(second, "spare"))

    assert len(second.states("load")) == 10
    opened = second.http.post("/v1/fleets/load/rounds").raise_for_status().json()
    assert first.get("/load/rounds")["rounds"][0]["epoch"] >= opened["epoch"]
    announcements = second.link(topics.announcement("load"))
    second.http.patch("/v1/fleets/load", json={"unit": "kPa"}).raise_for_status()
    eventually(lambda: any(b"kPa" in message.payload for message in announcements.poll(0.1)))

    first.service.kill()
    trial.rig = second
    trial.audit()
    assert owns(second, "load", "spare")


def test_only_the_owner_republishes_and_its_successor_takes_over_the_entities(url, start):
    republish = {"interval_s": 0.1, "home_assistant": True}
    first = start("first", url, republish=republish)
    fleet = ScriptedFleet(first, "house")
    fleet.say([("a", -2, 1.0)])
    second = start("second", url, republish=republish)
    hub, heard = second.link("homeassistant/#", "hushwire/#"), []

    def payloads(prefix):
        heard.extend(hub.poll(0.02))
        return [message.payload for message in heard if message.topic.startswith(prefix)]

    def vouching():
        """The status topics that the entity has been said to depend on."""
        return {
            json.loads(config)["availability"][0]["topic"] for config in payloads("homeassistant/sensor/")
        }

    # An instance says that it is online after it has published whatever it has to.
    eventually(lambda: payloads("hushwire/status/").count(b"online") >= 2 and vouching())
    fleet.say([("a", -1, 2.0)])
    eventually(lambda: 2.0 in [json.loads(text)["value"] for text in payloads("hushwire/estimates/")])
    (owner,) = vouching()

    first.service.kill()
    (successor,) = eventually(lambda: vouching() - {owner})
    eventually(lambda: (payloads(owner)[-1], payloads(successor)[-1]) == (b"offline", b"online"))


def test_a_cut_off_or_frozen_owner_is_replaced_and_then_neither_writes_nor_acknowledges(url, stack, start):
    direct = make_url(url)
    relay = stack.enter_context(Relay((direct.host, direct.port or 5432)))
    relayed = direct.set(host="127.0.0.1", port=relay.port).render_as_string(hide_password=False)
    first = start("first", relayed)
    trial = Trial(first, "load", agents=1, sensors=10)
    second = start("second", url)

    def cut(is_on):
        relay.is_cut = is_on

    def freeze(is_on):
        second.service.process.send_signal(signal.SIGSTOP if is_on else signal.SIGCONT)

    for silence, owner, successor in ((cut, first, second), (freeze, second, first)):
        with ExitStack() as silent:
            silence(True)
            silent.callback(silence, False)
            # Only the owner will take this hello for its own. It finds it waiting, and would answer at once.
            hello = Presence(token=1, groups=(Group(fleet="load", sensors=()),))
            successor.link().publish([Message(topics.presence("load", "a0"), hello.encode())])
            trial.rig = successor
            eventually(partial(owns, successor, "load"))
            trial.flow()
            heard = successor.link(topics.notices("load", "a0"), topics.announcement("load"))
            retained = eventually(partial(heard.poll, 0.1))[0]
        eventually(partial(owns, owner))
        assert "database failed" in log(owner)
        trial.flow()
        assert set(heard.poll(0)) <= {retained}  # amqtt may deliver that twice
        assert len(successor.states("load")) == 10
    trial.audit()


def test_an_instance_with_no_broker_leaves_its_fleets_to_one_that_has(url, stack, start, tmp_path):
    (folder := tmp_path / "first").mkdir()
    with start_broker(folder) as own_broker:
        first = stack.enter_context(Rig(folder, broker=own_broker, config={"database": url}))
        first.fleet("barn")
        eventually(lambda: owns(first, "barn"))
        second = start("second", url)
    eventually(lambda: owns(second, "barn"))
    assert not healthy(first)


@pytest.mark.skipif(not postgres.PROGRAMS, reason=postgres.MISSING)
def test_a_crash_of_the_database_loses_no_reading_and_no_window(stack, start):
    server = stack.enter_context(postgres.Server(fsync="off"))
    rig = start("only", server.url)
    trial = Trial(rig, "load", agents=1, sensors=10)
    rig.fleet("sums", mode="sums", period_s=0.1, window=1)
    rig.agent_process("sums", "pi", {f"s{k}": {"kind": "synthetic"} for k in range(3)})

    def solved():
        return {point["window"] for point in rig.get("/sums/signal")["points"]}

    eventually(solved)
    server.crash()
    eventually(lambda: not healthy(rig))
    assert rig.http.get("/v1/fleets").status_code == 503
    sent, windows = rig.link(topics.sums("sums", None)), set()
    eventually(
        lambda: windows.update(topics.parse_uplink(m.topic).window for m in sent.poll(0)) or len(windows) > 30
    )
    server.start()
    eventually(lambda: healthy(rig) and solved() >= windows)
    trial.audit()
