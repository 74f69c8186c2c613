"""The agent's config file. The fleet's settings are not here: they come from the service."""

import os
import socket
from pathlib import Path

from pydantic import Field

from hushwire.config import Name, Strict
from hushwire.mqtt.connect import BrokerConfig
from hushwire.protocol.control import MAX_SENSORS_PER_AGENT
from hushwire_agent.sources import SourceConfig


def _state_dir() -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "hushwire"


class AgentConfig(Strict):
    fleet: Name
    name: Name = Field(default_factory=socket.gethostname, validate_default=True)
    broker: BrokerConfig = Field(default_factory=BrokerConfig)
    sensors: dict[Name, SourceConfig] = Field(min_length=1, max_length=MAX_SENSORS_PER_AGENT)
    state_dir: Path = Field(default_factory=_state_dir)
    buffer_events: int = Field(
        default=10_000, ge=10, le=10_000_000, description="Unacknowledged events to keep."
    )
    sync_s: float = Field(
        default=60, ge=0, le=3600, description="A power cut loses at most this span of events."
    )
    keepalive_s: int | None = Field(
        default=None, ge=5, le=65_535, description="By default, the fleet's heartbeat."
    )
