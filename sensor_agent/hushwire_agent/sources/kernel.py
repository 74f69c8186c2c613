"""Sensors that Linux drives, read through sysfs in natural units.

The kernel numbers devices in the order it finds them, which changes between boots and when one is plugged
back in. So a config names what it wants, and each read looks for the one probe that fits.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hushwire_agent.sources.errors import ReadError
from hushwire_agent.sources.feeds import Feeds
from hushwire_agent.sources.numbers import number, scaled
from hushwire_agent.sources.source import Blocking, Reader

SYSFS = Path("/sys")

_W1_THERMOMETERS = {
    "10": "DS18S20",
    "22": "DS1822",
    "28": "DS18B20",
    "3b": "DS1825 or MAX31850",
    "42": "DS28EA00",
}
_W1_REPORT = re.compile(r"(?P<bytes>(?:[0-9a-f]{2} ){9}): crc=.. YES\n.*t=(?P<t>-?\d+)")

_MAX31850_FAULTS = {1: "is not connected", 2: "is shorted to ground", 4: "is shorted to the supply"}


class Measure(NamedTuple):
    """What a type of channel measures, our unit, and the size of the kernel's unit in ours."""

    quantity: str
    unit: str | None
    scale: float = 1.0


_TEMPERATURE = Measure("temperature", "°C", 1e-3)
_HUMIDITY = Measure("humidity", "%", 1e-3)
_VOLTAGE = Measure("voltage", "V", 1e-3)
_CURRENT = Measure("current", "A", 1e-3)
_HWMON_MEASURES = {
    "temp": _TEMPERATURE,
    "in": _VOLTAGE,
    "curr": _CURRENT,
    "power": Measure("power", "W", 1e-6),
    "energy": Measure("energy", "J", 1e-6),
    "humidity": _HUMIDITY,
    "fan": Measure("fan-speed", "rpm"),
}
_IIO_MEASURES = {
    "temp": _TEMPERATURE,
    "humidityrelative": _HUMIDITY,
    "voltage": _VOLTAGE,
    "altvoltage": _VOLTAGE,
    "current": _CURRENT,
    "power": Measure("power", "W", 1e-3),
    "pressure": Measure("pressure", "kPa"),
    "illuminance": Measure("illuminance", "lx"),
    "accel": Measure("acceleration", "m/s²"),
    "anglvel": Measure("angular-velocity", "rad/s"),
    "resistance": Measure("resistance", "Ω"),
    "distance": Measure("distance", "m"),
}


@dataclass(frozen=True)
class Probe:
    """One channel that is present now, with the values that a config's options would need to select it."""

    options: dict[str, str | None]
    name: str
    measure: Measure
    read: Callable[[], float]


class Kernel(Blocking):
    sysfs: Path = SYSFS

    @abstractmethod
    def probes(self) -> Iterator[Probe]:
        """Every channel of this kind. Listing measures nothing, so a stuck chip holds up no other."""

    def reader(self, feeds: Feeds) -> Reader:
        return lambda slot: self._select().read()

    def _select(self) -> Probe:
        present = list(self.probes())
        fitting = [
            probe
            for probe in present
            if all(getattr(self, option) in (None, value) for option, value in probe.options.items())
        ]
        if len(fitting) == 1:
            return fitting[0]
        if not present:
            raise ReadError(
                f"no {type(self).__name__.lower()} sensor is present; check its wiring and driver"
            )
        choices = "; ".join(
            ", ".join(f'{option} = "{value}"' for option, value in probe.options.items() if value)
            for probe in fitting or present
        )
        raise ReadError(f"{len(fitting) or 'no'} sensors fit these options; choose from: {choices}")


class W1(Kernel):
    """A 1-Wire thermometer such as the DS18B20. `id` is its folder, like "28-0316a2794cff"."""

    kind: Literal["w1"] = "w1"
    id: str | None = None

    def probes(self) -> Iterator[Probe]:
        for device in sorted(self.sysfs.glob("bus/w1/devices/*-*")):
            if chip := _W1_THERMOMETERS.get(device.name[:2]):
                yield Probe(
                    {"id": device.name}, f"{chip} {device.name}", _TEMPERATURE, partial(_read_w1, device)
                )


def _read_w1(device: Path) -> float:
    report = _W1_REPORT.match(_text(device / "w1_slave"))
    if report is None:  # older kernels say NO to a bad CRC; newer ones say nothing at all
        raise ReadError(f"{device.name} was silent or failed its CRC; check the cable and pull-up resistor")
    scratchpad, millidegrees = bytes.fromhex(report["bytes"]), int(report["t"])
    if not any(scratchpad):
        raise ReadError(f"{device.name} answered with zeros: its data line is held low")
    if device.name.startswith("3b") and _is_max31850(scratchpad) and scratchpad[0] & 1:
        fault = next((text for bit, text in _MAX31850_FAULTS.items() if scratchpad[2] & bit), "has failed")
        raise ReadError(f"the thermocouple of {device.name} {fault}")
    if millidegrees == 85_000 and scratchpad[6] == 0x0C:
        raise ReadError(f"{device.name} gave its power-on value of 85 °C; check its supply")
    if scratchpad.startswith(b"\xff\x07"):
        raise ReadError(f"{device.name} ran short of power while converting")
    return millidegrees / 1000


def _is_max31850(scratchpad: bytes) -> bool:
    """Its lowest bit flags a fault, where the others of its family count sixteenths of a degree.

    The DS1825 has the top bit of byte 4 clear. The MAX31826 has it set, but has all ones in bytes 2 and 3.
    """
    return bool(scratchpad[4] & 0x80) and scratchpad[2:4] != b"\xff\xff"


class Hwmon(Kernel):
    """A channel, like "temp1", of a monitoring chip. `device`, like "1-0048", tells twin chips apart."""

    kind: Literal["hwmon"] = "hwmon"
    name: str | None = None
    label: str | None = None
    channel: str | None = None
    device: str | None = None

    def probes(self) -> Iterator[Probe]:
        for chip in sorted(self.sysfs.glob("class/hwmon/hwmon*")):
            name = _identity(chip / "name")
            device = (chip / "device").resolve().name if (chip / "device").exists() else None
            # Some power meters offer only an average.
            files = [*chip.glob("power*_average"), *chip.glob("*_input")]
            for channel, file in sorted({file.name.rpartition("_")[0]: file for file in files}.items()):
                if measure := _HWMON_MEASURES.get(channel.rstrip("0123456789")):
                    label = _identity(chip / f"{channel}_label")
                    yield Probe(
                        {"name": name, "label": label, "channel": channel, "device": device},
                        f"{name} {label or channel}",
                        measure,
                        partial(_read_hwmon, file, chip / f"{channel}_fault", measure.scale),
                    )


def _read_hwmon(file: Path, fault: Path, scale: float) -> float:
    if fault.exists() and _text(fault) == "1":
        raise ReadError(f"the chip reports a fault in {fault}")
    return _read_scaled(file, scale)


class Iio(Kernel):
    """A channel, like "temp" or "voltage0", of an Industrial I/O chip. `device` is like "1-0076"."""

    kind: Literal["iio"] = "iio"
    name: str | None = None
    channel: str | None = None
    device: str | None = None

    def probes(self) -> Iterator[Probe]:
        for chip in sorted(self.sysfs.glob("bus/iio/devices/iio:device*")):
            name, device = _identity(chip / "name"), chip.resolve().parent.name
            files = [*chip.glob("in_*_raw"), *chip.glob("in_*_input")]
            for channel in sorted({file.name.removeprefix("in_").rpartition("_")[0] for file in files}):
                # The channel's type: "accel" for accel_x, "voltage-voltage" for voltage0-voltage1.
                family = re.sub(r"\d+|_.*", "", channel)
                quantity = family.partition("-")[0]
                measure = _IIO_MEASURES.get(quantity, Measure(quantity, None))
                yield Probe(
                    {"name": name, "channel": channel, "device": device},
                    f"{name} {channel}",
                    measure,
                    partial(_read_iio, chip, channel, family, measure.scale),
                )


def _read_iio(chip: Path, channel: str, family: str, scale: float) -> float:
    """The processed value if the driver has one, otherwise (raw + offset) × scale."""
    if (processed := chip / f"in_{channel}_input").exists():
        return _read_scaled(processed, scale)

    # A mean, peak or trough is converted like the channel that it is taken from.
    plain = re.sub(r"_(mean|peak|trough)$", "", channel)
    prefixes = (f"in_{channel}_", f"in_{plain}_", f"in_{family}_", "in_", "")

    def most_specific(attribute: str, absent: float) -> float:
        files = (chip / f"{prefix}{attribute}" for prefix in prefixes)
        return next((number(_text(file)) for file in files if file.exists()), absent)

    raw = number(_text(chip / f"in_{channel}_raw"))
    shifted = scaled(raw, 1, most_specific("offset", 0))
    return scaled(scaled(shifted, most_specific("scale", 1)), scale)


class Thermal(Kernel):
    """A thermal zone by its `type`, like "cpu-thermal". `zone`, like "thermal_zone1", tells twins apart."""

    kind: Literal["thermal"] = "thermal"
    type: str | None = None
    zone: str | None = None

    def probes(self) -> Iterator[Probe]:
        for zone in sorted(self.sysfs.glob("class/thermal/thermal_zone*")):
            name = _identity(zone / "type")
            read = partial(_read_scaled, zone / "temp", _TEMPERATURE.scale)
            yield Probe({"type": name, "zone": zone.name}, f"thermal zone {name}", _TEMPERATURE, read)


class Found(NamedTuple):
    """`quantity`, like "temperature", is fit to name a fleet. `unit` is None where it is not known."""

    description: str
    config: W1 | Hwmon | Iio | Thermal
    quantity: str
    unit: str | None


def discover(sysfs: Path = SYSFS) -> list[Found]:
    """Each sensor that the kernel offers, with a config that selects it alone.

    A config sets only what it needs, so its kind and the keys that differ from their defaults are
    what a user would write.
    """
    found = []
    for anything in (W1(sysfs=sysfs), Hwmon(sysfs=sysfs), Iio(sysfs=sysfs), Thermal(sysfs=sysfs)):
        # hwmon repeats each 1-Wire thermometer, without the bytes that expose a false reading.
        probes = [probe for probe in anything.probes() if probe.options.get("name") != "w1_slave_temp"]
        for probe in probes:
            config = anything.model_copy(update=_distinguishing(probe, probes))
            quantity, unit, _ = probe.measure
            shown_unit = unit or "the kernel's unit"
            found.append(Found(f"{probe.name} ({shown_unit})", config, quantity, unit))
    return found


def _distinguishing(probe: Probe, probes: list[Probe]) -> dict[str, Any]:
    """The probe's options, most lasting first, until no other probe shares them all."""
    chosen = {}
    for option, value in probe.options.items():
        if value is not None:
            chosen[option] = value
            probes = [other for other in probes if other.options[option] == value]
            if len(probes) == 1:
                break
    return chosen


def _read_scaled(file: Path, scale: float) -> float:
    return scaled(number(_text(file)), scale)


def _text(file: Path) -> str:
    return file.read_text(errors="replace").strip()


def _identity(file: Path) -> str | None:
    """A name or label. One that cannot be read must not hide the other devices."""
    try:
        return _text(file)
    except OSError:
        return None
