"""The manual's examples run, its configs load, and its links and commands exist."""

import re
import shutil
import subprocess
import tomllib
from typing import get_args

import click
import pytest
from click.testing import CliRunner

from hushwire.config import checked
from hushwire.mqtt.connect import BrokerConfig
from hushwire.settings import FleetSettings
from hushwire_agent import cli as agent_cli
from hushwire_agent.config import AgentConfig
from hushwire_agent.sources import SourceConfig
from hushwire_fusion import cli as fusion_cli
from hushwire_fusion.config import FusionConfig, HttpConfig, Limits, OutputConfig, RepublishConfig
from hushwire_fusion.store.sensor_settings import SensorSettings
from hushwire_testbed import cli as testbed_cli
from tests.support.manual import PAGES, ROOT, blocks
from tests.support.rig import Rig, eventually

PROGRAMS = {
    "hushwire": testbed_cli.main,
    "hushwire-agent": agent_cli.main,
    "hushwire-fusion": fusion_cli.main,
}


def code_in_manual():
    """Each code block and each span in backticks, on lines of its own."""
    spans = [
        re.findall(r"```(?:sh|toml)\n(.*?)```|```.*?```|`(.*?)`", p.read_text(), re.DOTALL) for p in PAGES
    ]
    return "\n".join(block or span.replace("\n", " ") for page in spans for block, span in page)


def examples(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(blocks(page, language))
    ]


@pytest.mark.parametrize("text", examples("toml"))
def test_a_config_loads(text):
    values = tomllib.loads(text)
    config = checked(AgentConfig if "sensors" in values else FusionConfig, values, "the manual")
    assert values.keys() <= config.model_fields_set


# The example of python.md needs a service, and runs in tests/agent/test_embedded.py.
@pytest.mark.parametrize("code", [each for each in examples("python") if "python.md" not in each.id])
def test_a_python_example_prints_what_its_comments_say(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on the PATH")
def test_the_rest_page_s_requests_succeed_and_it_names_every_route(tmp_path):
    scripts = [script for script in blocks("docs/rest.md", "sh") if "/stream" not in script]
    with Rig(tmp_path) as rig:
        for fleet, sensor in (("greenhouse", "north-wall"), ("meters", "main")):
            rig.fleet(fleet, period_s=60)
            rig.agent_thread(fleet, "pi", {sensor: {"kind": "synthetic"}})
        eventually(lambda: rig.states("greenhouse") and rig.states("meters"))
        for script in scripts:
            script = script.replace("localhost:8000", rig.url).replace("curl ", "curl -sS --fail-with-body ")
            script = script.replace("2027-01-01", rig.get("/greenhouse")["origin"][:10])
            done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
        routes = rig.http.get("/openapi.json").json()["paths"]
    assert len(scripts) >= 3
    named = re.findall(r"[…/][\w/{}]*", (ROOT / "docs/rest.md").read_text())
    assert routes.keys() <= {route.replace("…", "/v1/fleets/{fleet}") for route in named}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], path


def test_every_option_of_a_command_that_is_shown_exists():
    command = rf"(?:^|/)({'|'.join(PROGRAMS)}) ((?:testbed )?[a-z][a-z-]+)([^#\n]*)"
    shown = re.findall(command, code_in_manual(), re.MULTILINE)
    for program, name, arguments in shown:
        usage = CliRunner().invoke(PROGRAMS[program], [*name.split(), "--help"])
        assert usage.exit_code == 0, (program, name)
        assert all(option in usage.output for option in re.findall(r"--[a-z-]+", arguments)), arguments
    assert {program for program, _, _ in shown} == PROGRAMS.keys()


def test_every_command_is_documented():
    commands = {name for group in PROGRAMS.values() for name in group.list_commands(click.Context(group))}
    assert commands <= set(re.findall(r"[\w-]+", code_in_manual()))


def test_every_key_is_documented():
    sources = get_args(get_args(SourceConfig)[0])
    outputs = get_args(get_args(OutputConfig)[0])
    tables = [FleetSettings, SensorSettings, HttpConfig, Limits, RepublishConfig, BrokerConfig]
    models = [FusionConfig, AgentConfig, *tables, *sources, *outputs]
    keys = {key for model in models for key in model.model_fields}
    assert keys <= set(re.findall(r"\w+", code_in_manual()))
