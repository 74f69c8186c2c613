"""Home Assistant's MQTT discovery: the retained messages that create and delete its entities."""

from importlib.metadata import version
from typing import NamedTuple

from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire.settings import FleetSettings
from hushwire_fusion.config import RepublishConfig
from hushwire_fusion.query.encoding import as_json
from hushwire_fusion.query.latest import Estimate

Entity = dict[str, object]

_UNITS = {
    "temperature": "°C °F",
    "power": "mW W kW MW GW",
    "apparent_power": "VA kVA",
    "reactive_power": "var kvar",
    "voltage": "mV V kV",
    "current": "mA A",
    "frequency": "Hz kHz",
    "pressure": "Pa hPa kPa mbar bar psi",
    "illuminance": "lx",
    "irradiance": "W/m²",
    "volume_flow_rate": "L/s L/min L/h m³/h gal/min",
    "energy": "mWh Wh kWh MWh GWh MJ GJ",
    "water": "m³ ft³ CCF L gal",
}
"""Only units that leave little doubt, spelled as Home Assistant spells them. A `%` could be many things."""
_DEVICE_CLASSES = {unit: name for name, units in _UNITS.items() for unit in units.split()}
_SPELLINGS = {"m3": "m³", "m3/h": "m³/h", "l": "L", "l/min": "L/min", "lux": "lx", "W/m2": "W/m²"}
_METERS = ("energy", "reactive_energy", "gas", "water", "volume")
"""Home Assistant takes these classes only as totals."""
_STORES = {"energy": "energy_storage", "water": "volume_storage"}
"""What a meter's unit measures in a gauge, as for a battery or a tank."""
_OFTEN_LEVELS = ("L", "gal")

# The templates hold no name or label, so none can be run as one.
_ATTRIBUTES = (
    "{{ {'bound': value_json.bound, 'basis': value_json.state, 'location': value_json.location} | tojson }}"
)
_IS_ON = "{{ None if value_json.value is none else 'ON' if value_json.value else 'OFF' }}"
_HAS_ALARM = "{{ 'ON' if value_json.alarm else 'OFF' }}"
_ALARM_ATTRIBUTES = "{{ {'kind': value_json.alarm} | tojson }}"


class Classes(NamedTuple):
    unit_of_measurement: str | None
    device_class: str | None
    state_class: str


def classes(settings: FleetSettings, chosen: str | None = None) -> Classes:
    """`chosen` is a device class that the config gives. The energy dashboard takes meters as totals."""
    if settings.is_angle:
        return Classes("°", chosen, "measurement_angle")
    unit, kind = _SPELLINGS.get(settings.unit, settings.unit), settings.kind
    device_class = chosen or _DEVICE_CLASSES.get(unit)
    if device_class == "monetary":  # it allows no other state class
        return Classes(unit, device_class, "total")
    if device_class not in _METERS:
        if kind == "total":
            return Classes(unit or None, chosen, "total_increasing")
        return Classes(unit or None, device_class, "measurement")
    if kind == "total" or (kind is None and (chosen or unit not in _OFTEN_LEVELS)):
        return Classes(unit, device_class, "total_increasing")
    if chosen:  # a meter that also runs backwards
        return Classes(unit, chosen, "total")
    return Classes(unit, _STORES[device_class], "measurement")


class Discovery:
    """Each agent is a device, and each of its sensors has entities that read its republished estimate."""

    def __init__(self, config: RepublishConfig, status_topic: str) -> None:
        self._config, self._status_topic = config, status_topic
        self._origin = {"name": "hushwire", "sw_version": version("hushwire")}
        self.birth_topic = f"{config.discovery_prefix}/status"
        self.subscriptions = [self.birth_topic, f"{config.discovery_prefix}/+/+/+/config"]

    def create(self, fleet: str, settings: FleetSettings, estimate: Estimate) -> list[Message]:
        """An entity that the sensor does not have is deleted, since it may have had it."""
        entities = self._entities(fleet, settings, estimate)
        places = self._topics(fleet, estimate["sensor"])
        return [
            Message(topic, as_json(entities[role]) if role in entities else b"", retain=True)
            for role, topic in places.items()
        ]

    def delete(self, fleet: str, sensor: str) -> list[Message]:
        return [Message(topic, b"", retain=True) for topic in self._topics(fleet, sensor).values()]

    def _topics(self, fleet: str, sensor: str) -> dict[str, str]:
        """Of every entity that a sensor can have, by its role. A new role goes here and in `_entities`."""
        prefix = self._config.discovery_prefix
        return {
            "value": topics.discovery(prefix, fleet, sensor),
            "state": topics.discovery(prefix, fleet, sensor, "binary_sensor"),
            "alarm": topics.alarm_discovery(prefix, fleet, sensor),
        }

    def _entities(self, fleet: str, settings: FleetSettings, estimate: Estimate) -> dict[str, Entity]:
        common, chosen = self._common(fleet, estimate), self._config.device_classes.get(fleet)
        is_state = settings.kind == "state"
        found = classes(settings, None if is_state else chosen)._asdict()
        entities = {"value": common | found | {"value_template": "{{ value_json.value }}"}}
        entities["alarm"] = common | {
            "name": f"{common['name']} alarm",
            "unique_id": f"{common['unique_id']}/alarm",
            "device_class": "problem",
            "value_template": _HAS_ALARM,
            "json_attributes_template": _ALARM_ATTRIBUTES,
            # It stays available with no value, since that may be the alarm.
            "availability": [{"topic": self._status_topic}],
        }
        if is_state:
            own = {"unique_id": f"{common['unique_id']}/state", "value_template": _IS_ON}
            entities["state"] = common | own | {"device_class": chosen}
        return {
            role: {key: value for key, value in entity.items() if value is not None}
            for role, entity in entities.items()
        }

    def _common(self, fleet: str, estimate: Estimate) -> Entity:
        prefix, sensor, agent = self._config.prefix, estimate["sensor"], estimate["agent"]
        state_topic = topics.estimate(prefix, fleet, sensor)
        # A sums fleet's signal comes from no one agent, so there the fleet is the device.
        device = f"{prefix}/agents/{agent}" if agent else f"{prefix}/{fleet}"
        return {
            "name": estimate["label"] or (f"{fleet} {sensor}" if agent else sensor),
            "unique_id": state_topic,
            "state_topic": state_topic,
            "json_attributes_topic": state_topic,
            "json_attributes_template": _ATTRIBUTES,
            "availability": [
                {"topic": self._status_topic},
                {"topic": topics.availability(prefix, fleet, sensor)},
            ],
            "availability_mode": "all",
            "device": {"identifiers": [device], "name": agent or fleet, "manufacturer": "hushwire"},
            "origin": self._origin,
        }
