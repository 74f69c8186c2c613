"""The `hushwire-agent` command."""

import signal
from pathlib import Path

import click

from hushwire.command import Commands, log_to_stderr

_config_argument = click.argument(
    "config", default="/etc/hushwire/agent.toml", type=click.Path(dir_okay=False, path_type=Path)
)


@click.group(cls=Commands)
@click.version_option(package_name="hushwire")
def main() -> None:
    """The hushwire sensor agent. CONFIG is /etc/hushwire/agent.toml unless given."""


@main.command()
@_config_argument
def run(config: Path) -> None:
    """Read the sensors and publish, until SIGTERM or Ctrl-C."""
    from hushwire.config import load
    from hushwire_agent.config import AgentConfig
    from hushwire_agent.runner import Runner

    log_to_stderr()
    runner = Runner(load(AgentConfig, config))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: runner.stop())
    runner.run()
