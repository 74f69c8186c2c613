"""The set-up commands under a temporary root, with a real Mosquitto and service."""

import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from hushwire.config import load
from hushwire.machine import Credentials
from hushwire_agent import cli as agent_cli
from hushwire_agent.config import AgentConfig
from hushwire_agent.embedded import EmbeddedAgent
from hushwire_fusion import cli as fusion_cli
from hushwire_testbed.demo import start_service
from hushwire_testbed.processes import Child, free_port
from tests.support.closed_broker import missing_programs
from tests.support.manual import ROOT
from tests.support.rig import eventually

pytestmark = pytest.mark.skipif(bool(missing_programs()), reason=f"needs {', '.join(missing_programs())}")

BME280 = {"in_temp_input": 21500, "in_humidityrelative_input": 48250, "in_pressure_input": 101.325}
READINGS = {"temperature": ("°C", 21.5), "humidity": ("%", 48.25), "pressure": ("kPa", 101.325)}


def invoke(cli, *arguments, error=None, stdin=None):
    result = CliRunner().invoke(cli.main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == bool(error), result.output
    assert (error or "") in result.output
    return result.stdout


def contents(root):
    return {path: path.read_bytes() for path in (root / "etc").rglob("*") if path.is_file()}


def add_files(folder, files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def add_bme280(sysfs, number):
    chip = sysfs / f"devices/1-007{6 + number}/iio:device{number}"
    add_files(chip, BME280 | {"name": "bme280"})
    (sysfs / "bus/iio/devices").mkdir(parents=True, exist_ok=True)
    (sysfs / "bus/iio/devices" / chip.name).symlink_to(chip)


@pytest.fixture
def sysfs(tmp_path):
    add_bme280(tmp_path / "sys", 0)
    return tmp_path / "sys"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with ExitStack() as hub:
        hub.root, port, http_port = tmp_path_factory.mktemp("hub"), free_port(), free_port()
        invoke(fusion_cli, "init", "--root", hub.root, "--broker-port", port, "--http-port", http_port)
        command = ["mosquitto", "-c", str(hub.root / "etc/mosquitto/mosquitto.conf")]
        hub.broker = hub.enter_context(Child(command, hub.root / "broker.log", port))
        hub.enter_context(start_service(hub.root / "etc/hushwire/fusion.toml", http_port))
        url = f"http://127.0.0.1:{http_port}/v1/fleets"
        hub.http = hub.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))
        yield hub


def assert_delivers(hub, root, name):
    def values(fleet):
        estimates = hub.http.get(fleet + "/estimates").json()["estimates"]
        return [each["value"] for each in estimates if each["sensor"].startswith(name)]

    with EmbeddedAgent(root / "etc/hushwire/agent.toml"):
        for fleet, (unit, value) in READINGS.items():
            eventually(lambda fleet=fleet, value=value: values(fleet) == [value])
            assert hub.http.get(fleet).json()["settings"]["unit"] == unit
    for path, text in (contents(root) | contents(hub.root)).items():
        if "password" in path.name or b"PRIVATE KEY" in text:
            assert not path.stat().st_mode & 0o007, path


def test_a_pi_with_the_service_needs_one_command_for_its_agent(hub, sysfs):
    init = ("init", "--name", "shed", "--period", 0.2, "--sysfs", sysfs, "--root", hub.root)
    invoke(agent_cli, *init)
    hub.broker.process.send_signal(signal.SIGHUP)
    assert_delivers(hub, hub.root, "shed")

    before = contents(hub.root)
    invoke(agent_cli, *init, "--data-plan", "2 MB/month", error="--force")
    invoke(fusion_cli, "init", "--root", hub.root)
    invoke(fusion_cli, "add-agent", "shed", "--root", hub.root, error="the account shed exists")
    invoke(fusion_cli, "add-agent", "hushwire", "--force", "--root", hub.root, error="service's own")
    invoke(fusion_cli, "add-agent", "a\nuser b", "--root", hub.root, error="a name is")
    invoke(fusion_cli, "add-agent", "x", "--fleet", "pressure=hPa", "--root", hub.root, error="is in kPa")
    assert contents(hub.root) == before

    invoke(agent_cli, *init, "--data-plan", "2 MB/month", "--force")
    config = hub.root / "etc/hushwire/agent.toml"
    assert load(AgentConfig, config).data_plan == "2 MB/month"
    assert contents(hub.root) == before | {config: config.read_bytes(), Path(f"{config}.old"): before[config]}


def test_a_remote_pi_joins_over_tls_by_the_commands_that_it_is_told(hub, sysfs, tmp_path):
    remote = ("--broker", "127.0.0.1", "--port", free_port(), "--data-plan", "20 MB/day", "--period", 0.2)
    told = invoke(agent_cli, "init", "--name", "barn", *remote, "--sysfs", sysfs, "--root", tmp_path)
    request = told.partition("/hushwire-fusion ")[2].partition("\n")[0].replace("'", "").split()
    line = invoke(fusion_cli, *request, "--root", hub.root)
    other = Credentials(name="shed", password="x").encode()
    invoke(agent_cli, "join", "--root", tmp_path, stdin=line[:-30], error="not the whole line")
    invoke(agent_cli, "join", "--root", tmp_path, stdin=other, error="are for shed")
    invoke(agent_cli, "join", "--root", tmp_path, stdin=line)

    invoke(fusion_cli, "add-agent", "far", "--address", "hub.test", "--root", hub.root, error="tls --force")
    renewal = ("tls", "hub.test", "127.0.0.1", "--tls-port", remote[3], "--root", hub.root)
    invoke(fusion_cli, *renewal, error="--force")
    authority = hub.root / "etc/hushwire/authority"
    mislaid = authority.rename(tmp_path / "mislaid")
    invoke(fusion_cli, *renewal, "--force", error="its key is not in")
    mislaid.rename(authority)
    invoke(fusion_cli, *renewal, "--force")
    # The test's broker stays on loopback.
    tls = hub.root / "etc/mosquitto/conf.d/hushwire-tls.conf"
    tls.write_text(tls.read_text().replace(f"listener {remote[3]}", f"listener {remote[3]} 127.0.0.1"))
    hub.broker.stop()
    hub.broker.start()
    assert_delivers(hub, tmp_path, "barn")


def test_a_device_gets_no_rights_of_an_agent_until_it_is_made_one(hub):
    acl = hub.root / "etc/mosquitto/hushwire/acl"
    invoke(fusion_cli, "add-device", "lamp", "--root", hub.root)
    assert "lamp" not in acl.read_text()
    assert invoke(fusion_cli, "add-agent", "lamp", "--keep-password", "--root", hub.root) == ""
    assert "\nuser lamp\n" in acl.read_text()


def test_a_broker_that_has_other_uses_is_left_alone(tmp_path):
    add_files(tmp_path / "etc/mosquitto/conf.d", {"house.conf": "allow_anonymous true"})
    before = contents(tmp_path)
    invoke(fusion_cli, "init", "--root", tmp_path, error="house.conf sets allow_anonymous")
    assert contents(tmp_path) == before
    invoke(fusion_cli, "init", "--root", tmp_path, "--no-broker")
    assert [path.name for path in (tmp_path / "etc/mosquitto").rglob("*.*") if path.is_file()] == [
        "house.conf"
    ]


def test_an_upgrade_keeps_config_and_passwords_and_says_whom_to_admit(tmp_path):
    add_files(tmp_path / "etc/hushwire", {"fusion.toml": "retention_days = 9", "fusion.password": "old"})
    own = tmp_path / "etc/mosquitto/hushwire"
    add_files(own, {"acl": "pattern write hw/+/s/+", "passwords": "shed:hash\nhushwire:hash"})
    before = contents(tmp_path)
    invoke(fusion_cli, "init", "--root", tmp_path, error="--force")
    assert contents(tmp_path) == before
    result = CliRunner().invoke(fusion_cli.main, ["init", "--root", str(tmp_path), "--force"])
    assert "add-agent shed --keep-password" in result.output
    assert (own / "acl.old").read_bytes() == before.pop(own / "acl")
    assert before.items() <= contents(tmp_path).items()


def test_a_config_alone_names_each_sensor_once(sysfs, tmp_path):
    add_bme280(sysfs, 1)
    add_files(sysfs / "class/thermal/thermal_zone0", {"type": "cpu-thermal", "temp": 50000})
    add_files(sysfs / "class/hwmon/hwmon0", {"name": "cpu_thermal", "temp1_input": 50000})
    told = invoke(agent_cli, "init", tmp_path / "agent.toml", "--name", "x" * 50, "--sysfs", sysfs)
    fleets = load(AgentConfig, tmp_path / "agent.toml").fleets
    assert {fleet: len(each) for fleet, each in fleets.items()} == {
        "temperature": 3,
        "humidity": 2,
        "pressure": 2,
    }
    assert "/v1/fleets/humidity" in told


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--broker", "hub.test", "--sysfs", "/nonexistent"], "Check the wiring"),
        ([], "hushwire-fusion init"),
        (["--broker", "hub.test", "--data-plan", "lots"], "lots"),
        (["--broker", "hub.test", "--name", 'a"b'], "a name is"),
    ],
)
def test_a_mistake_writes_nothing(sysfs, tmp_path, options, cause):
    invoke(agent_cli, "init", "--sysfs", sysfs, "--root", tmp_path, *options, error=cause)
    assert contents(tmp_path) == {}


def test_the_wheel_holds_every_file_that_is_installed(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        held = set(wheel.namelist())
    shipped = [path for path in ROOT.glob("*/hushwire_*/setup/*") if path.is_file()]
    assert {path.suffix for path in shipped} >= {".service", ".toml", ".conf", ".acl"}
    assert {"/".join(path.parts[-3:]) for path in shipped} <= held


def test_a_second_init_adds_new_sensors_and_keeps_what_was_written_by_hand(sysfs, tmp_path):
    init = ("init", "--name", "barn", "--broker", "hub.test", "--sysfs", sysfs, "--root", tmp_path)
    invoke(agent_cli, *init, "--data-plan", "2 MB/month")
    path = tmp_path / "etc/hushwire/agent.toml"
    door = 'door = { fleet = "doors", kind = "file", path = "/door", words = { "a jar" = 1, shut = 0 } }\n'
    edited = path.read_text().replace("#sync_s = 60", "sync_s = 9").replace("barn-bme280-temp", '"air.1"')
    path.write_text(edited.replace('channel = "pressure"', 'channel = "pressure", scale = 10') + door)
    before = load(AgentConfig, path)

    add_files(sysfs / "bus/w1/devices/28-01", {"w1_slave": ""})
    told = invoke(agent_cli, *init, "--force")
    after = load(AgentConfig, path)
    assert after.sensors.pop("barn-28-01").id == "28-01"
    assert after == before
    assert list(after.fleets) == list(before.fleets)
    assert "--fleet humidity=% --fleet pressure= --fleet 'temperature=°C' --fleet doors= " in told

    path.write_text(path.read_text().replace("sync_s = 9", "snyc_s = 9"))
    invoke(agent_cli, *init, "--force", error="snyc_s")
    invoke(agent_cli, *init, "--force", "--name", "clone")
    assert all(name.startswith("clone-") for name in load(AgentConfig, path).sensors)


@pytest.mark.parametrize(
    "text",
    [
        'name = "barn"\n[broker]\nhost = "hub.test"\nport = 1884',
        'name = "barn"\n[broker]\nusername = "barn"',
        "sync_s = 9",
    ],
)
def test_a_config_alone_keeps_what_was_written_by_hand(sysfs, tmp_path, text):
    path = tmp_path / "agent.toml"
    path.write_text(f'{text}\n[sensors]\ndoor = {{ fleet = "doors", kind = "file", path = "/door" }}')
    before = load(AgentConfig, path).model_dump(exclude={"name", "sensors"})
    invoke(agent_cli, "init", path, "--name", "barn", "--sysfs", sysfs, "--force")
    after = load(AgentConfig, path)
    assert after.model_dump(exclude={"name", "sensors"}) == before
    assert set(after.fleets) == {"doors", *READINGS}

    invoke(agent_cli, "init", path, "--sysfs", sysfs, "--force", "--broker", "other.test")
    moved = load(AgentConfig, path)
    assert (moved.broker.host, moved.name, moved.sensors) == ("other.test", "barn", after.sensors)


def test_a_fleet_table_that_the_service_skips_stops_no_command(tmp_path):
    add_files(tmp_path / "etc/hushwire", {"fusion.toml": "[fleets.barn]\nbudgte = 0.2"})
    invoke(fusion_cli, "init", "--root", tmp_path)
    invoke(fusion_cli, "add-agent", "shed", "--root", tmp_path)


@pytest.mark.parametrize(
    ("options", "period_s"),
    [
        ([], 10),
        (["--data-plan", "20 MB/month"], 10),
        (["--data-plan", "100 messages/day"], 10),
        (["--data-plan", "2 MB/month"], 60),
        (["--data-plan", "200 kB/month"], 180),
        (["--data-plan", "2 MB/month", "--period", 5], 5),
    ],
)
def test_the_period_is_one_that_the_plan_can_carry(sysfs, tmp_path, options, period_s):
    told = invoke(agent_cli, "init", "--broker", "hub.test", "--sysfs", sysfs, "--root", tmp_path, *options)
    assert f" --period {period_s} " in told


def test_check_before_join_names_the_missing_step(sysfs, tmp_path):
    invoke(agent_cli, "init", "--broker", "hub.test", "--sysfs", sysfs, "--root", tmp_path)
    add_files(sysfs / "bus/w1/devices/28-01", {"w1_slave": ""})
    config = tmp_path / "etc/hushwire/agent.toml"
    told = invoke(agent_cli, "check", config, "--sysfs", sysfs, error="`hushwire-agent join` writes it")
    assert f'{{ kind = "w1", sysfs = "{sysfs}", id = "28-01" }}' in told
    assert "bme280" not in told


def test_a_fleet_that_keeps_another_period_is_named(hub):
    request = ["--fleet", "wind=m/s", "--root", str(hub.root)]
    invoke(fusion_cli, "add-agent", "mast", "--period", 5, *request)
    result = CliRunner().invoke(fusion_cli.main, ["add-agent", "roof", "--period", "60", *request])
    assert "the fleet wind exists, and is still read every 5 s, not 60" in result.output
