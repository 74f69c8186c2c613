"""Where readings come from. A config, chosen by its `kind`, opens into a `Source`."""

from typing import Annotated

from pydantic import Field

from hushwire_agent.sources.errors import ReadError
from hushwire_agent.sources.feeds import Feeds
from hushwire_agent.sources.gpio import Gpio
from hushwire_agent.sources.kernel import W1, Found, Hwmon, Iio, Thermal, discover
from hushwire_agent.sources.local import Command, File, Python
from hushwire_agent.sources.modbus import Modbus
from hushwire_agent.sources.playback import Csv, Synthetic
from hushwire_agent.sources.pushed import Mqtt, Push, Stdin
from hushwire_agent.sources.source import Source

SourceConfig = Annotated[
    W1
    | Hwmon
    | Iio
    | Thermal
    | File
    | Command
    | Stdin
    | Mqtt
    | Modbus
    | Gpio
    | Python
    | Push
    | Csv
    | Synthetic,
    Field(discriminator="kind"),
]

__all__ = [
    "W1",
    "Command",
    "Csv",
    "Feeds",
    "File",
    "Found",
    "Gpio",
    "Hwmon",
    "Iio",
    "Modbus",
    "Mqtt",
    "Push",
    "Python",
    "ReadError",
    "Source",
    "SourceConfig",
    "Stdin",
    "Synthetic",
    "Thermal",
    "discover",
]
