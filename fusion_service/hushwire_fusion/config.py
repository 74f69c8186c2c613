"""The service's config file. Every key has a default, so the file is optional."""

from pathlib import Path

from pydantic import Field

from hushwire.config import Name, Strict
from hushwire.mqtt.connect import BrokerConfig
from hushwire.settings import FleetSettings
from hushwire_fusion.fleets.base import MOST_SENSORS
from hushwire_fusion.store.catalogue import MOST_FLEETS
from hushwire_fusion.store.sensor_settings import SensorSettings


class HttpConfig(Strict):
    """Tokens come from these files, or from HUSHWIRE_API_TOKEN and HUSHWIRE_READ_TOKEN."""

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65_535)
    token_file: Path | None = None
    read_token_file: Path | None = None


class Limits(Strict):
    fleets: int = Field(default=MOST_FLEETS, ge=1)
    sensors: int = Field(default=MOST_SENSORS, ge=1, description="In each fleet.")
    solves: int = Field(default=2, ge=1, le=64, description="Requests to /v1/solve that may run at once.")
    solve_bytes: int = Field(default=2**25, ge=1, description="The largest body of such a request.")
    metric_sensors: int = Field(
        default=10_000, ge=0, description="A larger fleet has no metrics for each sensor."
    )


class RepublishConfig(Strict):
    """Estimates as retained JSON on the broker. Naming this table turns it on."""

    prefix: Name = Field(default="hushwire", description="The first level of the topics.")
    interval_s: float = Field(default=5, ge=0.1, le=3600, description="Between looks for changed estimates.")
    fleets: tuple[Name, ...] | None = Field(default=None, description="By default, all.")
    home_assistant: bool = Field(default=False, description="Announce each sensor by MQTT discovery.")
    discovery_prefix: Name = "homeassistant"


class FleetConfig(FleetSettings):
    """The sensors' settings are stored apart, and are no part of what agents are told."""

    sensors: dict[Name, SensorSettings] = Field(default_factory=dict, exclude=True)


class FusionConfig(Strict):
    """A database URL with a password belongs in `database_file` or HUSHWIRE_DATABASE, which win."""

    database: str = "hushwire.db"
    database_file: Path | None = None
    retention_days: float | None = Field(
        default=None, gt=0, le=36_500, description="By default nothing is deleted."
    )
    broker: BrokerConfig = Field(default_factory=BrokerConfig)
    http: HttpConfig = Field(default_factory=HttpConfig)
    limits: Limits = Field(default_factory=Limits)
    republish: RepublishConfig | None = None
    fleets: dict[Name, FleetConfig] = Field(default_factory=dict)
