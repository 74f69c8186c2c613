"""Reading a connection's packets in bulk.

paho makes three system calls for each packet, and gives up the interpreter at each. That alone takes
longer than storing an event. Here the socket is read in large pieces, and messages at QoS 0 are cut
straight out of them. paho still handles every other packet, and the first of each piece, which tells it
that the connection is alive.
"""

import contextlib
import io

import paho.mqtt.client as paho

from hushwire.protocol.frames import Message

_PIECE_BYTES = 2**16
_PUBLISH, _RETAIN = 0x30, 0x01
_LONGEST_HEADER = 5


class Inflow:
    """Stands between a connected client and its socket. Messages go to `inbox`, in order."""

    def __init__(self, client: paho.Client, inbox: list[Message]) -> None:
        self._client, self._inbox = client, inbox
        self._unread = bytearray()
        self._needed = 0
        self._for_paho = io.BytesIO()
        client.on_message = self._collect
        # paho has no public way to be handed bytes.
        self._receive = client._sock_recv
        client._sock_recv = self._feed  # type: ignore[method-assign]

    def read(self) -> bool:
        """Take one piece. False if there was none."""
        try:
            piece = self._receive(_PIECE_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            piece = b""
        if not piece:
            self._hand_over(b"")  # which paho takes for the end of the connection
            return False
        self._unread += piece
        if len(self._unread) >= self._needed:
            del self._unread[: self._cut(bytes(self._unread))]
        return True

    def _cut(self, data: bytes) -> int:
        """Deal with every whole packet, and return how many bytes they took."""
        start, size, keep = 0, len(data), self._inbox.append
        while start + 1 < size:
            length, body = data[start + 1], start + 2
            if length & 0x80:
                length, body = _long_length(data, start)
            if (end := body + length) > size:
                self._needed = end - start
                return start
            if start and length > 2 and data[start] & ~_RETAIN == _PUBLISH:
                payload = body + 2 + (data[body] << 8 | data[body + 1])
                try:
                    topic = data[body + 2 : payload].decode()
                except UnicodeDecodeError:
                    topic = ""
                if topic and payload <= end:
                    keep(Message(topic, data[payload:end], data[start] > _PUBLISH))
                    start = end
                    continue
            self._hand_over(data[start:end])
            start = end
        self._needed = 0
        return start

    def _hand_over(self, packet: bytes) -> None:
        self._for_paho = io.BytesIO(packet)
        self._client.loop_read()

    def _feed(self, bufsize: int) -> bytes:
        return self._for_paho.read(bufsize)

    def _collect(self, _client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
        with contextlib.suppress(UnicodeDecodeError):  # not a topic that anything here subscribed to
            self._inbox.append(Message(message.topic, bytes(message.payload), message.retain))


def _long_length(data: bytes, start: int) -> tuple[int, int]:
    """A packet's remaining length, and where its body begins. One that runs on is left for paho to refuse."""
    length = 0
    for index, byte in enumerate(data[start + 1 : start + _LONGEST_HEADER]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return length, start + index + 2
    return 0, min(start + _LONGEST_HEADER, len(data) + 1)
