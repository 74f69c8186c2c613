"""What an agent's link has cost since it started, on the wire and in both directions."""

import math
from collections.abc import Iterable

from hushwire.protocol import costs
from hushwire.protocol.frames import Message


class Meter:
    """Pings and handshakes count as uplink. `now` is monotonic seconds."""

    def __init__(self, *, tls: bool) -> None:
        self.tls = tls
        self.uplink_bytes = self.downlink_bytes = self.sent = self.received = 0
        self._quiet_since = math.inf

    @property
    def wire_bytes(self) -> int:
        return self.uplink_bytes + self.downlink_bytes

    @property
    def messages(self) -> int:
        return self.sent + self.received

    def connect(self, now: float) -> None:
        self.uplink_bytes += costs.session_bytes(tls=self.tls)
        self._quiet_since = now

    def disconnect(self) -> None:
        self._quiet_since = math.inf

    def send(self, messages: Iterable[Message], now: float) -> None:
        for message in messages:
            self.uplink_bytes += self.size(message)
            self.sent += 1
            self._quiet_since = now

    def receive(self, message: Message) -> None:
        self.downlink_bytes += self.size(message)
        self.received += 1

    def wait(self, now: float, keepalive_s: float) -> None:
        """Count the pings that the link sends whenever nothing else has left for a keepalive."""
        if now - self._quiet_since >= keepalive_s:
            pings = int((now - self._quiet_since) // keepalive_s)
            self.uplink_bytes += pings * costs.ping_bytes(tls=self.tls)
            self._quiet_since += pings * keepalive_s

    def correct(self, measured_bytes: int) -> None:
        """Take the link's own count, which knows of failed attempts and repeated packets.

        It replaces a higher estimate too, since a lead built up over weeks would hide a later burst.
        """
        self.uplink_bytes += measured_bytes - self.wire_bytes

    def size(self, message: Message) -> int:
        return costs.wire_bytes(message.topic, len(message.payload), tls=self.tls)
