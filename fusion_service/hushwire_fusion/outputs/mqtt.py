"""Republishes estimates as retained messages on the service's broker."""

import hashlib
import socket
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.config import RepublishConfig
from hushwire_fusion.outputs.base import Output, Update
from hushwire_fusion.outputs.home_assistant import Discovery
from hushwire_fusion.query.encoding import as_json
from hushwire_fusion.query.feed import Change

_KEEPALIVE_S = 30


class MqttOutput(Output):
    """Has a connection of its own. The HTTP `port` tells instances on one machine apart."""

    def __init__(self, config: RepublishConfig, broker: BrokerConfig, port: int) -> None:
        self._config = config
        # The same after a restart, so the broker sends the old connection's will before the new one speaks.
        instance = hashlib.sha256(f"{socket.gethostname()}:{port}".encode()).hexdigest()[:8]
        self._status_topic = topics.status(config.prefix, instance)
        self._will = _presence(self._status_topic, online=False)
        dialler = Dialler(broker, f"hushwire-out-{instance}", self._will)
        self._link = Link(dialler, keepalive_s=_KEEPALIVE_S, longest_retry_s=5)
        self._link.subscribe([topics.estimate(config.prefix, "+", "+")])
        self._retained = RetainedTopics(config, self._status_topic)

    def write(self, update: Update) -> None:
        self._link.publish(self._retained.update(update))

    def wait(self, timeout_s: float) -> int | None:
        session = self._link.session
        messages = self._link.poll(timeout_s)
        if self._link.session != session:
            self._retained = RetainedTopics(self._config, self._status_topic)
        self._retained.receive(messages)
        return self._link.session if self._link.connected else None

    def close(self) -> None:
        self._link.publish([self._will])  # a clean disconnection sends no will
        self._link.close()


class RetainedTopics:
    """Decides which messages keep the broker's retained topics right.

    It lasts for one connection, since the broker may have lost everything before the next. The broker itself
    says what earlier runs and other owners left on it, so a sensor that was retired meanwhile is removed.
    """

    def __init__(self, config: RepublishConfig, status_topic: str) -> None:
        self._prefix, self._status_topic = config.prefix, status_topic
        self._discovery = Discovery(config, status_topic) if config.home_assistant else None
        self._sensors: defaultdict[str, set[str]] = defaultdict(set)  # on the broker, by fleet
        self._healthy: bool | None = None

    def receive(self, messages: Iterable[Message]) -> None:
        """Take the estimates that the broker has, whoever published them."""
        for topic, payload, _ in messages:
            if names := topics.parse_estimate(self._prefix, topic):
                sensors = self._sensors[names[0]]
                (sensors.add if payload else sensors.discard)(names[1])

    def update(self, update: Update) -> list[Message]:
        messages: list[Message] = []
        for fleet, unit, difference in update.fleets:
            for change in difference.changed:
                messages += self._publish(fleet, unit, change)
            messages += self._clear_except(fleet, difference.present)
        for fleet in update.retired_fleets:
            messages += self._clear_except(fleet, set())
        # Last, so that no value from before an outage is shown as live.
        if update.healthy != self._healthy:
            self._healthy = update.healthy
            messages.append(_presence(self._status_topic, online=update.healthy))
        return messages

    def _publish(self, fleet: str, unit: str, change: Change) -> Iterator[Message]:
        old, new = change
        sensor, online = new["sensor"], new["value"] is not None
        if old is None and self._discovery:
            yield from self._discovery.create(fleet, sensor, unit)
        yield Message(topics.estimate(self._prefix, fleet, sensor), as_json(new), retain=True)
        if old is None or online != (old["value"] is not None):
            yield _presence(topics.availability(self._prefix, fleet, sensor), online=online)

    def _clear_except(self, fleet: str, kept: Set[str]) -> Iterator[Message]:
        """An empty retained message clears a topic."""
        gone, self._sensors[fleet] = self._sensors[fleet].difference(kept), set(kept)
        for sensor in sorted(gone):
            if self._discovery:
                yield from self._discovery.delete(fleet, sensor)
            yield Message(topics.availability(self._prefix, fleet, sensor), b"", retain=True)
            yield Message(topics.estimate(self._prefix, fleet, sensor), b"", retain=True)


def _presence(topic: str, *, online: bool) -> Message:
    return Message(topic, b"online" if online else b"offline", retain=True)
