"""The systemd units and the config that `init` installs."""

import re
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest

from hushwire.config import checked
from hushwire_fusion.config import FusionConfig

ROOT = Path(__file__).parents[2]
AGENT_UNIT = ROOT / "sensor_agent/hushwire_agent/setup/hushwire-agent.service"
FUSION_UNIT = ROOT / "fusion_service/hushwire_fusion/setup/hushwire-fusion.service"


@pytest.mark.parametrize("uncommented", [False, True])
def test_the_services_config_fits_the_acl(uncommented):
    text = FUSION_UNIT.with_name("fusion.toml").read_text(encoding="utf-8")
    values = tomllib.loads(re.sub(r"^#(?=\S)", "", text, flags=re.MULTILINE) if uncommented else text)
    fusion = checked(FusionConfig, values, "sample")
    assert f"\nuser {fusion.broker.username}\n" in FUSION_UNIT.with_name("acl").read_text()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("unit", [AGENT_UNIT, FUSION_UNIT], ids=lambda unit: unit.name)
def test_systemd_accepts_the_unit_and_finds_it_hardened(unit, tmp_path):
    installed = tmp_path / unit.name
    installed.write_text(unit.read_text().replace("/opt/hushwire/bin", sysconfig.get_path("scripts")))
    verdict = subprocess.run(["systemd-analyze", "verify", installed], capture_output=True, text=True)
    assert unit.name not in verdict.stderr
    # An exposure of at most 2.5 out of 10; a unit with no hardening has 9.6.
    security = ["systemd-analyze", "security", "--offline=true", "--threshold=25", installed]
    assert subprocess.run(security, capture_output=True).returncode == 0


def test_the_service_starts_after_the_clock_has_been_set():
    assert re.search(r"^After=.*\btime-sync.target", FUSION_UNIT.read_text(), re.MULTILINE)


def test_the_agents_unit_leaves_the_sensors_in_reach():
    keys = {line.partition("=")[0] for line in AGENT_UNIT.read_text().splitlines()}
    assert "WatchdogSec" in keys
    assert keys.isdisjoint({"DeviceAllow", "DevicePolicy", "PrivateDevices", "PrivateUsers", "ProtectClock"})
