"""A real broker, service and agents on loopback, for tests and benchmarks."""

import contextlib
import time

import httpx
from paho.mqtt.client import topic_matches_sub

from hushwire.config import checked
from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from hushwire_agent.config import AgentConfig
from hushwire_agent.runtime.loop import AgentLoop
from hushwire_testbed.brokers import start_broker
from hushwire_testbed.demo import running, start_service
from hushwire_testbed.processes import Child, free_port, python_command
from hushwire_testbed.toml import toml


def eventually(probe, timeout_s=60):
    """The first true result of `probe`, which is tried again until the time is up."""
    deadline = time.monotonic() + timeout_s
    while True:
        with contextlib.suppress(httpx.TransportError):
            if result := probe():
                return result
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(0.05)


class _Listener(Link):
    """amqtt also sends retained messages that nobody subscribed to. This leaves them out."""

    def poll(self, timeout_s):
        messages = super().poll(timeout_s)
        return [
            m for m in messages if not m.retain or any(topic_matches_sub(t, m.topic) for t in self._topics)
        ]


class Rig(contextlib.ExitStack):
    """Starts a broker, unless given one, and a service with `config` added to its own. Stops all on exit."""

    def __init__(self, folder, *, kind=None, broker=None, config=None, secrets=None):
        super().__init__()
        self.folder = folder
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.broker = broker or self.enter_context(start_broker(folder, kind))
            self.port = free_port()
            values = {"database": folder / "hushwire.db", "broker": {"port": self.broker.port}} | (
                config or {}
            )
            self.database = values["database"]
            values["http"] = values.get("http", {}) | {"port": self.port}
            (folder / "fusion.toml").write_text(toml(values))
            self.service = self.enter_context(
                start_service(folder / "fusion.toml", self.port, **secrets or {})
            )
            self.url = f"http://127.0.0.1:{self.port}"
            self.http = self.enter_context(httpx.Client(base_url=self.url, timeout=60, trust_env=False))
            eventually(lambda: self.http.get("/healthz").is_success)
            on_failure.pop_all()

    def get(self, path, **params):
        return self.http.get(f"/v1/fleets{path}", params=params).raise_for_status().json()

    def fleet(self, name, **settings):
        return self.http.put(f"/v1/fleets/{name}", json=settings).raise_for_status().json()

    def states(self, fleet):
        return {item["sensor"]: item["state"] for item in self.get(f"/{fleet}/estimates")["estimates"]}

    def agent_config(self, fleet, name, sensors, **more):
        broker = {"port": self.broker.port}
        return {
            "fleet": fleet,
            "name": name,
            "sensors": sensors,
            "broker": broker,
            "state_dir": self.folder,
        } | more

    def agent_thread(self, fleet, name, sensors, channel=list, **more):
        runner = AgentLoop(
            checked(AgentConfig, self.agent_config(fleet, name, sensors, **more), "test"), channel=channel
        )
        self.enter_context(running(runner))
        return runner

    def agent_process(self, fleet, name, sensors, **more):
        path = self.folder / f"{fleet}-{name}.toml"
        path.write_text(toml(self.agent_config(fleet, name, sensors, **more)))
        command = python_command("hushwire_agent.cli", "main", "run", str(path))
        return self.enter_context(Child(command, path.with_suffix(".log")))

    def link(self, *topics):
        """A connected client of the broker."""
        dialler = Dialler(BrokerConfig(port=self.broker.port), f"test-{time.monotonic_ns()}")
        link = _Listener(dialler, keepalive_s=600, longest_retry_s=0.5)
        self.callback(link.close)
        link.subscribe(topics)
        while not link.connected:
            link.poll(0.05)
        return link
