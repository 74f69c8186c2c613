"""`hushwire-agent check` names each failure, and its exit status says which it was."""

import pytest
from click.testing import CliRunner

from hushwire_agent import check as checking
from hushwire_agent import cli
from hushwire_agent.check import Outcome
from hushwire_testbed.brokers import start_broker
from hushwire_testbed.processes import free_port
from hushwire_testbed.toml import toml
from tests.support.closed_broker import ClosedBroker, certify
from tests.support.rig import eventually

STEADY = {"kind": "synthetic", "level": 21.5, "amplitude": 0, "spread": 0, "noise": 0}


@pytest.fixture
def check(tmp_path):
    def run(broker, *options, **changes):
        values = {"fleet": "lab", "name": "shed", "sensors": {"air": STEADY}, "state_dir": tmp_path / "state"}
        (tmp_path / "agent.toml").write_text(toml(values | {"broker": broker} | changes))
        arguments = ["check", str(tmp_path / "agent.toml"), "--sysfs", str(tmp_path), *options]
        result = CliRunner().invoke(cli.main, arguments, catch_exceptions=False)
        assert "secret-of" not in result.output
        assert not (tmp_path / "state").exists()
        return result.exit_code, result.output

    return run


@pytest.fixture(scope="module")
def lab(closed_rig):
    closed_rig.fleet("lab", period_s=0.05)
    eventually(lambda: "serving fleet lab" in closed_rig.service.log.read_text())
    return closed_rig


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(checking, "PROMPT_ANSWER_S", 0.1)


def test_sensors_are_listed_and_read_before_there_is_a_config(tmp_path, monkeypatch):
    probe = tmp_path / "bus/w1/devices/28-0316a2794cff"
    probe.mkdir(parents=True)
    scratchpad = "58 01 4b 46 7f ff 08 10 f9"
    (probe / "w1_slave").write_text(f"{scratchpad} : crc=f9 YES\n{scratchpad} t=21500\n")
    monkeypatch.setattr(cli, "DEFAULT_CONFIG", tmp_path / "agent.toml")
    result = CliRunner().invoke(cli.main, ["check", str(cli.DEFAULT_CONFIG), "--sysfs", str(tmp_path)])
    assert "DS18B20 28-0316a2794cff (°C): 21.5\n" in result.output
    assert 'kind = "w1"' in result.output
    assert 'id = "28-0316a2794cff"' in result.output
    assert "`hushwire-agent init` writes one" in result.output
    assert result.exit_code == 1


@pytest.mark.parametrize("way", ["by_password", "by_tls", "by_certificate"])
def test_a_round_trip_enrols_nothing(check, closed, lab, way):
    status, output = check(getattr(closed, way)("shed"), "--wait", "60")
    assert status == Outcome.OK
    assert "fleet lab is in events mode and reads every 0.05 s" in output
    assert "ok    sensor air: 21.5\n" in output
    assert "air" not in lab.states("lab")


def test_a_sensor_that_cannot_be_read(check, closed, lab, tmp_path):
    sensors = {"air": STEADY, "tank": {"kind": "file", "path": tmp_path / "absent"}}
    status, output = check(closed.by_password("shed"), "--wait", "60", sensors=sensors)
    assert status == Outcome.SENSOR
    assert "ok    sensor air" in output
    assert "FAIL  sensor tank" in output


def test_each_way_to_fail_at_the_broker_is_named(check, closed, tmp_path):
    certify(tmp_path / "stranger", "shed")
    password, tls = closed.by_password("shed"), closed.by_tls("shed")
    foreign = {"cert_file": tmp_path / "stranger/shed.crt", "key_file": tmp_path / "stranger/shed.key"}
    cases = [
        (password | {"port": free_port()}, "nothing listens on that port"),
        ({"port": closed.port}, "needs a user and password"),
        (password | {"password_file": closed.folder / "barn.password"}, "refused the user name or password"),
        (password | {"port": tls["port"]}, "if this port speaks TLS"),
        (tls | {"port": closed.port}, "check that this port speaks TLS"),
        (tls | {"ca_file": tmp_path / "stranger/ca.crt"}, "TLS certificate is not trusted"),
        (tls | {"host": "localhost"}, "Hostname mismatch"),
        (tls | {"port": closed.certificate_port}, "client certificate"),
        (closed.by_certificate("shed") | foreign, "client certificate"),
    ]
    for broker, cause in cases:
        status, output = check(broker)
        assert (status, cause in output) == (Outcome.BROKER, True), output
        assert "ok    sensor air" in output


def test_an_unusable_certificate_file_is_a_fault_of_the_config(check, closed):
    status, output = check(closed.by_tls("shed") | {"ca_file": closed.folder / "acl"})
    assert status == 1
    assert "cannot load the TLS certificate" in output


@pytest.mark.parametrize("way", ["by_password", "by_certificate"])
def test_the_acl_denies_an_agent_under_another_name(check, closed, impatient, way):
    status, output = check(getattr(closed, way)("barn"))
    assert status == Outcome.ACL
    assert "denies writing to hw/lab/u/shed" in output


def test_unknown_fleets(check, closed, lab):
    sensors = {"air": STEADY, "door": STEADY | {"fleet": "doors"}}
    status, output = check(closed.by_password("shed"), "--wait", "60", fleet="lba", sensors=sensors)
    assert status == Outcome.REFUSED
    assert "no fleet named 'lba'" in output
    assert "add-agent shed --keep-password --period 10 --fleet doors= --fleet lba=\n" in output


@pytest.mark.parametrize(("plan", "warns"), [("500 kB/month", True), ("500 MB/month", False)])
def test_a_plan_too_small_for_the_period_is_pointed_out(check, closed, lab, plan, warns):
    status, output = check(closed.by_password("shed"), "--wait", "60", data_plan=plan)
    assert status == Outcome.OK
    assert ("may have to coarsen history" in output) == warns
    assert ("""/v1/fleets/lab -d '{"period_s": 60}'""" in output) == warns


def test_no_service(check, closed, impatient, tmp_path):
    with ClosedBroker(tmp_path, ["shed"]) as unserved:
        status, output = check(unserved.by_password("shed"))
    assert status == Outcome.NO_SERVICE
    assert "no service listens" in output


def test_a_broker_without_mqtt_5_leaves_two_causes(check, tmp_path):
    with start_broker(tmp_path, "amqtt") as broker:
        status, output = check({"port": broker.port}, "--wait", "1")
    assert status == Outcome.NO_SERVICE
    assert "either the service" in output


def test_a_running_agent_keeps_its_connection_and_its_names(check, closed, lab):
    agent = lab.agent_process("lab", "barn", {"hay": STEADY}, broker=closed.by_password("barn"))
    eventually(lambda: lab.states("lab").get("hay") == "inferred")
    log = agent.log.read_text()

    own = check(closed.by_password("barn"), "--wait", "60", name="barn", sensors={"hay": STEADY})
    status, output = check(closed.by_password("shed"), "--wait", "60", sensors={"hay": STEADY})
    assert own[0] == Outcome.OK
    assert status == Outcome.REFUSED
    assert "'hay' belongs to agent 'barn'" in output
    assert lab.get("/lab")["online"] == 1
    assert agent.log.read_text() == log
    assert "secret-of" not in log + lab.service.log.read_text()
