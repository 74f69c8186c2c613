"""One testbed's containers, networks and volumes, laid out as in the compose file.

Everything carries a label with the testbed's name, and is only ever found by that label.
"""

import re
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import docker
from docker.errors import APIError, DockerException
from docker.models.containers import Container
from docker.models.networks import Network

from hushwire.errors import InputError
from hushwire_testbed.client import Client
from hushwire_testbed.containers.node import WELCOME_FILE

LABEL = "hushwire.testbed"
ROLE = "hushwire.role"
SENSORS = "hushwire.sensors"
START_TIMEOUT_S = 120.0

_STATE, _MQTT_LOGIN = "/var/lib/hushwire", "/run/hushwire/mqtt"
_SECOND_NS = 10**9
_COMMON: dict[str, Any] = {
    "restart_policy": {"Name": "unless-stopped"},
    "init": True,
    "read_only": True,
    "tmpfs": {"/tmp": ""},
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges:true"],
    "dns": ["127.0.0.1"],
    "log_config": {"type": "json-file", "config": {"max-size": "50m", "max-file": "4"}},
}
_AGENT_HEALTH = {
    "test": f"find {WELCOME_FILE} -newermt '15 seconds ago' | grep -q .",
    "interval": 5 * _SECOND_NS,
    "timeout": 10 * _SECOND_NS,
    "start_period": 60 * _SECOND_NS,
}


class Size(NamedTuple):
    agents: int
    sensors: int
    """On each agent."""


class Stack:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) or len(name) > 40:
            raise InputError("a testbed's name is up to 40 small letters and digits, with hyphens between")
        try:
            self.engine = docker.from_env()
        except DockerException as error:
            raise InputError(
                f"no container engine answers; start Docker, or set DOCKER_HOST ({error})"
            ) from None
        self.name = name
        self._mine: dict[str, Any] = {"label": f"{LABEL}={name}"}

    def containers(self, *roles: str) -> list[Container]:
        """All of them, or those that are a `broker`, `fusion`, or an agent of `events` or `sums`."""
        found = self.engine.containers.list(all=True, filters=self._mine)
        return sorted(
            (each for each in found if not roles or each.labels[ROLE] in roles), key=self.short_name
        )

    def short_name(self, container: Container) -> str:
        """ROLE-NUMBER, which for an agent is also the name that the broker gives it."""
        return str(container.name).removeprefix(f"{self.name}-")

    def up(self, images: Mapping[str, str], sizes: Mapping[str, Size], port: int) -> None:
        """Start anew at this size, and wait until all is healthy. History and credentials are kept."""
        self._remove_containers()
        field, front = self._network("field", internal=True), self._network("front", internal=False)
        broker, fusion, agents, login = map(self._volume, ("broker", "fusion", "agents", "mqtt-login"))
        self._start(
            "broker", 1, images["broker"], field, volumes=[f"{broker}:{_STATE}", f"{login}:{_MQTT_LOGIN}"]
        )
        self.await_health()
        self._start(
            "fusion",
            1,
            images["fusion"],
            field,
            front,
            volumes=[f"{fusion}:{_STATE}", f"{login}:{_MQTT_LOGIN}:ro"],
            ports={"8000/tcp": ("127.0.0.1", port)},
        )
        for fleet, size in sizes.items():
            for number in range(1, size.agents + 1):
                self._start(
                    fleet,
                    number,
                    images["agent"],
                    field,
                    sensors=size.sensors,
                    command=f"python -m {__package__}.node {fleet} --sensors {size.sensors} --ledger",
                    volumes=[f"{agents}:{_STATE}"],
                    healthcheck=_AGENT_HEALTH,
                )
        self.await_health()

    def down(self) -> int:
        """Remove everything but the images, and count it."""
        count = self._remove_containers()
        networks, volumes = self._networks(), self.engine.volumes.list(filters=self._mine)
        for network in networks:
            network.remove()
        for volume in volumes:
            volume.remove()
        return count + len(networks) + len(volumes)

    def await_health(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while unhealthy := [each for each in self.containers() if _health(each) != "healthy"]:
            stopped = [each for each in unhealthy if each.status != "running"]
            if stopped or time.monotonic() > deadline:
                worst = (stopped or unhealthy)[0]
                log_tail = worst.logs(stdout=False, tail=3).decode(errors="replace").strip()
                raise InputError(
                    f"{worst.name} is {_health(worst)}; `hushwire testbed up` starts afresh. "
                    f"Its log ends:\n{log_tail}"
                )
            time.sleep(0.5)

    def client(self) -> Client:
        fusion = self._fusion()
        token = fusion.exec_run(["cat", "token"]).output
        assert isinstance(token, bytes)
        port = fusion.attrs["HostConfig"]["PortBindings"]["8000/tcp"][0]["HostPort"]
        return Client(int(port), token.decode().strip())

    def cut(self, container: Container) -> None:
        """Take a container off the network that joins broker, service and agents."""
        self._network("field", internal=True).disconnect(container)

    def heal(self, container: Container) -> None:
        self._network("field", internal=True).connect(container, aliases=[container.labels[ROLE]])

    def _fusion(self) -> Container:
        for container in self.containers("fusion"):
            if container.status == "running":
                return container
        raise InputError(f"the testbed {self.name!r} is not running; start it with `hushwire testbed up`")

    def _start(
        self,
        role: str,
        number: int,
        image: str,
        first: Network,
        *more: Network,
        sensors: int = 0,
        **options: Any,
    ) -> None:
        container = self.engine.containers.create(
            image,
            name=f"{self.name}-{role}-{number}",
            labels={LABEL: self.name, ROLE: role, SENSORS: str(sensors)},
            network=first.name,
            networking_config={str(first.name): self.engine.api.create_endpoint_config(aliases=[role])},
            **_COMMON,
            **options,
        )
        for network in more:
            network.connect(container)
        try:
            container.start()
        except APIError as error:
            raise InputError(f"cannot start {container.name}: {error.explanation}") from None

    def _remove_containers(self) -> int:
        def remove(container: Container) -> None:
            container.stop()
            container.remove()

        count = 0
        # Agents go first, so that their last frames are stored.
        for roles in (("events", "sums"), ("fusion",), ("broker",)):
            with ThreadPoolExecutor(8) as pool:
                count += len(list(pool.map(remove, self.containers(*roles))))
        return count

    def _networks(self) -> list[Network]:
        return self.engine.networks.list(filters=self._mine)

    def _network(self, purpose: str, *, internal: bool) -> Network:
        name = f"{self.name}_{purpose}"
        for network in self._networks():
            if network.name == name:
                return network
        return self.engine.networks.create(
            name, internal=internal, labels={LABEL: self.name}, check_duplicate=True
        )

    def _volume(self, purpose: str) -> str:
        # Asked for a volume that exists, the engine returns it as it is.
        volume = self.engine.volumes.create(f"{self.name}_{purpose}", labels={LABEL: self.name})
        if (volume.attrs["Labels"] or {}).get(LABEL) != self.name:
            raise InputError(f"the volume {volume.name} is not this testbed's; choose another --name")
        return volume.name


def _health(container: Container) -> str:
    return container.health if container.status == "running" else container.status
