"""The retained topic that says whether an instance's republished estimates are live."""

import hashlib
import socket
from contextlib import closing

from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.outputs.base import LONGEST_WAIT_S, Owner

KEEPALIVE_S = 2
"""A broker sends the will of a connection that has been silent for one and a half of these."""
PROBE_INTERVAL_S = 0.5
"""Far inside the keepalive, so that a busy moment does not pass for a cut."""


def presence(topic: str, *, online: bool) -> Message:
    return Message(topic, b"online" if online else b"offline", retain=True)


class Status:
    """The HTTP `port` tells instances on one machine apart."""

    def __init__(self, prefix: str, port: int) -> None:
        # The same after a restart, so the broker sends the old connection's will before the new one speaks.
        self._instance = hashlib.sha256(f"{socket.gethostname()}:{port}".encode()).hexdigest()[:8]
        self.topic = topics.status(prefix, self._instance)
        self.offline = presence(self.topic, online=False)

    def link(self, broker: BrokerConfig, role: str, keepalive_s: int) -> Link:
        """A connection whose loss makes the status `offline`."""
        dialler = Dialler(broker, f"hushwire-{role}-{self._instance}", self.offline)
        return Link(dialler, keepalive_s=keepalive_s, longest_retry_s=5)


class Watchdog:
    """Makes the status `offline` within seconds if the instance cannot ingest, freezes or is cut off.

    The connection that carries the estimates cannot do that, since it waits for the database between packets.
    """

    def __init__(self, broker: BrokerConfig, status: Status, owner: Owner) -> None:
        self._status, self._owner = status, owner
        self._link = status.link(broker, "watch", KEEPALIVE_S)
        self._link.subscribe([status.topic])
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        self._link.wake()

    def run(self) -> None:
        shown = offline = self._status.offline.payload
        with closing(self._link) as link:
            while not self._stopping:
                link.probe(PROBE_INTERVAL_S)
                for message in link.poll(LONGEST_WAIT_S):
                    shown = message.payload if message.topic == self._status.topic else shown
                if self._owner.problem and shown != offline:
                    link.publish([self._status.offline])
                    shown = offline
