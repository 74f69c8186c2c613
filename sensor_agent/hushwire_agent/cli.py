"""The `hushwire-agent` command."""

import logging
import os
import signal
from pathlib import Path

import click

from hushwire.cli import Commands, log_to_stderr
from hushwire_agent.runtime.pool import share_heaps

DEFAULT_CONFIG = Path("/etc/hushwire/agent.toml")

_config_argument = click.argument(
    "config", default=DEFAULT_CONFIG, type=click.Path(dir_okay=False, path_type=Path)
)


@click.group(cls=Commands)
@click.version_option(package_name="hushwire")
def main() -> None:
    """The hushwire sensor agent. CONFIG is /etc/hushwire/agent.toml unless given."""
    # Otherwise importing numpy starts a thread for each core, and the agent has no work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    share_heaps()


@main.command()
@_config_argument
def run(config: Path) -> None:
    """Read the sensors and publish, until SIGTERM or Ctrl-C."""
    from hushwire.config import load
    from hushwire_agent.config import AgentConfig
    from hushwire_agent.runtime.loop import AgentLoop
    from hushwire_agent.runtime.systemd import Watchdog

    log_to_stderr()
    runner = AgentLoop(load(AgentConfig, config), alive=Watchdog().alive)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: runner.stop())
    runner.run()


@main.command()
@_config_argument
@click.option(
    "--wait",
    "patience_s",
    default=10,
    type=click.IntRange(1, 600),
    show_default=True,
    help="Seconds to wait for the service.",
)
@click.option(
    "--sysfs",
    default="/sys",
    type=click.Path(file_okay=False, path_type=Path),
    show_default=True,
    help="Where to look for sensors.",
)
def check(config: Path, patience_s: int, sysfs: Path) -> None:
    """List this machine's sensors, read each once, and try the broker and the service.

    \b
    Exit status:
      0  all is well
      1  there is no usable config
      3  a sensor cannot be read
      4  the broker cannot be used: address, TLS or password
      5  the broker's ACL is in the way
      6  no service answers
      7  the service refuses the fleet's or a sensor's name
    """
    from hushwire.config import load
    from hushwire_agent import check
    from hushwire_agent.config import AgentConfig

    logging.getLogger("hushwire").setLevel(logging.ERROR)  # the report gives each cause itself
    check.survey(sysfs, click.echo)
    click.echo()
    if config == DEFAULT_CONFIG and not os.path.lexists(config):
        raise click.ClickException(f"there is no {config} yet; start from sensor_agent/agent.example.toml")
    raise SystemExit(check.check(load(AgentConfig, config), click.echo, patience_s))
