"""A broker, the service and some agents, all on this machine and over real MQTT."""

import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from hushwire.config import checked
from hushwire.errors import InputError
from hushwire_agent.config import AgentConfig
from hushwire_agent.runtime.loop import AgentLoop, Medium
from hushwire_testbed import brokers
from hushwire_testbed.client import Client
from hushwire_testbed.collision import collide
from hushwire_testbed.demo_setup import DemoSetup
from hushwire_testbed.processes import Child, python_command
from hushwire_testbed.toml import toml

SUMMARY_INTERVAL_S = 2.0


def run(
    setup: DemoSetup,
    *,
    port: int,
    seconds: float | None,
    stop: threading.Event,
    say: Callable[[str], None],
) -> None:
    """Run until `seconds` have passed or `stop` is set."""
    _check_free(port)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hushwire-")))
        broker = stack.enter_context(brokers.start_broker(folder))
        service = stack.enter_context(_start_service(folder, broker, port, setup))
        client = Client(port)
        agents = []
        for name, sensors in setup.agents.items():
            values = {"name": name, "broker": {"port": broker.port}, "state_dir": folder, "sensors": sensors}
            config = checked(AgentConfig, values | {"data_plan": setup.plans.get(name)}, f"the agent {name}")
            settings = setup.fleets[next(iter(config.fleets))]
            lossy = settings.mode == "events" and settings.channel == "collision"
            channel: Medium = partial(collide, capacity=settings.capacity) if lossy else list
            agents.append(stack.enter_context(running(AgentLoop(config, channel=channel))))
        say(f"Dashboard  {client.url}/\nREST       {client.url}/docs")
        say(f"Broker     {brokers.available()} on 127.0.0.1:{broker.port}\nCtrl-C stops the demo.\n")
        started = time.monotonic()
        left_s = seconds or float("inf")
        while left_s > 0 and not stop.wait(min(SUMMARY_INTERVAL_S, left_s)):
            broker.check()
            service.check()
            if not all(agent.is_alive() for agent in agents):
                raise RuntimeError("an agent stopped")
            elapsed_s = time.monotonic() - started
            say(f"{elapsed_s:4.0f} s  " + "\n        ".join(_summaries(client, setup)))
            left_s = (seconds or float("inf")) - elapsed_s


@contextmanager
def running(runner: AgentLoop) -> Iterator[threading.Thread]:
    thread = threading.Thread(target=runner.run, name=f"agent of {runner.agent.name}")
    thread.start()
    try:
        yield thread
    finally:
        runner.stop()
        thread.join()


def _check_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port} ({error.strerror}); choose another with --port"
        ) from error


def _start_service(folder: Path, broker: Child, port: int, setup: DemoSetup) -> Child:
    import uvicorn  # noqa: F401  # so that a missing extra is named here, and not in the child's log

    config = folder / "fusion.toml"
    fleets = {
        name: settings.model_dump(exclude_defaults=True) | {"sensors": setup.sensor_settings.get(name, {})}
        for name, settings in setup.fleets.items()
    }
    values = {"database": folder / "demo.db", "broker": {"port": broker.port}, "http": {"port": port}}
    config.write_text(toml(values | {"fleets": fleets}), encoding="utf-8")
    return start_service(config, port)


def start_service(config: Path, port: int, **secrets: str) -> Child:
    """The child sees only the HUSHWIRE_ variables given here, and never a real deployment's database."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("HUSHWIRE_")} | secrets
    command = python_command("hushwire_fusion.cli", "main", "serve", str(config))
    return Child(command, config.with_name("service.log"), port, env)


def _summaries(client: Client, setup: DemoSetup) -> Iterator[str]:
    """A line for each device, with its live values, and one for each fleet that no device is in.

    The user may add, rename and delete sensors and fleets while the demo runs.
    """
    fleets = {fleet["name"]: fleet for fleet in client.get("/v1/fleets")}
    quantities = [
        fleets.pop(name) for device in setup.devices for name in setup.agents[device] if name in fleets
    ]
    shown: dict[str, list[str]] = {device: [] for device in setup.devices}
    for fleet in quantities:
        for estimate in client.get(f"/v1/fleets/{fleet['name']}/estimates")["estimates"]:
            value = (
                estimate["state"]
                if estimate["value"] is None
                else f"{estimate['value']:.5g} {fleet['settings']['unit']}"
            )
            shown.setdefault(estimate["sensor"], []).append(f"{fleet['name']} {value}".strip())
    yield from (f"{device}: {', '.join(values) or 'connecting'}" for device, values in shown.items())
    if readings := sum(fleet["counters"]["readings"] for fleet in quantities):
        messages = sum(fleet["counters"]["messages"] for fleet in quantities)
        yield f"{readings:,} readings stored from {messages:,.0f} messages"
    yield from (_summary(client, fleet) for fleet in fleets.values())


def _summary(client: Client, fleet: dict[str, Any]) -> str:
    name, counters = fleet["name"], fleet["counters"]
    text = f"{name}: {fleet['online']} sensors"
    if fleet["mode"] == "events":
        if readings := counters["readings"]:
            text += f", {readings:,} readings stored from {counters['messages']:,.0f} messages"
        rounds = client.get(f"/v1/fleets/{name}/rounds?limit=2")["rounds"]
        if closed := [round_ for round_ in rounds if round_["closed"] and round_["threshold"] is not None]:
            text += f", round {closed[0]['epoch']} agreed on {closed[0]['threshold']:.3g}"
    elif points := client.get(f"/v1/fleets/{name}/signal?limit=100")["points"]:
        last = points[-1]
        text += f", signal {last['value']:.4g} ± {last['stderr']:.2g} from {last['packets']} sums"
    return text
