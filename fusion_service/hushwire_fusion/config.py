"""The service's config file. Every key has a default, so the file is optional."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, model_validator

from hushwire.config import Name, Strict, checked, read_toml, secret
from hushwire.errors import InputError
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
    device_classes: dict[Name, Name] = Field(
        default_factory=dict, description="Home Assistant's, by fleet, where the unit does not show it."
    )


class FleetConfig(FleetSettings):
    """The sensors' settings are stored apart, and are no part of what agents are told."""

    sensors: dict[Name, SensorSettings] = Field(default_factory=dict, exclude=True)


def checked_url(url: str) -> str:
    """No error repeats the URL, which may be a secret."""
    try:
        parts = urlsplit(url)
        usable = (
            parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
        )
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("give an http:// or https:// URL, in ASCII and with no spaces")
    if parts.username is not None or "p" in parse_qs(parts.query):
        raise ValueError("a URL may hold no password: use username and token_file")
    return url


class Destination(Strict):
    """What every `[[outputs]]` table has. With a `username`, the token is its password."""

    name: Name
    url: Annotated[str, AfterValidator(checked_url)] | None = None
    url_file: Path | None = Field(default=None, description="For a URL that is itself a secret.")
    username: str | None = None
    token_file: Path | None = None
    ca_file: Path | None = Field(default=None, description="By default, the system's authorities.")

    def variable(self, what: Literal["URL", "TOKEN"]) -> str:
        """The environment variable that stands in for `url_file` or `token_file`."""
        return f"HUSHWIRE_OUTPUT_{re.sub('[.-]', '_', self.name).upper()}_{what}"

    @model_validator(mode="after")
    def _check_one_url(self) -> Self:
        if self.url and self.url_file:
            raise ValueError("give url or url_file, not both")
        return self


class InfluxConfig(Destination):
    """Every reading, in InfluxDB's line protocol."""

    kind: Literal["influxdb"]
    name: Name = "influxdb"
    measurement: Name = "hushwire"
    interval_s: float = Field(default=1, ge=0.05, le=60, description="Between looks for new readings.")


class WebhookConfig(Destination):
    """Each alarm's opening and closing, as JSON."""

    kind: Literal["webhook"]
    name: Name = "webhook"


OutputConfig = Annotated[InfluxConfig | WebhookConfig, Field(discriminator="kind")]


def _distinct(outputs: tuple[Destination, ...]) -> tuple[Destination, ...]:
    if len({output.variable("TOKEN") for output in outputs}) < len(outputs):
        raise ValueError("give each output a name of its own")
    return outputs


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
    outputs: Annotated[tuple[OutputConfig, ...], AfterValidator(_distinct)] = ()
    fleets: dict[Name, FleetConfig] = Field(default_factory=dict)

    @property
    def history_outputs(self) -> list[InfluxConfig]:
        return [output for output in self.outputs if isinstance(output, InfluxConfig)]

    def database_location(self) -> str:
        return secret(self.database_file, "HUSHWIRE_DATABASE") or self.database


def load_config(path: Path | None) -> tuple[FusionConfig, dict[str, InputError]]:
    """The config without its unusable fleets, and what is wrong with each. They must not stop the others."""
    values, unusable = read_toml(path) if path else {}, {}
    if isinstance(tables := values.get("fleets"), dict):
        for name in list(tables):
            try:
                checked(FusionConfig, {"fleets": {name: tables[name]}}, str(path))
            except InputError as error:
                unusable[name] = error
                del tables[name]
    return checked(FusionConfig, values, str(path)), unusable
