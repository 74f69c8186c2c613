"""`hushwire demo`."""

import signal
import threading
from pathlib import Path

import click

from hushwire.cli import PORT


@click.command("demo")
@click.option(
    "--data",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A recording to play at 20 rows a second, as one device or as a fleet in each mode.",
)
@click.option("--columns", help="The recording's columns to play, separated by commas.")
@click.option("--port", type=PORT, default=8000, show_default=True, help="For HTTP.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), help="Stop after this long.")
@click.option("--budget", type=float, default=0.1, show_default=True, help="The share of readings to send.")
@click.option("--capacity", type=int, help="Emulate a collision channel that takes this many packets a slot.")
def command(
    data: Path | None,
    columns: str | None,
    port: int,
    seconds: float | None,
    budget: float,
    capacity: int | None,
) -> None:
    """Run a broker, the service, some devices and a sums fleet on this machine."""
    from hushwire_testbed import demo, demo_setup

    if columns and not data:
        raise click.UsageError("--columns needs --data")
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    options: dict[str, object] = {"budget": budget}
    if capacity is not None:
        options |= {"channel": "collision", "capacity": capacity}
    setup = demo_setup.recorded(data, columns, options) if data else demo_setup.made_up(options)
    demo.run(setup, port=port, seconds=seconds, stop=stop, say=click.echo)
