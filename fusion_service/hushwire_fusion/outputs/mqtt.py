"""Republishes estimates as retained messages on the service's broker."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from sqlalchemy.exc import SQLAlchemyError

from hushwire.mqtt.connect import BrokerConfig
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.config import RepublishConfig
from hushwire_fusion.outputs.base import FleetUpdate, Output, Update
from hushwire_fusion.outputs.echoes import Echoes
from hushwire_fusion.outputs.home_assistant import Discovery
from hushwire_fusion.outputs.mqtt_status import Status, presence
from hushwire_fusion.query.encoding import as_json
from hushwire_fusion.query.feed import Change
from hushwire_fusion.store.reader import Reader

_KEEPALIVE_S = 30


class MqttOutput(Output):
    """Has a connection of its own."""

    def __init__(self, config: RepublishConfig, broker: BrokerConfig, status: Status, reader: Reader) -> None:
        self._config, self._status, self._reader = config, status, reader
        self._link = status.link(broker, "out", _KEEPALIVE_S)
        self._retained = RetainedTopics(config, status.topic)
        self._link.subscribe(self._retained.subscriptions)
        self._fresh_starts, self._knows_retired = 0, False

    def write(self, update: Update) -> None:
        if not self._knows_retired:
            with contextlib.suppress(SQLAlchemyError):  # the update reports it, and the next tries again
                self._retained.suspect(self._reader.retired_sensors())
                self._knows_retired = True
        self._link.publish(self._retained.update(update))

    def wait(self, timeout_s: float) -> int | None:
        session = self._link.session
        messages = self._link.poll(timeout_s)
        if self._link.session != session:
            self._retained = RetainedTopics(self._config, self._status.topic)
            self._fresh_starts, self._knows_retired = self._fresh_starts + 1, False
        self._fresh_starts += self._retained.receive(messages)
        return self._fresh_starts if self._link.connected else None

    def close(self) -> None:
        self._link.publish([self._status.offline])  # a clean disconnection sends no will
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
        self._echoes = Echoes()
        self._heard_status: Message | None = None
        self._sent_status: Message | None = None

    @property
    def subscriptions(self) -> list[str]:
        """All that it publishes comes back on these."""
        return [f"{self._prefix}/#", *(self._discovery.subscriptions if self._discovery else ())]

    def suspect(self, sensors: Iterable[tuple[str, str]]) -> None:
        """These may be on the broker, by fleet and name. Some brokers tell a wildcard of nothing retained."""
        for fleet, sensor in sensors:
            self._sensors[fleet].add(sensor)

    def receive(self, messages: Iterable[Message]) -> bool:
        """Take what the broker has, whoever published it. True if Home Assistant has just started."""
        is_born = False
        for message in messages:
            topic, payload, retained = message
            self._echoes.hear(message)
            if topic == self._status_topic:
                self._heard_status = message._replace(retain=True)
            elif self._discovery and topic == self._discovery.birth_topic:
                is_born |= payload == b"online" and not retained
            elif names := topics.parse_estimate(self._prefix, topic):
                sensors = self._sensors[names[0]]
                (sensors.add if payload else sensors.discard)(names[1])
        return is_born

    def update(self, update: Update) -> list[Message]:
        mine = {*(fleet.name for fleet in update.fleets), *update.retired_fleets}
        self._echoes.served = {fleet.name for fleet in update.fleets if update.healthy}
        by_topic = {each[1].topic: each for each in self._echoes.overdue(mine)}
        by_topic |= {each[1].topic: each for each in self._changes(update)}
        for fleet, message in by_topic.values():
            self._echoes.expect(fleet, message)
        messages = [message for _, message in by_topic.values()]
        status = presence(self._status_topic, online=update.healthy)
        if status != self._sent_status:  # last, so that no value from before an outage is shown as live
            messages.append(status)
        elif status != self._heard_status:  # first, where a rate limit lets it through
            messages.insert(0, status)
        self._sent_status = status
        return messages

    def _changes(self, update: Update) -> Iterator[tuple[str, Message]]:
        for fleet in update.fleets:
            for change in fleet.difference.changed:
                yield from ((fleet.name, message) for message in self._publish(fleet, change))
        kept: dict[str, Set[str]] = {name: set() for name in update.retired_fleets}
        kept |= {fleet.name: fleet.difference.present for fleet in update.fleets}
        for name, sensors in kept.items():
            yield from ((name, message) for message in self._clear_except(name, sensors))

    def _publish(self, fleet: FleetUpdate, change: Change) -> Iterator[Message]:
        old, new = change
        sensor, online = new["sensor"], new["value"] is not None
        if self._discovery and (old is None or (old["agent"], old["label"]) != (new["agent"], new["label"])):
            yield from self._discovery.create(fleet.name, fleet.settings, new)
        yield Message(topics.estimate(self._prefix, fleet.name, sensor), as_json(new), retain=True)
        if old is None or online != (old["value"] is not None):
            yield presence(topics.availability(self._prefix, fleet.name, sensor), online=online)

    def _clear_except(self, fleet: str, kept: Set[str]) -> Iterator[Message]:
        """An empty retained message clears a topic."""
        gone, self._sensors[fleet] = self._sensors[fleet].difference(kept), set(kept)
        for sensor in sorted(gone):
            if self._discovery:
                yield from self._discovery.delete(fleet, sensor)
            yield Message(topics.availability(self._prefix, fleet, sensor), b"", retain=True)
            yield Message(topics.estimate(self._prefix, fleet, sensor), b"", retain=True)
