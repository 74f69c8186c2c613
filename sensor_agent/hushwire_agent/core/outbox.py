"""Events that the service has not yet acknowledged, and which of them to send when.

Each is either in flight or waiting. A new event goes at once. Waiting ones go in bursts, newest first, and
each burst waits for its acknowledgement, so that a long backlog never overflows a broker's queue.
"""

from collections import OrderedDict
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

from hushwire.protocol.frames import Event

BURST_EVENTS = 200
PROMPT_ACK_S = 10.0

Key = tuple[int, int]
"""Boot and sequence number."""


class Entry(NamedTuple):
    sensor: str
    event: Event

    @property
    def key(self) -> Key:
        return self.event.boot, self.event.seq


class Writes(NamedTuple):
    """What the journal must take before the core's messages are published."""

    entries: dict[Key, Entry | None]
    """An entry to write, or None to delete."""
    state: dict[str, Any] | None = None
    sync: bool = False
    """They must reach the disk too. The service would store a revised entry twice if a power cut undid it."""


class Outbox:
    """Holds at most `capacity` events; beyond that the oldest is `dropped`."""

    def __init__(self, capacity: int, saved: Iterable[Entry] = ()) -> None:
        self.entries = OrderedDict((entry.key, entry) for entry in saved)
        self._changes: dict[Key, Entry | None] = {}
        self.dropped = 0
        self._revised = False
        self._capacity = capacity
        self._crowded = max(1, min(capacity // 4, 2 * BURST_EVENTS))
        self._waiting = dict.fromkeys(self.entries)
        self._flight: dict[Key, float] = {}
        self._urgent: tuple[Key, float] | None = None

    def add(self, entry: Entry) -> None:
        key = entry.key
        self.entries[key] = self._changes[key] = entry
        self._waiting[key] = None
        while len(self.entries) > self._capacity:
            self._remove(next(iter(self.entries)))
            self.dropped += 1

    def send(self, entry: Entry, now: float, *, urgent: bool = False) -> Entry:
        """Put a waiting entry in flight, and return it as it should be published."""
        key = entry.key
        self._waiting.pop(key, None)
        self._flight[key] = now
        if urgent or (self._urgent is None and len(self._flight) >= self._crowded):
            self._urgent = key, now
            return Entry(entry.sensor, entry.event._replace(urgent=True))
        return entry

    def burst(self, now: float, held: Container[str]) -> list[Entry]:
        """The next waiting events, leaving out those of `held` sensors until the next `resend`."""
        chosen: list[Entry] = []
        while self._waiting and self._urgent is None and len(chosen) < BURST_EVENTS:
            entry = self.entries[self._waiting.popitem()[0]]
            if entry.sensor not in held:
                chosen.append(entry)
        return [self.send(entry, now, urgent=entry is chosen[0]) for entry in reversed(chosen)]

    def acknowledge(self, runs: list[tuple[int, int, int]]) -> None:
        """Forget stored events. Any sent before them and still unacknowledged were lost, and wait again."""
        stored = [
            key
            for key in self._flight
            if any(boot == key[0] and first <= key[1] <= last for boot, first, last in runs)
        ]
        if stored:
            for key in list(self._flight):
                del self._flight[key]
                self._waiting[key] = None
                if key == stored[-1]:
                    break
        for key in stored:
            self._remove(key)
        if self._urgent and self._urgent[0] not in self._flight:
            self._urgent = None

    def resend(self) -> None:
        """Presume that everything in flight was lost."""
        self._waiting = dict.fromkeys(self.entries)
        self._flight.clear()
        self._urgent = None

    def overdue(self, now: float, ack_interval_s: float) -> bool:
        """Whether an acknowledgement should have come by now."""
        if self._urgent and now - self._urgent[1] > PROMPT_ACK_S:
            return True
        return now - next(iter(self._flight.values()), now) > 1.25 * ack_interval_s + PROMPT_ACK_S

    def revise(self, change: Callable[[Event], Event]) -> None:
        for key, (sensor, event) in list(self.entries.items()):
            if (revised := change(event)) != event:
                self.entries[key] = self._changes[key] = Entry(sensor, revised)
                self._revised = True

    def drain(self) -> Writes:
        writes = Writes(self._changes, sync=self._revised)
        self._changes, self._revised = {}, False
        return writes

    def _remove(self, key: Key) -> None:
        del self.entries[key]
        self._changes[key] = None
        self._waiting.pop(key, None)
        self._flight.pop(key, None)
