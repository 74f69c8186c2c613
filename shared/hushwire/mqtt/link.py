"""A lasting MQTT link, driven by its owner's loop.

paho runs no thread here and its callback only collects messages, so no exception can kill the network
loop. Nothing is queued while the link is down: the cores decide what to send again.
"""

import contextlib
import logging
import random
import select
import socket
import ssl
import threading
import time
from collections.abc import Iterable
from queue import SimpleQueue

import paho.mqtt.client as paho

from hushwire.mqtt import kernel
from hushwire.mqtt.connect import Dialler, LinkError
from hushwire.protocol.frames import Message

log = logging.getLogger(__name__)

MOST_PER_POLL = 2000
_FIRST_RETRY_S = 0.25
_SETTLED_S = 10.0


class Link:
    """Reconnects and resubscribes by itself. Only `wake` may be called from another thread.

    `session` counts connections, so that the owner can tell when there is a new one.
    """

    def __init__(self, dialler: Dialler, *, keepalive_s: int, longest_retry_s: float) -> None:
        self.session = 0
        self.problem: str | None = None
        self.may_dial = True
        self.pings_when_deaf = True
        """Otherwise it pings only when it has sent nothing for a keepalive, which is all that MQTT asks."""
        self._ended_bytes = 0
        self._sent_at = 0.0
        self._dialler = dialler
        self._keepalive_s = keepalive_s
        self._longest_retry_s = longest_retry_s
        self._client: paho.Client | None = None
        self._dialled: SimpleQueue[paho.Client | Exception] = SimpleQueue()
        self._dial_at: float | None = 0.0
        self._retry_s = _FIRST_RETRY_S
        self._connected_at = 0.0
        self._topics: set[str] = set()
        self._inbox: list[Message] = []
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)

    @property
    def connected(self) -> bool:
        return self._client is not None and self._client.socket() is not None

    @property
    def wire_bytes(self) -> int:
        """What all its connections and attempts have cost, in both directions."""
        connection = self._client and self._client.socket()
        return self._ended_bytes + (kernel.wire_bytes(connection) if connection else 0)

    def subscribe(self, topics: Iterable[str]) -> None:
        """Make these the subscriptions, now and after every reconnection."""
        wanted = set(topics)
        if self._client and (new := wanted - self._topics):
            self._client.subscribe([(topic, 0) for topic in sorted(new)])
        if self._client and (old := self._topics - wanted):
            self._client.unsubscribe(sorted(old))
        self._topics = wanted

    def set_keepalive(self, keepalive_s: int, *, at_once: bool = True) -> None:
        """MQTT fixes the keepalive when connecting, so a change reconnects, or waits until then."""
        self._keepalive_s = keepalive_s
        if at_once and self._client and self._client.keepalive != keepalive_s:
            self.hang_up()

    def hang_up(self) -> None:
        """Disconnect cleanly, which sends no last will. The link dials again as soon as it may."""
        if client := self._client:
            client.disconnect()
            if connection := client.socket():  # too congested to take even that
                self._count(client, None, connection)
                client.on_socket_close = None
                connection.close()
            self._client, self._dial_at = None, 0.0

    def publish(self, messages: Iterable[Message]) -> None:
        if self._client:
            for message in messages:
                self._client.publish(message.topic, message.payload, retain=message.retain)
                self._sent_at = time.monotonic()

    def wake(self) -> None:
        """End the current or next `poll` at once."""
        with contextlib.suppress(OSError):  # it has been rung already, or the link is closed
            self._bell.send(b"!")

    def poll(self, timeout_s: float) -> list[Message]:
        """Wait until messages arrive, the link changes, `wake` is called or the time is up."""
        session = self.session
        self._keep_connected()
        if session != self.session:
            return []
        if self._dial_at is not None and self.may_dial:
            timeout_s = min(timeout_s, self._dial_at - time.monotonic())
        self._wait(timeout_s)
        if client := self._client:
            if client.want_write():
                client.loop_write()
            self._read(client)
            if self.pings_when_deaf:
                client.loop_misc()
            elif time.monotonic() >= self._sent_at + client.keepalive:
                client.loop_misc()
                self._sent_at = time.monotonic()
        messages = self._inbox.copy()
        self._inbox.clear()
        return messages

    def close(self) -> None:
        """Send what is waiting and disconnect cleanly, which sends no last will."""
        if client := self._client:
            client.disconnect()
            deadline = time.monotonic() + 1
            while client.socket() and time.monotonic() < deadline:
                self.poll(0.05)
        self._client = self._dial_at = None
        self._alarm.close()
        self._bell.close()

    def _wait(self, timeout_s: float) -> None:
        poller = select.poll()
        poller.register(self._alarm, select.POLLIN)
        if self._client and (connection := self._client.socket()):
            poller.register(connection, select.POLLIN | (select.POLLOUT if self._client.want_write() else 0))
            if isinstance(connection, ssl.SSLSocket) and connection.pending():
                timeout_s = 0
        if any(descriptor == self._alarm.fileno() for descriptor, _ in poller.poll(max(0, timeout_s) * 1000)):
            self._alarm.recv(4096)

    def _read(self, client: paho.Client) -> None:
        """paho reads one packet a call, and says nothing when there was none."""
        for collected in range(len(self._inbox), MOST_PER_POLL):
            client.loop_read()
            if len(self._inbox) == collected:
                break

    def _collect(self, _client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
        with contextlib.suppress(UnicodeDecodeError):  # not a topic that anything here subscribed to
            self._inbox.append(Message(message.topic, bytes(message.payload), message.retain))

    def _count(self, _client: paho.Client, _data: object, connection: object) -> None:
        self._ended_bytes += kernel.final_bytes(connection)

    def _keep_connected(self) -> None:
        if self._client and not self.connected:
            self._client = None
            problem = f"the broker at {self._dialler.address} dropped the connection"
            if time.monotonic() - self._connected_at > _SETTLED_S:
                self._retry_s = _FIRST_RETRY_S
            else:
                problem += " within seconds; if this repeats, another agent probably has the same name"
            self._retry_later(problem)
        if not self._dialled.empty():
            outcome = self._dialled.get()
            if isinstance(outcome, LinkError):
                self._ended_bytes += outcome.wire_bytes
                self._retry_later(str(outcome))
            elif isinstance(outcome, Exception):
                raise outcome
            else:
                self._adopt(outcome)
        if self._dial_at is not None and self.may_dial and time.monotonic() >= self._dial_at:
            self._dial_at = None
            # Name lookups and handshakes block, and the owner has readings to take meanwhile.
            threading.Thread(target=self._dial, name="dial", daemon=True).start()

    def _dial(self) -> None:
        try:
            self._dialled.put(self._dialler.dial(self._keepalive_s))
        except Exception as error:  # left to end this thread, it would leave the link down for ever
            self._dialled.put(error)
        self.wake()

    def _adopt(self, client: paho.Client) -> None:
        client.on_message, client.on_socket_close = self._collect, self._count
        self._client, self._connected_at, self.problem = client, time.monotonic(), None
        self.session += 1
        topics, self._topics = self._topics, set()
        self.subscribe(topics)
        log.info("connected to the broker at %s", self._dialler.address)

    def _retry_later(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
        self._dial_at = time.monotonic() + self._retry_s * random.uniform(0.5, 1)
        self._retry_s = min(2 * self._retry_s, self._longest_retry_s)
