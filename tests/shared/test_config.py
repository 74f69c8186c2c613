import pytest
from click.testing import CliRunner

from hushwire_agent.cli import main as agent
from hushwire_fusion.cli import main as fusion

SENSOR = '\n[sensors.t]\nkind = "synthetic"\n'


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        (agent, "fleet = ", "not valid TOML"),
        (agent, SENSOR, "fleet: this key is required"),
        (agent, 'fleet = "a/b"' + SENSOR, "fleet: a name is 1 to 64"),
        (agent, 'fleet = "f"\nbroker.password = "hunter2"' + SENSOR, "broker.password: unknown key"),
        (agent, 'fleet = "f"\n[sensors.t]\nkind = "w2"', "'w2'"),
        (agent, 'fleet = "f"\ndata_plan = "2 MB"' + SENSOR, "is not a plan such as"),
        (agent, 'fleet = "f"\ndata_plan = "1 kB/day"' + SENSOR, "the smallest that would do is"),
        (
            agent,
            'fleet = "f"' + SENSOR + '[sensors.u]\nkind = "w1"\nsensor = "t"',
            "already has a sensor named 't'",
        ),
        (fusion, "database = 'mysql://u:hunter2@h/d'", "SQLite file or a postgresql:// URL"),
        (fusion, "database = '/no/such/folder/x.db'", "cannot open the database"),
    ],
)
def test_a_bad_config_gets_its_cause_and_keeps_its_secrets(tmp_path, command, text, cause):
    path = tmp_path / "config.toml"
    path.write_text(text)
    result = CliRunner().invoke(command, ["run" if command is agent else "serve", str(path)])
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    assert cause in result.output
    assert "hunter2" not in result.output


def test_a_missing_config_is_named(tmp_path):
    result = CliRunner().invoke(agent, ["run", str(tmp_path / "absent.toml")])
    assert "absent.toml: No such file" in result.output
