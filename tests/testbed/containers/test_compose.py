"""The compose file, run by whichever Compose is installed."""

import os
import shutil
import subprocess
import time
import urllib.error
from contextlib import contextmanager
from pathlib import Path

import docker
import pytest

from hushwire_testbed.client import Client
from hushwire_testbed.containers.service import Service
from hushwire_testbed.processes import free_port
from tests.support.rig import eventually

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1200)]

PROJECT = "hushwire-pytest"
PATIENCE_S = 120
CLUSTER = ("--profile", "cluster")


class Compose:
    def __init__(self, base_image):
        if subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0:
            self._program = ["docker", "compose"]
        elif shutil.which("docker-compose"):
            self._program = ["docker-compose"]
        else:
            pytest.skip("Compose is not installed")
        self.ports = {f"HUSHWIRE_PORT{suffix}": free_port() for suffix in ("", "_A", "_B")}
        self._env = os.environ | {name: str(port) for name, port in self.ports.items()}
        self._env |= {"HUSHWIRE_BASE_IMAGE": base_image, "COMPOSE_PROJECT_NAME": PROJECT}
        self._engine = docker.from_env()

    def __call__(self, *arguments):
        root = Path(__file__).parents[3]
        return subprocess.check_output([*self._program, *arguments], cwd=root, env=self._env, text=True)

    @contextmanager
    def running(self, *services, options=()):
        remove = (*CLUSTER, "down", "--volumes")
        self(*remove)
        try:
            self(*options, "up", "--build", "--detach", *services)
            self.await_health()
            yield
        finally:
            print(self(*CLUSTER, "logs", "--no-color", "--tail", "30"))
            self(*remove)

    def containers(self, service=None):
        labels = [f"com.docker.compose.project={PROJECT}"]
        labels += [f"com.docker.compose.service={service}"] if service else []
        return self._engine.containers.list(all=True, filters={"label": labels})

    def await_health(self):
        eventually(lambda: all(each.health == "healthy" for each in self.containers()), PATIENCE_S)

    def client(self, service, port):
        return Client(self.ports[port], self("exec", "-T", service, "cat", "token").strip())


@pytest.fixture(scope="module")
def compose(base_image):
    return Compose(base_image)


def await_data(client, events, probes):
    service, since_s = Service(client), time.time()
    eventually(lambda: service.has_heard(events, since_s), PATIENCE_S)
    eventually(lambda: service.has_whole_window(probes, since_s), PATIENCE_S)


def agents(count):
    return {f"events-{number}": 8 for number in range(1, count + 1)}


def shell(container, script):
    return container.exec_run(["sh", "-c", script]).output.decode().strip()


def check_confinement(compose):
    for container in compose.containers():
        assert shell(container, "id -u") == "10001"
        assert container.attrs["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
        assert all(mount["Name"].startswith(PROJECT) for mount in container.attrs["Mounts"])
        for bindings in container.ports.values():
            assert all(binding["HostIp"] == "127.0.0.1" for binding in bindings or [])


@pytest.fixture(scope="class")
def client(compose):
    with compose.running():
        yield compose.client("fusion", "HUSHWIRE_PORT")


class TestDefaultStack:
    def test_both_fleets_give_data_to_the_holder_of_the_token(self, compose, client):
        await_data(client, agents(3), 60)
        with pytest.raises(urllib.error.HTTPError, match="401"):
            Client(compose.ports["HUSHWIRE_PORT"]).get("/v1/fleets")

    def test_containers_are_confined(self, compose, client):
        assert len(compose.containers()) == 8
        check_confinement(compose)

    def test_scaled_agents_each_hold_one_secret_of_their_own(self, compose, client):
        compose("up", "--detach", "--scale", "events=5")
        await_data(client, agents(5), 60)
        secrets = [shell(each, "cat /tmp/password") for each in compose.containers("events")]
        secrets += shell(compose.containers("fusion")[0], "cat token /run/hushwire/mqtt/password").split()
        assert len(set(secrets)) == 7
        patterns = " ".join(f"-e {secret}" for secret in secrets)
        holders = shell(
            compose.containers("events")[0], f"grep -rls {patterns} /etc /run /tmp /var/lib/hushwire"
        )
        assert holders == "/tmp/password"

    def test_a_crashed_service_comes_back_by_itself(self, compose, client):
        (fusion,) = compose.containers("fusion")
        shell(fusion, "kill -KILL $(cut -d ' ' -f 1 /proc/1/task/1/children)")
        eventually(lambda: compose.containers("fusion")[0].attrs["RestartCount"], PATIENCE_S)
        compose.await_health()
        await_data(client, agents(3), 60)

    def test_token_names_and_history_outlast_down_and_up(self, compose, client):
        def sensors():
            return [each["sensor"] for each in client.get("/v1/fleets/events/estimates")["estimates"]]

        service = Service(client)
        slots = service.slots("events", time.time() - 600, time.time())
        names, before = sensors(), service.history("events-2.01", slots)
        compose("down")
        compose("up", "--detach")
        compose.await_health()
        await_data(client, agents(3), 60)
        after = service.history("events-2.01", slots)
        measured = {slot: point for slot, point in before.items() if point["state"] == "measured"}
        assert measured
        assert measured == {slot: after[slot] for slot in measured}
        assert sensors() == names


def test_either_instance_of_the_cluster_carries_on_alone(compose):
    events = {"cluster-events-1": 24}
    with compose.running("cluster-events", "cluster-sums", options=CLUSTER):
        check_confinement(compose)
        clients = {name: compose.client(f"cluster-{name}", f"HUSHWIRE_PORT_{name.upper()}") for name in "ab"}
        for killed, left in ("ab", "ba"):
            await_data(clients[killed], events, 60)
            (instance,) = compose.containers(f"cluster-{killed}")
            instance.kill()
            await_data(clients[left], events, 60)
            instance.start()
            compose.await_health()
        assert shell(instance, "ls") == "token"
