"""The agent's config file. The fleet's settings are not here: they come from the service."""

import os
import socket
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from hushwire.config import Name, Strict
from hushwire.mqtt.connect import BrokerConfig
from hushwire.protocol.control import MAX_FLEETS_PER_AGENT, MAX_SENSORS_PER_AGENT
from hushwire_agent.core.agent import Setup
from hushwire_agent.core.data_plan import Allowance
from hushwire_agent.sources import SourceConfig


def _state_dir() -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "hushwire"


class AgentConfig(Strict):
    fleet: Name | None = Field(default=None, description="For the sensors that name none.")
    name: Name = Field(default_factory=socket.gethostname, validate_default=True)
    broker: BrokerConfig = Field(default_factory=BrokerConfig)
    sensors: dict[Name, SourceConfig] = Field(min_length=1, max_length=MAX_SENSORS_PER_AGENT)
    data_plan: str | None = Field(default=None, description='A hard cap, such as "2 MB/month".')
    state_dir: Path = Field(default_factory=_state_dir)
    buffer_events: int = Field(
        default=10_000, ge=10, le=10_000_000, description="Heartbeats' worth of readings to keep for a fleet."
    )
    sync_s: float = Field(
        default=60, ge=0, le=3600, description="A power cut loses at most this span of readings."
    )
    keepalive_s: int | None = Field(default=None, ge=5, le=65_535)

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if len(self.fleets) > MAX_FLEETS_PER_AGENT:
            raise ValueError(f"an agent serves at most {MAX_FLEETS_PER_AGENT} fleets")
        if plan := self.setup.data_plan:
            self.setup.prices(plan).check(plan)
        return self

    @property
    def fleets(self) -> dict[str, dict[str, SourceConfig]]:
        """The sensors by fleet and name. The top-level `fleet` comes first, if any sensor is in it."""
        fleets: dict[str, dict[str, SourceConfig]] = {self.fleet: {}} if self.fleet else {}
        for key, source in self.sensors.items():
            if (fleet := source.fleet or self.fleet) is None:
                raise ValueError(f"fleet: this key is required, here or in sensors.{key}")
            if (name := source.sensor or key) in fleets.setdefault(fleet, {}):
                raise ValueError(f"sensors.{key}: the fleet {fleet!r} already has a sensor named {name!r}")
            fleets[fleet][name] = source
        return {fleet: sensors for fleet, sensors in fleets.items() if sensors}

    @property
    def client_id(self) -> str:
        """Mosquitto's ACL patterns deny everything to a client with +, # or / in its id."""
        return f"hw:{next(iter(self.fleets))}:{self.name}"

    @property
    def setup(self) -> Setup:
        sensors = {fleet: list(sensors) for fleet, sensors in self.fleets.items()}
        plan = None if self.data_plan is None else Allowance.parse(self.data_plan)
        return Setup(self.name, sensors, self.buffer_events, plan, self.keepalive_s, self.broker.secure)
