"""`hushwire testbed`."""

import dataclasses
import json
import signal
import time
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import click

from hushwire.cli import PORT

if TYPE_CHECKING:
    from hushwire_testbed.containers.audit import EventsAudit, SumsAudit

_name_option = click.option(
    "--name", default="hushwire-testbed", show_default=True, help="Tells one testbed from another."
)
_AGENTS, _SENSORS = click.IntRange(1, 100), click.IntRange(1, 200)


@click.group("testbed")
def command() -> None:
    """Run the fleets in containers, break them, and check what the service kept."""


@command.command(context_settings={"show_default": True})
@_name_option
@click.option("--agents", type=_AGENTS, default=3, help="Containers in the events fleet.")
@click.option("--sensors", type=_SENSORS, default=8, help="Sensors on each of them.")
@click.option("--sums-agents", type=_AGENTS, default=3, help="Containers in the sums fleet.")
@click.option("--sums-sensors", type=_SENSORS, default=20, help="Sensors on each of them.")
@click.option("--port", type=PORT, default=8000, help="For HTTP, on 127.0.0.1.")
@click.option("--base-image", envvar="HUSHWIRE_BASE_IMAGE", help="In place of the official Debian image.")
@click.option("--source", type=click.Path(file_okay=False, path_type=Path), help="The clone to build from.")
def up(
    name: str,
    agents: int,
    sensors: int,
    sums_agents: int,
    sums_sensors: int,
    port: int,
    base_image: str | None,
    source: Path | None,
) -> None:
    """Build the images from a clone and start the containers. Run again, it resizes and keeps history."""
    from hushwire_testbed.containers import images
    from hushwire_testbed.containers.stack import Size, Stack

    clone = images.find_clone(source)
    stack = Stack(name)
    tags = images.build(stack.engine, clone, base_image, click.echo)
    click.echo(f"Starting a broker, the service and {agents + sums_agents} agents")
    stack.up(tags, {"events": Size(agents, sensors), "sums": Size(sums_agents, sums_sensors)}, port)
    click.echo(f"Dashboard  {stack.client().url}/\nToken      docker exec {name}-fusion-1 cat token")


@command.command(context_settings={"show_default": True})
@_name_option
@click.option("--faults", type=click.IntRange(1, 1000), help="How many. By default, each kind once.")
@click.option("--fault-seconds", type=click.FloatRange(1, 600), default=5.0, help="How long each lasts.")
@click.option("--seed", type=int, default=0, help="Picks their order and the agents that suffer them.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, and progress to stderr.")
def chaos(name: str, faults: int | None, fault_seconds: float, seed: int, as_json: bool) -> None:
    """Kill, pause and cut off containers, then compare history with what the agents read.

    Fails if a reading was lost, a value in history is wrong or a fleet did not recover.
    """
    from hushwire_testbed.containers import audit, chaos
    from hushwire_testbed.containers.service import Service
    from hushwire_testbed.containers.stack import Stack

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    stack = Stack(name)
    client = stack.client()
    stack.await_health()
    service, start_s, outcomes = Service(client), time.time(), []
    click.echo(f"{'Fault':<42}{'events':>8}{'sums':>8}   (seconds to recover)", err=as_json)
    count = faults or len(chaos.SCENARIOS)
    for outcome in chaos.run(stack, service, Random(seed), faults=count, fault_s=fault_seconds):
        outcomes.append(outcome)
        times = ("never" if time_s is None else f"{time_s:.1f}" for time_s in outcome[1:])
        click.echo(f"{outcome.fault:<42}" + "".join(f"{text:>8}" for text in times), err=as_json)
    events, sums = audit.audit(stack, service, start_s, time.time())
    if as_json:
        report = {
            "faults": [outcome._asdict() for outcome in outcomes],
            "events": dataclasses.asdict(events) | {"saved": events.saved},
            "sums": dataclasses.asdict(sums) | {"saved": sums.saved},
        }
        click.echo(json.dumps(report, indent=2))
    else:
        click.echo(_summary(events, sums))
    if events.lost or events.violations:
        raise click.ClickException(f"{events.lost} readings were lost and {events.violations} values wrong")
    if stuck := [outcome.fault for outcome in outcomes if None in outcome]:
        raise click.ClickException(f"a fleet did not recover from: {'; '.join(stuck)}")


@command.command()
@_name_option
def down(name: str) -> None:
    """Remove the testbed's containers, networks and volumes. The images stay, for the next `up`."""
    from hushwire_testbed.containers.stack import Stack

    count = Stack(name).down()
    click.echo(f"Removed {count} containers, networks and volumes" if count else f"There is no {name}")


def _summary(events: "EventsAudit", sums: "SumsAudit") -> str:
    saved = {
        fleet: f"{fleet.saved:.1%} ({fleet.messages:,} messages for {fleet.readings:,} readings)"
        for fleet in (events, sums)
    }
    error = "unknown" if sums.error is None else f"{sums.error:.3g} RMS"
    return f"""
Events
  messages saved    {saved[events]}
  exact in history  {events.exact:,} readings
  forfeited         {events.forfeited:,}, in the last second before a kill
  readings lost     {events.lost:,}
  wrong values      {events.violations:,}
Sums
  messages saved    {saved[sums]}
  error             {error}
  slots solved      {sums.solved:,} of {sums.slots:,}, {sums.covered:,} of them within 3 standard errors"""
