"""Real agents and the real service, on other brokers and under the hosted ones' limits."""

import contextlib
import json
import os
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from hushwire.config import checked
from hushwire.mqtt import filters
from hushwire.mqtt.connect import BrokerConfig, Dialler, LinkError
from hushwire.mqtt.link import Link
from hushwire_agent import check as checking
from hushwire_agent.check import Outcome
from hushwire_agent.config import AgentConfig
from hushwire_testbed import processes
from hushwire_testbed.brokers import OPEN_ACCESS, start_broker
from hushwire_testbed.processes import Child, free_port
from tests.support.hosted import HostedRelay
from tests.support.links import drive, heard_before_mark
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually

AIR = {"kind": "synthetic"}
SMALL_PLAN = "1 MB/month"
"""It lengthens the keepalive to over 2,000 s."""

pytestmark = pytest.mark.skipif(not shutil.which("mosquitto"), reason="needs mosquitto")


@pytest.fixture(scope="module")
def mosquitto(tmp_path_factory):
    with start_broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def relay(mosquitto):
    with HostedRelay(("127.0.0.1", mosquitto.port)) as relay:
        yield relay


@pytest.fixture
def hosted(tmp_path, relay):
    with Rig(tmp_path, broker=relay) as rig:
        yield rig


@pytest.fixture
def prefix(monkeypatch):
    """The folder in which conda-forge's brokers are installed."""
    if not (folder := os.environ.get("HUSHWIRE_TEST_BROKERS")):
        pytest.skip("needs HUSHWIRE_TEST_BROKERS")
    monkeypatch.setenv("PATH", f"{folder}/sbin:{folder}/bin:{os.environ['PATH']}")
    return Path(folder)


@pytest.fixture
def rabbitmq(tmp_path, prefix, monkeypatch):
    monkeypatch.setattr(processes, "START_TIMEOUT_S", 240)
    port, mapper_port = free_port(), free_port()
    (tmp_path / "plugins").write_text("[rabbitmq_mqtt].")
    (tmp_path / "rabbitmq.conf").write_text(
        f"listeners.tcp = none\nmqtt.listeners.tcp.default = 127.0.0.1:{port}\n"
    )
    env = os.environ | {
        "HOME": str(tmp_path),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(mapper_port),
        "RABBITMQ_NODENAME": "hushwire@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_CONFIG_FILE": str(tmp_path / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(tmp_path / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(tmp_path / "data"),
        "RABBITMQ_LOG_BASE": str(tmp_path),
        "RABBITMQ_ALLOW_INPUT": "1",  # so that the script becomes the server, and ends with this process
    }
    with (
        Child(["epmd"], tmp_path / "epmd.log", mapper_port, env),
        Child(["rabbitmq-server", "-noinput"], tmp_path / "rabbitmq.log", port, env) as broker,
    ):
        # It opens the port for a moment long before it serves it.
        eventually(lambda: any("startup complete" in log.read_text() for log in tmp_path.glob("*.log")), 240)
        yield broker


def check(rig, fleet, name, sensors, **more):
    said, config = [], checked(AgentConfig, rig.agent_config(fleet, name, sensors, **more), "test")
    return checking.check(config, said.append, 30), "\n".join(said)


def serve(rig, *fleets):
    for fleet in fleets:
        rig.fleet(fleet, period_s=0.2)
    eventually(lambda: all(f"serving fleet {fleet}\n" in rig.service.log.read_text() for fleet in fleets))


def await_readings(rig, *fleets):
    for fleet in fleets:
        eventually(lambda fleet=fleet: rig.get(f"/{fleet}")["counters"].get("readings"))


@pytest.mark.timeout(400)
@pytest.mark.parametrize("count", [50, pytest.param(300, marks=pytest.mark.brokers)])
def test_many_fleets_and_long_names_fit_the_hosted_limits(hosted, relay, count):
    fleets = ["f" * 64, *(f"f{number}" for number in range(1, count))]
    sensors = {f"in-{number}": AIR | {"fleet": fleet} for number, fleet in enumerate(fleets)}
    serve(hosted, *fleets)
    outcome, said = check(hosted, fleets[0], "a" * 64, sensors)
    assert outcome == Outcome.OK, said
    hosted.agent_thread(fleets[0], "a" * 64, sensors)
    await_readings(hosted, *fleets)
    assert relay.breaches == []


@pytest.mark.brokers
@pytest.mark.timeout(400)
def test_a_burst_that_passes_the_hosted_rate_loses_nothing_for_good(tmp_path, relay):
    """At its start the service announces 150 fleets at once, and then it republishes them all."""
    fleets = {f"f{number}": {"period_s": 1} for number in range(150)}
    config = {"fleets": fleets, "republish": {"interval_s": 1}}
    with Rig(tmp_path, broker=relay, config=config) as rig:
        link, live = rig.link("hushwire/estimates/#"), set()
        rig.agent_thread("f0", "pi", {f"in-{fleet}": AIR | {"fleet": fleet} for fleet in fleets})
        await_readings(rig, *fleets)

        def are_all_live():
            live.update(m.topic for m in link.poll(0.1) if json.loads(m.payload)["value"] is not None)
            return len(live) == len(fleets)

        eventually(are_all_live)
    assert relay.throttled
    assert relay.breaches == []


@pytest.mark.brokers
def test_a_plan_gets_in_where_a_long_keepalive_is_hung_up_on(hosted, relay):
    serve(hosted, "small")
    outcome, said = check(hosted, "small", "pi", {"air": AIR}, data_plan=SMALL_PLAN)
    assert (outcome, "a keepalive of 1,160 s, as it refused" in said) == (Outcome.OK, True), said
    runner = hosted.agent_thread("small", "pi", {"air": AIR}, data_plan=SMALL_PLAN)
    eventually(lambda: runner.agent.welcome)
    assert (relay.breaches, runner.agent.keepalive_s) == (["keepalive"] * 2, 1160)


@pytest.mark.brokers
def test_a_service_whose_subscriptions_are_refused_is_unhealthy_and_check_says_why(hosted, relay):
    relay.refusing = True
    relay.drop()
    eventually(lambda: "refuses the subscription to hw/" in hosted.http.get("/healthz").text)
    assert hosted.http.get("/healthz").status_code == 503
    outcome, said = check(hosted, "deaf", "pi", {"air": AIR})
    assert (outcome, "refuses the subscription to hw/deaf/a/pi and 2 more" in said) == (Outcome.ACL, True)


def test_a_refused_subscription_is_asked_for_again(relay, connect, monkeypatch):
    monkeypatch.setattr(filters, "RETRY_S", (0.1, 0.1))
    relay.refusing = True
    link = connect({"port": relay.port}, "mended")
    drive(link, lambda: link.refusal)
    relay.refusing = False
    drive(link, lambda: not link.refusal)
    assert (heard_before_mark(link, link, "mended"), link.session) == ([], 1)


def test_a_connection_whose_ping_goes_unanswered_is_given_up(mosquitto):
    with Relay(("127.0.0.1", mosquitto.port)) as relay:
        link = Link(Dialler(BrokerConfig(port=relay.port), "unanswered"), keepalive_s=1, longest_retry_s=1)
        with contextlib.closing(link):
            drive(link, lambda: link.connected)
            relay.is_cut = True
            drive(link, lambda: link.losses)
            assert link.sent_at > link.heard_at


def test_an_authority_made_as_mosquittos_manual_says_is_trusted_and_no_other(tmp_path, monkeypatch):
    def strict_context(**options):
        """As Python makes it from 3.13."""
        context = default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    default_context, key = ssl.create_default_context, "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    for command in (
        f"req -new -x509 -extensions v3_ca {key} -keyout ca.key -out ca.crt -subj /CN=authority",
        f"req -new -x509 -extensions v3_ca {key} -keyout other.key -out other.crt -subj /CN=authority",
        f"req -new {key} -keyout server.key -out server.csr -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = f"{OPEN_ACCESS}\ncertfile {tmp_path}/server.crt\nkeyfile {tmp_path}/server.key"
    with start_broker(tmp_path, extra_config=tls) as broker:
        trusting, doubting = (
            Dialler(BrokerConfig(host="localhost", port=broker.port, ca_file=tmp_path / name), "tls")
            for name in ("ca.crt", "other.crt")
        )
        trusting.dial(60).disconnect()
        with pytest.raises(LinkError, match="not trusted"):
            doubting.dial(60)


@pytest.mark.brokers
@pytest.mark.parametrize(("cap_s", "keepalive"), [(1160, "1,160 s"), (300, "290 s")])
def test_a_current_mosquitto_with_a_cap_on_keepalives_and_dots_in_names(tmp_path, prefix, cap_s, keepalive):
    capped = f"{OPEN_ACCESS}\nmax_keepalive {cap_s}"
    with start_broker(tmp_path, extra_config=capped) as broker, Rig(tmp_path, broker=broker) as rig:
        assert Path(shutil.which("mosquitto")).is_relative_to(prefix)
        serve(rig, "pm2.5")
        device = {"fleet": "pm2.5", "name": "pi.lan", "sensors": {"pm2.5": AIR}, "data_plan": SMALL_PLAN}
        outcome, said = check(rig, **device)
        assert (outcome, f"a keepalive of {keepalive}, as it refused" in said) == (Outcome.OK, True), said
        rig.agent_thread(**device)
        await_readings(rig, "pm2.5")


@pytest.mark.brokers
@pytest.mark.timeout(400)
def test_rabbitmq_carries_readings_and_check_refuses_the_dots_that_it_cannot(tmp_path, rabbitmq):
    with Rig(tmp_path, broker=rabbitmq) as rig:
        serve(rig, "air", "pm2.5")
        outcome, said = check(rig, "air", "pi", {"pm2.5": AIR})
        assert outcome == Outcome.OK, said
        agent = rig.agent_process("air", "pi", {"pm2.5": AIR})
        await_readings(rig, "air")
        agent.kill()
        eventually(lambda: rig.states("air") == {"pm2.5": "offline"})
        for fleet, name, sensors in [
            ("air", "pi.lan", {"t": AIR}),
            ("pm2.5", "pi", {"t": AIR}),
            ("air", "pi", {"t": AIR, "dust": AIR | {"fleet": "pm2.5"}}),
        ]:
            outcome, said = check(rig, fleet, name, sensors)
            assert (outcome, "cannot carry a dot" in said) == (Outcome.BROKER, True), said
