"""A broker, the service and one fleet in each mode, all on this machine and over real MQTT."""

import os
import re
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
from hushwire.settings import FleetSettings
from hushwire.tables import Doubt, read_recording
from hushwire_agent.config import AgentConfig
from hushwire_agent.runtime.loop import AgentLoop, Medium
from hushwire_testbed import brokers
from hushwire_testbed.client import Client
from hushwire_testbed.collision import collide
from hushwire_testbed.processes import Child, python_command

PERIOD_S = 0.05
SUMMARY_INTERVAL_S = 2.0
MOST_SENSORS = 500

Sensors = dict[str, dict[str, Any]]
"""Each sensor's source, as an agent's config gives it."""


def synthetic_sensors() -> tuple[Sensors, Sensors]:
    """For events, rooms that each go their own way; for sums, many probes on one signal."""
    rooms = {f"room-{i:02}": {"kind": "synthetic", "seed": i, "sensor_seed": i} for i in range(1, 25)}
    probe = {"kind": "synthetic", "period_slots": 120, "spread": 0.05, "noise": 0.002}
    probes = {f"probe-{i:02}": probe | {"sensor_seed": i} for i in range(1, 61)}
    return rooms, probes


def recorded_sensors(path: Path, columns: list[str] | None) -> Sensors:
    try:
        names = read_recording(path, columns=columns).names
    except Doubt as doubt:
        if doubt.option == "columns":
            raise
        raise InputError(doubt.advising("Change the file, or try it with `hushwire replay`")) from doubt
    if len(names) > MOST_SENSORS:
        raise InputError(f"{path} has {len(names)} sensors and the demo plays {MOST_SENSORS}; use --columns")
    sensors: Sensors = {}
    for number, column in enumerate(names, 1):
        name = re.sub(r"[^A-Za-z0-9_.-]+", "_", column).strip("_.-")[:56] or "sensor"
        sensors[f"{name}.{number}" if name in sensors else name] = {
            "kind": "csv",
            "path": path,
            "column": column,
        }
    return sensors


def run(
    fleets: dict[str, tuple[FleetSettings, Sensors]],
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
        service = stack.enter_context(_start_service(folder, broker, port))
        client = Client(port)
        agents = []
        for fleet, (settings, sensors) in fleets.items():
            client.call("PUT", f"/v1/fleets/{fleet}", settings.model_dump(mode="json"))
            values = {"fleet": fleet, "name": "demo", "broker": {"port": broker.port}, "state_dir": folder}
            config = checked(AgentConfig, values | {"sensors": sensors}, f"the {fleet} fleet")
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
            say(f"{elapsed_s:4.0f} s  " + "  |  ".join(_summary(client, f) for f in client.get("/v1/fleets")))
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


def _start_service(folder: Path, broker: Child, port: int) -> Child:
    import uvicorn  # noqa: F401  # so that a missing extra is named here, and not in the child's log

    config = folder / "fusion.toml"
    config.write_text(f"database = '{folder / 'demo.db'}'\nbroker.port = {broker.port}\nhttp.port = {port}\n")
    return start_service(config, port)


def start_service(config: Path, port: int, **secrets: str) -> Child:
    """The child sees only the HUSHWIRE_ variables given here, and never a real deployment's database."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("HUSHWIRE_")} | secrets
    command = python_command("hushwire_fusion.cli", "main", "serve", str(config))
    return Child(command, config.with_name("service.log"), port, env)


def _summary(client: Client, fleet: dict[str, Any]) -> str:
    name, counters = fleet["name"], fleet["counters"]
    text = f"{name}: {fleet['online']} sensors"
    if fleet["mode"] == "events":
        if readings := counters["readings"]:
            text += f", {counters['messages'] / readings:.1%} of {readings:,} readings sent"
        rounds = client.get(f"/v1/fleets/{name}/rounds?limit=2")["rounds"]
        if closed := [round_ for round_ in rounds if round_["closed"] and round_["threshold"] is not None]:
            text += f", round {closed[0]['epoch']} agreed on {closed[0]['threshold']:.3g}"
    elif points := client.get(f"/v1/fleets/{name}/signal?limit=100")["points"]:
        last = points[-1]
        text += f", signal {last['value']:.4g} ± {last['stderr']:.2g} from {last['packets']} sums"
    return text
