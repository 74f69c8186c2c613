"""The `hushwire-fusion` command."""

from pathlib import Path

import click

from hushwire.cli import Commands, log_to_stderr
from hushwire_fusion.setup import commands as setup_commands


@click.group(cls=Commands)
@click.version_option(package_name="hushwire")
def main() -> None:
    """The hushwire fusion service."""


for command in setup_commands.ALL:
    main.add_command(command)


@main.command()
@click.argument("config", required=False, type=click.Path(dir_okay=False, path_type=Path))
def serve(config: Path | None) -> None:
    """Ingest from the broker, and serve REST and the dashboard.

    Without CONFIG: a broker on 127.0.0.1:1883, hushwire.db in this folder, and http://127.0.0.1:8000.
    """
    from hushwire.config import load
    from hushwire_fusion import server
    from hushwire_fusion.config import FusionConfig

    log_to_stderr()
    server.serve(load(FusionConfig, config) if config else FusionConfig())
