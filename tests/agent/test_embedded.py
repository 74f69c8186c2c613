"""The agent inside a program, against a real broker and service."""

import logging
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hushwire.config import checked
from hushwire_agent.config import AgentConfig
from hushwire_agent.embedded import AgentError, EmbeddedAgent, InputError
from hushwire_agent.runtime.loop import AgentLoop
from hushwire_testbed.processes import free_port
from tests.support.manual import blocks
from tests.support.rig import Rig, eventually

PUSH = {"kind": "push"}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    config = {"fleets": {"temperature": {"period_s": 0.1}}}
    with Rig(tmp_path_factory.mktemp("embedded"), config=config) as rig:
        yield rig


@pytest.fixture
def offline(tmp_path):
    return {"fleet": "f", "broker": {"port": free_port()}, "state_dir": tmp_path, "sensors": {"t": PUSH}}


def stored(rig, sensor):
    answer = rig.http.get(f"/v1/fleets/temperature/sensors/{sensor}/readings").json()
    return [reading["value"] for reading in answer.get("readings", []) if reading["value"] is not None]


def test_the_manuals_example_stores_its_last_push_and_leaves_the_program_as_it_was(rig, monkeypatch):
    def program():
        loggers = [logging.getLogger(name) for name in ("", "hushwire", "hushwire_agent")]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, [(logger.level, logger.handlers[:]) for logger in loggers]

    monkeypatch.setenv("STATE_DIRECTORY", str(rig.folder))
    before = program()
    (example,) = blocks("docs/python.md", "python")
    exec(example.replace("1883", str(rig.broker.port)), {})
    assert program() == before
    assert "hushwire-agent" not in [thread.name for thread in threading.enumerate()]
    eventually(lambda: 655.0 in stored(rig, "chamber"))


def test_no_push_from_any_thread_is_lost(rig):
    sensors = {"pulses": PUSH | {"reduce": "sum"}, "single": PUSH}
    with EmbeddedAgent(rig.agent_config("temperature", "threads", sensors)) as agent:
        agent.wait_until_ready()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: [agent.push("pulses", 1) for _ in range(10_000)], range(4)))
        agent.push("single", np.float32(21.3))
    eventually(lambda: sum(stored(rig, "pulses")) == 40_000)
    assert set(eventually(lambda: stored(rig, "single"))) == {21.3}


def test_a_fleet_that_the_service_lacks_is_named(rig):
    config = rig.agent_config("pressure", "lost", {"t": PUSH})
    with EmbeddedAgent(config) as agent, pytest.raises(AgentError, match="no fleet named 'pressure'"):
        agent.wait_until_ready(0.1)


def test_mistakes_name_their_cause(offline, caplog):
    with pytest.raises(InputError, match="sensors: this key is required"):
        EmbeddedAgent({"fleet": "f"})
    with pytest.raises(InputError, match="EmbeddedAgent"):
        AgentLoop(checked(AgentConfig, offline, "test"))
    agent = EmbeddedAgent(offline, linger_s=0)
    with pytest.raises(AgentError, match="has not started"):
        agent.push("t", 1)
    with agent:
        with pytest.raises(InputError, match=r"'u' is not a sensor .* has: t"):
            agent.push("u", 1)
        with pytest.raises(InputError, match="not str"):
            agent.push("t", "21")
        with pytest.raises(AgentError, match="cannot reach the broker"):
            agent.wait_until_ready(0)
        with pytest.raises(InputError), EmbeddedAgent(offline):
            pass
        agent.push("t", None)
    assert "last push to t" in caplog.text
    with pytest.raises(AgentError, match="has stopped"):
        agent.push("t", 1)


def test_a_failure_in_the_agents_thread_reaches_the_program(offline, monkeypatch):
    monkeypatch.setattr("hushwire_agent.core.agent.Agent.tick", lambda *_: 1 / 0)
    with pytest.raises(AgentError, match="ZeroDivisionError"), EmbeddedAgent(offline, linger_s=30) as agent:
        agent.push("t", 1)
