"""The subcommands of `hushwire-fusion` that set a machine up. Only credentials go to standard output."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hushwire.cli import DEFAULT_PERIOD_S, PERIOD, PORT, force_option, root_option

if TYPE_CHECKING:
    from hushwire.machine import Credentials, Machine

_say = partial(click.echo, err=True)
_tls_port_option = click.option(
    "--tls-port", default=8883, type=PORT, show_default=True, help="The port to open for TLS."
)


def _machine(root: Path) -> "Machine":
    from hushwire.machine import Machine

    return Machine(root, _say)


@click.command()
@click.option("--broker-port", default=1883, type=PORT, show_default=True)
@click.option("--http-port", default=8000, type=PORT, show_default=True)
@click.option("--no-broker", is_flag=True, help="Leave Mosquitto alone, and start nothing.")
@force_option
@root_option
def init(broker_port: int, http_port: int, no_broker: bool, force: bool, root: Path) -> None:
    """Set up Mosquitto and the service on this machine, and start them.

    Mosquitto then refuses clients without an account.
    """
    from hushwire_fusion.setup import hub

    hub.init(_machine(root), broker_port, http_port, with_broker=not no_broker, force=force)


def _account_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        root_option,
        click.option("--force", is_flag=True, help="Replace the account's password."),
        click.option("--keep-password", is_flag=True, help="For an account that exists."),
        _tls_port_option,
        click.option("--address", help="This machine as the device dials it. Opens the broker, over TLS."),
        click.option(
            "--period",
            "period_s",
            default=DEFAULT_PERIOD_S,
            type=PERIOD,
            show_default=True,
            help="Seconds between readings, in a fleet that is new.",
        ),
        click.option("--fleet", "fleets", multiple=True, metavar="NAME=UNIT", help="Set up if missing."),
        click.argument("name"),
    ):
        command = option(command)
    return command


def _add(name: str, fleets: list[str], period_s: float, root: Path, **options: Any) -> "Credentials | None":
    from hushwire.config import checked
    from hushwire.machine import Credentials
    from hushwire_fusion.config import FusionConfig
    from hushwire_fusion.setup.hub import Hub

    checked(Credentials, {"name": name, "password": ""}, repr(name))
    pairs = (fleet.partition("=") for fleet in fleets)
    tables = {fleet: {"unit": unit, "period_s": period_s} for fleet, _, unit in pairs}
    wanted = checked(FusionConfig, {"fleets": tables}, "--fleet").fleets
    return Hub(_machine(root)).add(name, wanted, **options)


@click.command()
@_account_options
def add_agent(**options: Any) -> None:
    """Give an agent its account and fleets, and print its credentials as one line."""
    if credentials := _add(is_agent=True, **options):
        _say("On the agent's machine, run `hushwire-agent join` and paste this secret line:")
        click.echo(credentials.encode())


@click.command()
@_account_options
def add_device(**options: Any) -> None:
    """Give a smart plug or the like an account that can send only its own plain numbers."""
    if credentials := _add(is_agent=False, **options):
        _say(
            f"It publishes on hw/FLEET/v/{credentials.name}/SENSOR, as {credentials.name} with the password:"
        )
        click.echo(credentials.password)


@click.command()
@click.argument("addresses", nargs=-1, required=True)
@_tls_port_option
@force_option
@root_option
def tls(addresses: list[str], tls_port: int, force: bool, root: Path) -> None:
    """Open the broker to the network, with a certificate for these host names and IP addresses."""
    from hushwire_fusion.setup.hub import Hub

    Hub(_machine(root)).broker.open_to(addresses, tls_port, force=force)


@click.command()
@click.argument("name")
@click.argument("addresses", nargs=-1)
@click.option(
    "--folder",
    default=".",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="In place of the current one.",
)
@force_option
def certify(name: str, addresses: list[str], folder: Path, force: bool) -> None:
    """Write NAME.key and NAME.crt here, signed by ca.key and ca.crt, which are made if missing.

    NAME is 'broker' or an agent's name. ADDRESSES, for the broker alone, are those that agents dial.
    """
    from hushwire_fusion.setup import certificates

    _machine(folder).write(certificates.certify(folder, name, addresses), force=force)


ALL = (init, add_agent, add_device, tls, certify)
