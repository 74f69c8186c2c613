"""Simulated time, and all that MQTT can do to a message: lose it, repeat it, delay it and retain it."""

import heapq
import itertools
import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple, Protocol

from hushwire.protocol import costs
from hushwire.protocol.frames import Message

DELAY_S = 0.01
"""With no jitter on top, messages keep their order, as they do on one MQTT connection."""


class Timeline:
    """True seconds since the start."""

    def __init__(self) -> None:
        self.now = 0.0
        self._queue: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def after(self, delay_s: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._queue, (self.now + delay_s, next(self._order), action))

    def run_until(self, end: float) -> None:
        while self._queue and self._queue[0][0] <= end:
            self.now, _, action = heapq.heappop(self._queue)
            action()
        self.now = end


class Charge(NamedTuple):
    time_s: float
    wire_bytes: int
    messages: int


class Bill:
    """What one peer's link costs over TLS, as its carrier counts it.

    `seen_bytes` is the part that the peer's kernel could count, which leaves out what came too late.
    """

    def __init__(self) -> None:
        self.charges: list[Charge] = []
        self.seen_bytes = 0
        self._ping_at, self._keepalive_s = math.inf, math.inf

    def add(self, now: float, wire_bytes: int, messages: int = 0, *, seen: bool = True) -> None:
        self.charges.append(Charge(now, wire_bytes, messages))
        self.seen_bytes += wire_bytes * seen

    def open(self, now: float, keepalive_s: float) -> None:
        self.add(now, costs.session_bytes())
        self._ping_at, self._keepalive_s = now + keepalive_s, keepalive_s

    def close(self, now: float) -> None:
        self.ping_until(now)
        self._ping_at = math.inf

    def send(self, now: float, message: Message) -> None:
        self.ping_until(now)
        self.add(now, _wire_bytes(message), 1)
        self._ping_at = now + self._keepalive_s

    def ping_until(self, now: float) -> None:
        while self._ping_at <= now:
            self.add(self._ping_at, costs.ping_bytes())
            self._ping_at += self._keepalive_s


class Peer(Protocol):
    will: Message | None
    bill: Bill

    def wants(self, topic: str) -> bool: ...
    def on_connect(self) -> None: ...
    def on_disconnect(self) -> None: ...
    def on_message(self, message: Message) -> None: ...


class Network:
    """A peer that is `cut` loses everything both ways, and nobody is told until `drop`."""

    def __init__(self, timeline: Timeline, rng: Random) -> None:
        self.loss = self.repeats = self.jitter_s = 0.0
        self.cut: set[Peer] = set()
        self.up = True
        self._timeline, self._rng = timeline, rng
        self._sessions: dict[Peer, object] = {}
        self._retained: dict[str, Message] = {}

    def is_connected(self, peer: Peer) -> bool:
        return peer in self._sessions

    def dial(self, peer: Peer, keepalive_s: float = math.inf) -> bool:
        if not self.up or peer in self.cut:
            peer.bill.add(self._timeline.now, costs.FAILED_DIAL_BYTES)
            return False
        self._sessions[peer] = object()
        peer.bill.open(self._timeline.now, keepalive_s)
        peer.on_connect()
        for message in self._retained.values():
            self._deliver(peer, message)
        return True

    def drop(self, peer: Peer, *, cleanly: bool = False) -> None:
        if self._sessions.pop(peer, None):
            peer.bill.close(self._timeline.now)
            peer.on_disconnect()
            if peer.will and not cleanly:
                self._forward(peer.will)

    def crash(self) -> None:
        self.up = False
        self._retained.clear()
        for peer in list(self._sessions):
            self.drop(peer, cleanly=True)

    def publish(self, peer: Peer, messages: list[Message]) -> None:
        if peer in self._sessions:
            for message in messages:
                peer.bill.send(self._timeline.now, message)
                if peer not in self.cut:
                    self._forward(message)

    def _forward(self, message: Message) -> None:
        if message.retain:
            self._retained[message.topic] = message
        for peer in self._sessions:
            self._deliver(peer, message)

    def _deliver(self, peer: Peer, message: Message) -> None:
        if not peer.wants(message.topic) or self._rng.random() < self.loss:
            return
        session = self._sessions[peer]

        def arrive() -> None:
            if peer not in self.cut:
                in_time = self._sessions.get(peer) is session
                peer.bill.add(self._timeline.now, _wire_bytes(message), 1, seen=in_time)
                if in_time:
                    peer.on_message(message)

        for _ in range(1 + (self._rng.random() < self.repeats)):
            self._timeline.after(DELAY_S + self._rng.random() ** 3 * self.jitter_s, arrive)


def _wire_bytes(message: Message) -> int:
    return costs.wire_bytes(message.topic, len(message.payload))
