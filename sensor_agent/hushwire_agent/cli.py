"""The `hushwire-agent` command."""

import logging
import os
import signal
import sys
from pathlib import Path

import click

from hushwire.cli import PERIOD, PORT, Commands, force_option, log_to_stderr, root_option
from hushwire_agent.runtime.pool import share_heaps

DEFAULT_CONFIG = Path("/etc/hushwire/agent.toml")

_config_argument = click.argument(
    "config", default=DEFAULT_CONFIG, type=click.Path(dir_okay=False, path_type=Path)
)
_sysfs_option = click.option(
    "--sysfs",
    default="/sys",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    show_default=True,
    help="Where to look for sensors.",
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
@_sysfs_option
def check(config: Path, patience_s: int, sysfs: Path) -> None:
    """Try the broker and the service, read each sensor once, and list those that the config lacks.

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
    if config == DEFAULT_CONFIG and not os.path.lexists(config):
        check.survey(sysfs, None, click.echo)
        raise click.ClickException(f"there is no {config} yet; `hushwire-agent init` writes one")
    loaded = load(AgentConfig, config)
    check.survey(sysfs, loaded, click.echo)
    password = config.with_name("agent.password")
    if loaded.broker.password_file == password and not password.exists():
        raise click.ClickException(f"there is no {password} yet; `hushwire-agent join` writes it")
    raise SystemExit(check.check(loaded, click.echo, patience_s))


@main.command()
@click.argument("config", required=False, type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@click.option("--name", help="Unique among your devices. By default the earlier one, or the host name.")
@click.option("--broker", "host", metavar="HOST", help="The service's machine, if it is not this one.")
@click.option("--port", type=PORT, help="The broker's, if it is not the usual one.")
@click.option("--data-plan", help='A hard cap on traffic, such as "2 MB/month".')
@click.option(
    "--period",
    "period_s",
    type=PERIOD,
    help="Seconds between readings, in a fleet that is new. By default 10, or what the data plan can carry.",
)
@_sysfs_option
@force_option
@root_option
def init(
    config: Path | None,
    name: str | None,
    host: str | None,
    port: int | None,
    data_plan: str | None,
    period_s: float | None,
    sysfs: Path,
    force: bool,
    root: Path,
) -> None:
    """Set this device up for the sensors that it has: config, systemd unit, account and fleets.

    Run again with --force, it adds new sensors, and keeps the config's own sensors and settings.
    With CONFIG, write only that file, for a broker that needs no account.
    """
    from hushwire.machine import Machine
    from hushwire_agent.setup.device import CONFIG, Device, default_name

    name = name or default_name(config or root / CONFIG)
    device = Device(name, sysfs, host, port, data_plan, period_s)
    if config:
        device.write_config(Machine(config, click.echo), config, force=force)
    else:
        device.install(Machine(root, click.echo), force=force)


@main.command()
@force_option
@root_option
def join(force: bool, root: Path) -> None:
    """Take the line that `hushwire-fusion add-agent` printed, on standard input, and start the agent."""
    from hushwire.machine import Credentials, Machine
    from hushwire_agent.setup import device

    machine = Machine(root, click.echo)
    line = click.prompt("Paste the line", hide_input=True) if sys.stdin.isatty() else sys.stdin.read()
    device.join(machine, Credentials.decode(line), force=force)
