"""A lasting MQTT link, driven by its owner's loop.

paho runs no thread here and its callback only collects messages, so no exception can kill the network
loop. Nothing is queued while the link is down: the cores decide what to send again.
"""

import contextlib
import logging
import math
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
from hushwire.mqtt.connect import UNDELIVERED_TIMEOUT_S, Dialler, KeepaliveRefused, LinkError
from hushwire.mqtt.filters import Filters, named
from hushwire.protocol.frames import Message
from hushwire.protocol.limits import LONGEST_KEEPALIVE_S, keepalive_below

log = logging.getLogger(__name__)

MOST_PER_POLL = 2000
_FIRST_RETRY_S = 0.25
_SETTLED_S = 10.0
_KEEPALIVE_CAPS_S = (30, 65_535)
"""The lowest cap that a broker is tried for, and MQTT's own."""


class Link:
    """Reconnects and resubscribes by itself. Only `wake` may be called from another thread.

    `session` counts connections, so that the owner can tell when there is a new one. `losses` counts those
    that ended unasked. `sent_at` and `heard_at` are the monotonic times of the last packets, pings too.
    """

    def __init__(self, dialler: Dialler, *, keepalive_s: int, longest_retry_s: float) -> None:
        self.session = self.losses = 0
        self.sent_at = self.heard_at = 0.0
        self.keepalive_cap_s = _KEEPALIVE_CAPS_S[1]
        """Lowered for as long as the broker refuses the keepalive."""
        self.problem: str | None = None
        self._probed_at = 0.0
        self.may_dial = True
        self.pings_when_deaf = True
        """Otherwise it pings only when it has sent nothing for a keepalive, which is all that MQTT asks."""
        self._closing = False
        self._ended_bytes = 0
        self._pinged_at = -math.inf
        self._filters: Filters | None = None
        self._dialler = dialler
        self._keepalive_s = self._dialled_keepalive_s = keepalive_s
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
    def subscribed(self) -> bool:
        """Whether the broker has answered every subscription, in one way or the other."""
        return self.connected and self._filters is not None and self._filters.settled

    @property
    def refusal(self) -> str | None:
        """Why a link that is connected does not hear all that it should."""
        if self._filters and (refused := self._filters.refused):
            return f"the broker at {self._dialler.address} refuses the subscription to {named(refused)}"
        return None

    @property
    def wire_bytes(self) -> int:
        """What all its connections and attempts have cost, in both directions."""
        connection = self._client and self._client.socket()
        return self._ended_bytes + (kernel.wire_bytes(connection) if connection else 0)

    def subscribe(self, topics: Iterable[str]) -> None:
        """Make these the subscriptions, now and after every reconnection."""
        if (wanted := set(topics)) != self._topics:
            self._topics = wanted
            if self._client and self._filters:
                self._filters.want(wanted)
                self.sent_at = time.monotonic()

    def set_keepalive(self, keepalive_s: int, *, at_once: bool = True) -> None:
        """MQTT fixes the keepalive when connecting, so a change reconnects, or waits until then."""
        self._keepalive_s = keepalive_s
        if at_once and self._client and self._client.keepalive != min(keepalive_s, self.keepalive_cap_s):
            self.hang_up()

    def hang_up(self) -> None:
        """Disconnect cleanly, which sends no last will. The link dials again as soon as it may."""
        if client := self._client:
            client.disconnect()
            self._abandon(client)  # if it is too congested to take even that
            self._client, self._dial_at = None, 0.0

    def publish(self, messages: Iterable[Message]) -> None:
        if self._client:
            for message in messages:
                self._client.publish(message.topic, message.payload, retain=message.retain)
                self.sent_at = time.monotonic()

    def probe(self, interval_s: float) -> float:
        """Ask the broker for a sign of life this often. Returns how long it has kept the link waiting.

        Leaving a topic that was never subscribed to is answered, and is no message that a broker bills.
        """
        if (client := self._client) is None:
            return 0.0
        now = time.monotonic()
        if client.on_unsubscribe is None and now >= self._probed_at + interval_s:
            self._probed_at = now
            client.on_unsubscribe = lambda *_: setattr(client, "on_unsubscribe", None)
            client.unsubscribe("hw/probe")
        return now - self._probed_at if client.on_unsubscribe else 0.0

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
        if self._client:
            timeout_s = min(timeout_s, self._ping_due_at(self._client) - time.monotonic())
        is_readable = self._wait(timeout_s)
        if client := self._client:
            if client.want_write():
                client.loop_write()
                self.sent_at = time.monotonic()
            self._read(client)
            if is_readable and self.connected:
                self.heard_at = time.monotonic()
            self._keep_alive(client)
        self._notice_loss()
        messages = self._inbox.copy()
        self._inbox.clear()
        return messages

    def close(self) -> None:
        """Send what is waiting and disconnect cleanly, which sends no last will."""
        if client := self._client:
            client.disconnect()
            self._closing = True
            deadline = time.monotonic() + 1
            while client.socket() and time.monotonic() < deadline:
                self.poll(0.05)
        self._client = self._dial_at = None
        self._alarm.close()
        self._bell.close()

    def _wait(self, timeout_s: float) -> bool:
        """True if the broker has sent something."""
        poller, is_pending = select.poll(), False
        poller.register(self._alarm, select.POLLIN)
        if self._client and (connection := self._client.socket()):
            poller.register(connection, select.POLLIN | (select.POLLOUT if self._client.want_write() else 0))
            is_pending = isinstance(connection, ssl.SSLSocket) and connection.pending() > 0
        events = dict(poller.poll(0 if is_pending else max(0, timeout_s) * 1000))
        if events.pop(self._alarm.fileno(), None):
            self._alarm.recv(4096)
        return is_pending or any(event & select.POLLIN for event in events.values())

    def _ping_due_at(self, client: paho.Client) -> float:
        """When to ping; or, while a ping is unanswered, when to give the connection up."""
        if self._pinged_at > self.heard_at:
            return self._pinged_at + min(client.keepalive, UNDELIVERED_TIMEOUT_S)
        return (min(self.sent_at, self.heard_at) if self.pings_when_deaf else self.sent_at) + client.keepalive

    def _keep_alive(self, client: paho.Client) -> None:
        """Left to itself, paho would also ping whenever it is deaf, and wait a keepalive for the answer."""
        if self._filters and self._filters.ask_again():
            self.sent_at = time.monotonic()
        if not self.connected or time.monotonic() < self._ping_due_at(client):
            return
        if self._pinged_at > self.heard_at:
            self._abandon(client)
            self._lose()
        else:
            client.loop_misc()
            self._pinged_at = self.sent_at = time.monotonic()

    def _abandon(self, client: paho.Client) -> None:
        if connection := client.socket():
            self._count(client, None, connection)
            client.on_socket_close = None
            connection.close()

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

    def _notice_loss(self) -> None:
        if self._client and not self.connected and not self._closing:
            self._lose()

    def _lose(self) -> None:
        self._client = None
        self.losses += 1
        problem = f"the broker at {self._dialler.address} dropped the connection"
        if time.monotonic() - self._connected_at > _SETTLED_S:
            self._retry_s = _FIRST_RETRY_S
        else:
            problem += " within seconds; if this repeats, another client probably has the same name"
        self._retry_later(problem)

    def _keep_connected(self) -> None:
        self._notice_loss()
        if not self._dialled.empty():
            outcome = self._dialled.get()
            if isinstance(outcome, LinkError):
                self._ended_bytes += outcome.wire_bytes
                self._take_failure(outcome)
            elif isinstance(outcome, Exception):
                raise outcome
            else:
                self._adopt(outcome)
        if self._dial_at is not None and self.may_dial and time.monotonic() >= self._dial_at:
            self._dial_at, self._dialled_keepalive_s = None, min(self._keepalive_s, self.keepalive_cap_s)
            # Name lookups and handshakes block, and the owner has readings to take meanwhile.
            threading.Thread(target=self._dial, name="dial", daemon=True).start()

    def _dial(self) -> None:
        try:
            self._dialled.put(self._dialler.dial(self._dialled_keepalive_s))
        except Exception as error:  # left to end this thread, it would leave the link down for ever
            self._dialled.put(error)
        self.wake()

    def _take_failure(self, error: LinkError) -> None:
        shorter_s = min(keepalive_below(self._dialled_keepalive_s), LONGEST_KEEPALIVE_S)
        if isinstance(error, KeepaliveRefused) and shorter_s >= _KEEPALIVE_CAPS_S[0]:
            self.keepalive_cap_s, self._dial_at = shorter_s, 0.0
        else:
            self.keepalive_cap_s = _KEEPALIVE_CAPS_S[1]
            self._retry_later(str(error))

    def _adopt(self, client: paho.Client) -> None:
        client.on_message, client.on_socket_close = self._collect, self._count
        self._client, self._connected_at, self.problem = client, time.monotonic(), None
        self.session += 1
        self._filters = Filters(client)
        self._filters.want(self._topics)
        self.sent_at = self.heard_at = time.monotonic()
        log.info("connected to the broker at %s", self._dialler.address)
        if client.keepalive == self.keepalive_cap_s < _KEEPALIVE_CAPS_S[1]:
            log.info("the keepalive is %d s, since the broker refused a longer one", client.keepalive)

    def _retry_later(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
        self._dial_at = time.monotonic() + self._retry_s * random.uniform(0.5, 1)
        self._retry_s = min(2 * self._retry_s, self._longest_retry_s)
