"""What the demo plays: made-up devices, or a recording."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hushwire.config import checked
from hushwire.errors import InputError
from hushwire.settings import FleetSettings
from hushwire_agent.sources import Csv, Feeds, Synthetic
from hushwire_agent.sources.source import Calibrated, Reader
from hushwire_testbed.names import safe_names, safe_unit

PERIOD_S = 0.05
MOST_SENSORS = 500
DEVICES = ("barn", "cellar", "greenhouse", "workshop")
PLANS = {"barn": "300 kB/minute", "greenhouse": "300 kB/minute", "workshop": "40 kB/minute"}
"""Per minute, since the demo reads 20 times a second. The workshop's is meant to run short."""
GREENHOUSE_AIR = {"label": "Seedling bench", "location": "South bay", "alarm_above": 19}

Sensors = dict[str, Calibrated]


class DemoSetup(NamedTuple):
    """The fleets, and each agent's sensors. `devices` names the agents that measure several quantities.

    `plans` are by agent, and `sensor_settings` by fleet and sensor.
    """

    fleets: dict[str, FleetSettings]
    agents: dict[str, Sensors]
    devices: tuple[str, ...] = ()
    plans: Mapping[str, str] = {}
    sensor_settings: Mapping[str, Mapping[str, Mapping[str, object]]] = {}


class Instrument(Synthetic):
    """The made-up signal as a real sensor gives it. A switch is on while it is positive; a meter sums it."""

    shows: Literal["gauge", "switch", "meter"] = "gauge"
    decimals: int = 0

    def reader(self, feeds: Feeds) -> Reader:
        signal, total = super().reader(feeds), 0.0

        def read(slot: int) -> float:
            nonlocal total
            if self.shows == "switch":
                return float(signal(slot) > 0)
            total += max(value := signal(slot), 0)
            return round(total if self.shows == "meter" else value, self.decimals)

        return read


_QUANTITIES: dict[str, tuple[str, dict[str, Any]]] = {
    "temperature": ("°C", {"level": 19, "amplitude": 3, "spread": 2, "noise": 0.02, "decimals": 2}),
    "humidity": ("%", {"level": 55, "amplitude": 8, "spread": 5, "noise": 0.1, "decimals": 1}),
    "pressure": ("hPa", {"level": 1013, "period_slots": 4000, "noise": 0.03, "decimals": 1, "seed": 0}),
    "door": ("", {"level": -1.2, "period_slots": 300, "spread": 0, "noise": 0, "shows": "switch"}),
    "energy": (
        "kWh",
        {"level": 0.01, "amplitude": 0.015, "spread": 0, "noise": 0, "decimals": 3, "shows": "meter"},
    ),
}


def made_up(options: Mapping[str, Any]) -> DemoSetup:
    """Devices with a fleet for each quantity; and for sums, many probes on one signal.

    The collision channel needs sensors that contend for one slot, so it gets a fleet of rooms instead.
    """
    probes: Sensors = {
        f"probe-{i:02}": Synthetic(fleet="sums", period_slots=120, spread=0.05, noise=0.002, sensor_seed=i)
        for i in range(1, 61)
    }
    fleets, agents = {"sums": _settings({"mode": "sums"})}, {"probes": probes}
    if "capacity" in options:
        agents["rooms"] = {
            f"room-{i:02}": Synthetic(fleet="events", seed=i, sensor_seed=i) for i in range(1, 25)
        }
        return DemoSetup({"events": _settings(options)} | fleets, agents)
    for number, device in enumerate(DEVICES):
        agents[device] = {
            fleet: Instrument(
                **{"seed": 10 * number + index} | shape, fleet=fleet, sensor=device, sensor_seed=number
            )
            for index, (fleet, (_, shape)) in enumerate(_QUANTITIES.items())
        }
    own = {fleet: _settings({**options, "unit": unit}) for fleet, (unit, _) in _QUANTITIES.items()}
    return DemoSetup(own | fleets, agents, DEVICES, PLANS, {"temperature": {"greenhouse": GREENHOUSE_AIR}})


def recorded(path: Path, columns: str | None, options: Mapping[str, Any]) -> DemoSetup:
    """Unlike quantities are one device. Like ones are played twice, as a fleet in each mode."""
    from hushwire.tables import Doubt, read_recording  # needs the files extra

    try:
        recording = read_recording(path, columns=columns)
    except Doubt as doubt:
        raise InputError(doubt.advising("Change the file, or try it with `hushwire replay`")) from doubt
    if (count := len(recording.names)) > MOST_SENSORS:
        raise InputError(f"{path} has {count} sensors and the demo plays {MOST_SENSORS}; use --columns")
    named = dict(zip(safe_names(recording.names), recording.names, strict=True))
    if not recording.device:
        modes = {"events": options, "sums": {"mode": "sums"}}
        return DemoSetup(
            {mode: _settings({**own, "unit": safe_unit(recording.unit)}) for mode, own in modes.items()},
            {
                mode: {name: Csv(fleet=mode, path=path, column=column) for name, column in named.items()}
                for mode in modes
            },
        )
    if "capacity" in options:
        raise InputError(
            f"--capacity is for a fleet, and {path} holds one device; choose a fleet with --columns"
        )
    (device,) = safe_names([path.stem])
    return DemoSetup(
        {
            name: _settings({**options, "unit": safe_unit(unit)})
            for name, unit in zip(named, recording.units, strict=True)
        },
        {
            device: {
                name: Csv(fleet=name, sensor=device, path=path, column=column)
                for name, column in named.items()
            }
        },
        (device,),
    )


def _settings(options: Mapping[str, Any]) -> FleetSettings:
    return checked(FleetSettings, {"period_s": PERIOD_S, **options}, "options")
