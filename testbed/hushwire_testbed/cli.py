"""The `hushwire` command."""

import importlib
import pkgutil

import click

from hushwire.cli import Commands
from hushwire_testbed import commands


class _LazyCommands(Commands):
    """Imports only the subcommand that was asked for, which keeps start-up quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(cls=_LazyCommands)
@click.version_option(package_name="hushwire")
def main() -> None:
    """Try hushwire on your own data, on synthetic fleets or in containers."""
