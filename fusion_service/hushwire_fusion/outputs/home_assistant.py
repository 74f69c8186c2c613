"""Home Assistant's MQTT discovery: the retained messages that create and delete its entities."""

from importlib.metadata import version

from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.config import RepublishConfig
from hushwire_fusion.outputs.alarm_entity import alarm_entity
from hushwire_fusion.query.encoding import as_json

_TEMPERATURES = ("°C", "°F")
_ATTRIBUTES = "{{ {'bound': value_json.bound, 'basis': value_json.state} | tojson }}"


class Discovery:
    """Each fleet is a device, and each sensor an entity that reads its republished estimate."""

    def __init__(self, config: RepublishConfig, status_topic: str) -> None:
        self._config, self._status_topic = config, status_topic
        self._origin = {"name": "hushwire", "sw_version": version("hushwire")}

    def create(self, fleet: str, sensor: str, unit: str) -> list[Message]:
        entity = self._entity(fleet, sensor, unit)
        return self._messages(
            fleet, sensor, as_json(entity), as_json(alarm_entity(entity, self._status_topic))
        )

    def delete(self, fleet: str, sensor: str) -> list[Message]:
        return self._messages(fleet, sensor, b"", b"")

    def _messages(self, fleet: str, sensor: str, value: bytes, alarm: bytes) -> list[Message]:
        prefix = self._config.discovery_prefix
        return [
            Message(topics.discovery(prefix, fleet, sensor), value, retain=True),
            Message(topics.alarm_discovery(prefix, fleet, sensor), alarm, retain=True),
        ]

    def _entity(self, fleet: str, sensor: str, unit: str) -> dict[str, object]:
        """Home Assistant's MQTT sensor. The templates hold no name, so no name can be run as one."""
        prefix = self._config.prefix
        state_topic = topics.estimate(prefix, fleet, sensor)
        entity: dict[str, object] = {
            "name": sensor,
            "unique_id": state_topic,
            "state_topic": state_topic,
            "value_template": "{{ value_json.value }}",
            "state_class": "measurement",
            "json_attributes_topic": state_topic,
            "json_attributes_template": _ATTRIBUTES,
            "availability": [
                {"topic": self._status_topic},
                {"topic": topics.availability(prefix, fleet, sensor)},
            ],
            "availability_mode": "all",
            "device": {"identifiers": [f"{prefix}/{fleet}"], "name": fleet, "manufacturer": "hushwire"},
            "origin": self._origin,
        }
        if unit:
            entity["unit_of_measurement"] = unit
        if unit in _TEMPERATURES:
            entity["device_class"] = "temperature"
        return entity
