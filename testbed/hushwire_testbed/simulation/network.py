"""Simulated time, and all that MQTT can do to a message: lose it, repeat it, delay it and retain it."""

import heapq
import itertools
from collections.abc import Callable
from random import Random
from typing import Protocol

from hushwire.protocol.frames import Message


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


class Peer(Protocol):
    will: Message | None

    def wants(self, topic: str) -> bool: ...
    def on_connect(self) -> None: ...
    def on_disconnect(self) -> None: ...
    def on_message(self, message: Message) -> None: ...


class Network:
    """A peer that is `cut` loses everything both ways, and nobody is told until `drop`."""

    def __init__(self, timeline: Timeline, rng: Random) -> None:
        self.loss = self.repeats = 0.0
        self.longest_delay_s = 0.02
        self.cut: set[Peer] = set()
        self.up = True
        self._timeline, self._rng = timeline, rng
        self._sessions: dict[Peer, object] = {}
        self._retained: dict[str, Message] = {}

    def connect(self, peer: Peer) -> None:
        if self.up and peer not in self.cut and peer not in self._sessions:
            self._sessions[peer] = object()
            peer.on_connect()
            for message in self._retained.values():
                self._deliver(peer, message)

    def drop(self, peer: Peer, *, cleanly: bool = False) -> None:
        if self._sessions.pop(peer, None):
            peer.on_disconnect()
            if peer.will and not cleanly:
                self._forward(peer.will)

    def crash(self) -> None:
        self.up = False
        self._retained.clear()
        for peer in list(self._sessions):
            self.drop(peer, cleanly=True)

    def publish(self, peer: Peer, messages: list[Message]) -> None:
        if peer in self._sessions and peer not in self.cut:
            for message in messages:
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
            if self._sessions.get(peer) is session and peer not in self.cut:
                peer.on_message(message)

        for _ in range(1 + (self._rng.random() < self.repeats)):
            self._timeline.after(self._rng.random() ** 3 * self.longest_delay_s, arrive)
