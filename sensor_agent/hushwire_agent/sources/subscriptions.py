"""Following MQTT topics, on the agent's own connection or at another broker."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import ClassVar

from paho.mqtt.matcher import MQTTMatcher

from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from hushwire_agent.sources.inbox import Inbox

KEEPALIVE_S = 30
LONGEST_RETRY_S = 5.0


class SourceBroker(BrokerConfig):
    """A broker that sensors publish to. It is never sent the password of the agent's own broker."""

    password_variable: ClassVar[str] = "HUSHWIRE_SOURCE_MQTT_PASSWORD"


class Subscriptions:
    """The inboxes that listen on one connection, by topic filter."""

    def __init__(self) -> None:
        self._inboxes: dict[str, list[Inbox[bytes]]] = {}
        self._tree = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._topics: list[str] | None = None
        self._outage: str | None = None

    def add(self, topic: str, inbox: Inbox[bytes]) -> None:
        self._inboxes.setdefault(topic, []).append(inbox)
        self._tree[topic], self._topics = topic, None
        inbox.outage = self._outage

    @property
    def topics(self) -> list[str]:
        """Without those that another covers: a broker may send a copy for each, which would double a sum."""
        if self._topics is None:  # they are asked for on every turn of a loop
            self._topics = [
                topic
                for topic in self._inboxes
                if not any(_covers(other, topic) for other in self._matching(topic))
            ]
        return self._topics

    def deliver(self, topic: str, payload: bytes, retained: bool) -> None:
        """Never raises or blocks. A retained message is of unknown age, so it is no reading."""
        for matching in self._matching(topic):
            for inbox in self._inboxes[matching]:
                if retained:
                    inbox.remark = "only a retained message of unknown age has arrived"
                else:
                    inbox.put(payload)

    def set_outage(self, outage: str | None) -> None:
        """Say why no message can come, or None once they can."""
        if outage != self._outage:
            self._outage = outage
            for inbox in chain(*self._inboxes.values()):
                inbox.outage = outage

    def _matching(self, topic: str) -> Iterator[str]:
        yield from self._tree.iter_match(topic)  # type: ignore[no-untyped-call]


def _covers(other: str, topic: str) -> bool:
    """Whether `other`, which matches the filter `topic` taken as a name, matches all that it does."""
    if topic.endswith("#") and not (other.endswith("#") and other.count("/") <= topic.count("/")):
        return False
    return other != topic


class Follower:
    """A connection to a sensors' broker, on one thread however many sensors use it."""

    def __init__(self, broker: SourceBroker) -> None:
        self._subscriptions = Subscriptions()
        dialler = Dialler(broker, f"hw-source-{secrets.token_hex(6)}")
        self._link = Link(dialler, keepalive_s=KEEPALIVE_S, longest_retry_s=LONGEST_RETRY_S)
        self._lock = threading.Lock()
        self._closing = False
        self._thread = threading.Thread(target=self._follow, name=f"follow {dialler.address}", daemon=True)
        self._thread.start()

    def add(self, topic: str, inbox: Inbox[bytes]) -> None:
        with self._lock:
            self._subscriptions.add(topic, inbox)
        self._link.wake()

    def close(self) -> None:
        self._closing = True
        self._link.wake()
        self._thread.join()

    def _follow(self) -> None:
        with closing(self._link) as link:
            while not self._closing:
                messages = link.poll(1.0)
                with self._lock:
                    link.subscribe(self._subscriptions.topics)
                    self._subscriptions.set_outage(link.problem)
                    for topic, payload, retained in messages:
                        self._subscriptions.deliver(topic, payload, retained)
