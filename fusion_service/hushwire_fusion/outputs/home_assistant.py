"""Decides which messages keep the broker's retained copy of the estimates right."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.api.listing import as_json
from hushwire_fusion.config import RepublishConfig
from hushwire_fusion.query.latest import Estimate, news

_TEMPERATURES = ("°C", "°F")
_ATTRIBUTES = "{{ {'bound': value_json.bound, 'basis': value_json.state} | tojson }}"


def presence(topic: str, *, online: bool) -> Message:
    return Message(topic, b"online" if online else b"offline", retain=True)


class Mirror:
    """Lasts for one connection, since the broker may have lost everything before the next.

    The broker itself says what earlier runs and other owners left on it, so a sensor that was retired
    meanwhile is still removed.
    """

    def __init__(self, config: RepublishConfig, status_topic: str) -> None:
        self._config, self._status_topic = config, status_topic
        self._origin = {"name": "hushwire", "sw_version": version("hushwire")}
        self._retained: defaultdict[str, set[str]] = defaultdict(set)
        self._told: dict[tuple[str, str], dict[str, Estimate]] = {}

    def overhear(self, messages: Iterable[Message]) -> None:
        for topic, payload, _ in messages:
            if names := topics.parse_estimate(self._config.prefix, topic):
                sensors = self._retained[names[0]]
                (sensors.add if payload else sensors.discard)(names[1])

    def update(self, owned: dict[tuple[str, str], list[Estimate]], retired: Iterable[str]) -> list[Message]:
        """`owned` has the estimates of each fleet that this instance owns, by its name and unit."""
        messages: list[Message] = []
        for (fleet, unit), found in owned.items():
            told = self._told.get((fleet, unit), {})
            for estimate in found:
                messages += self._changes(fleet, unit, told.get(estimate["sensor"]), estimate)
            messages += self._prune(fleet, {estimate["sensor"] for estimate in found})
        for fleet in retired:
            messages += self._prune(fleet, set())
        self._told = {
            key: {estimate["sensor"]: estimate for estimate in found} for key, found in owned.items()
        }
        return messages

    def _changes(self, fleet: str, unit: str, old: Estimate | None, new: Estimate) -> Iterator[Message]:
        prefix, sensor, online = self._config.prefix, new["sensor"], new["value"] is not None
        if old is None and self._config.home_assistant:
            topic = topics.discovery(self._config.discovery_prefix, fleet, sensor)
            yield Message(topic, as_json(self._entity(fleet, sensor, unit)), retain=True)
        if old is None or news(old) != news(new):
            yield Message(topics.estimate(prefix, fleet, sensor), as_json(new), retain=True)
        if old is None or online != (old["value"] is not None):
            yield presence(topics.availability(prefix, fleet, sensor), online=online)

    def _prune(self, fleet: str, kept: set[str]) -> Iterator[Message]:
        """An empty retained message clears a topic, and makes Home Assistant delete an entity."""
        gone, self._retained[fleet] = self._retained[fleet] - kept, kept
        prefix = self._config.prefix
        for sensor in sorted(gone):
            if self._config.home_assistant:
                yield Message(
                    topics.discovery(self._config.discovery_prefix, fleet, sensor), b"", retain=True
                )
            yield Message(topics.availability(prefix, fleet, sensor), b"", retain=True)
            yield Message(topics.estimate(prefix, fleet, sensor), b"", retain=True)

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
