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
    from hushwire_fusion import server
    from hushwire_fusion.config import load_config

    log_to_stderr()
    server.serve(*load_config(config))


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("config", required=False, type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path, config: Path | None) -> None:
    """Copy the store that CONFIG names to FILE, while the service runs or not."""
    from hushwire_fusion.store.backup import back_up

    click.echo(f"Copied {back_up(_database(config), file)} to {file}")


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("config", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Discard what the store holds now.")
def restore(file: Path, config: Path | None, replace: bool) -> None:
    """Put the backup FILE into the store that CONFIG names. It refuses while a service uses that store."""
    from hushwire_fusion.store import backup

    click.echo(f"Restored {backup.restore(_database(config), file, replace=replace)} from {file}")


def _database(config: Path | None) -> str:
    from hushwire_fusion.config import load_config

    return load_config(config)[0].database_location()
