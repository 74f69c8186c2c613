"""A relay that holds MQTT 3.1.1 clients to the documented limits of AWS IoT Core and Azure Event Grid."""

import time
from collections import Counter, defaultdict

from tests.support.relay import Relay

CONNECT, PUBLISH, SUBSCRIBE, UNSUBSCRIBE = 1, 3, 8, 10


class HostedRelay(Relay):
    """It hangs up on a client that passes a limit, and notes why in `breaches`.

    Publishes past 100 a second are dropped without a word, and counted in `throttled`.
    While `refusing`, it answers every subscription with a failure. `keepalives` has those it let in.
    """

    def __init__(self, address):
        self.breaches, self.keepalives, self.refusing = [], [], False
        self._unread, self._filters = defaultdict(bytes), defaultdict(set)
        self.throttled, self._published = 0, Counter()
        super().__init__(address)

    def _pass(self, source, data):
        self._unread[source] += data
        while split := _first_packet(self._unread[source]):
            packet, body = split
            self._unread[source] = self._unread[source][len(packet) :]
            passes = self._from_client if source in self._nears else self._from_broker
            if passes(source, packet, body):
                self._peers[source].sendall(packet)

    def _from_client(self, client, packet, body):
        kind = packet[0] >> 4
        self._require(len(packet) <= 128 * 1024, "message size")
        if kind == CONNECT:
            if body[6] != 4:
                raise OSError("only MQTT 3.1.1 is relayed")
            self._require((keepalive_s := int.from_bytes(body[8:10])) <= 1160, "keepalive")
            self._require(len(_text(body, 10)) <= 128, "client id")
            self.keepalives.append(keepalive_s)
        elif kind == PUBLISH:
            self._published[second := (client, int(time.monotonic()))] += 1
            if self._published[second] > 100:
                self.throttled += 1
                return False
        elif kind in (SUBSCRIBE, UNSUBSCRIBE):
            filters, at = set(), 2
            while at < len(body):
                filters.add(topic := _text(body, at))
                at += 2 + len(topic) + (kind == SUBSCRIBE)
            self._require(len(filters) <= 8, "filters in a packet")
            if kind == UNSUBSCRIBE:
                self._filters[client] -= filters
            elif self.refusing:
                client.sendall(bytes([0x90, 2 + len(filters), *body[:2], *[0x80] * len(filters)]))
                return False
            else:
                self._filters[client] |= filters
                self._require(len(self._filters[client]) <= 50, "filters in a connection")
        return True

    def _from_broker(self, broker, packet, body):
        """A wildcard gets no retained message."""
        is_retained = packet[0] >> 4 == PUBLISH and packet[0] & 1
        return not is_retained or _text(body, 0) in self._filters[self._peers[broker]]

    def _require(self, condition, limit):
        if not condition:
            self.breaches.append(limit)
            raise OSError(limit)


def _first_packet(data):
    """The first packet and its body, if all of it has come."""
    length = 0
    for index, byte in enumerate(data[1:5]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            end = index + 2 + length
            return (data[:end], data[index + 2 : end]) if len(data) >= end else None
    return None


def _text(body, at):
    return body[at + 2 : at + 2 + int.from_bytes(body[at : at + 2])]
