"""The agent's config file. The fleet's settings are not here: they come from the service."""

import os
import pickle
import socket
from pathlib import Path

from hushwire.config import load
from hushwire.mqtt.connect import BrokerConfig
from hushwire.protocol.control import MAX_SENSORS_PER_AGENT
from hushwire.settings import Name
from hushwire.strict import Strict, option
from hushwire_agent.sources import SourceConfig


def _state_dir() -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "hushwire"


class AgentConfig(Strict):
    fleet: Name
    name: Name = option(default_factory=socket.gethostname, validate_default=True)
    broker: BrokerConfig = option(default_factory=BrokerConfig)
    sensors: dict[Name, SourceConfig] = option(min_length=1, max_length=MAX_SENSORS_PER_AGENT)
    state_dir: Path = option(default_factory=_state_dir)
    buffer_events: int = option(10_000, ge=10, le=10_000_000, description="Unacknowledged events to keep.")
    sync_s: float = option(60, ge=0, le=3600, description="A power cut loses at most this span of events.")
    keepalive_s: int | None = option(None, ge=5, le=65_535, description="By default, the fleet's heartbeat.")


def load_apart(path: Path) -> AgentConfig:
    """`load` in a child process, which takes pydantic's memory with it. Call it before starting threads."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(writing, "wb") as pipe:
                try:
                    pickle.dump(load(AgentConfig, path), pipe)
                except Exception as error:
                    pickle.dump(error, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        outcome: AgentConfig | Exception = pickle.load(pipe)
    os.waitpid(child, 0)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
