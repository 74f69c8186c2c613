"""The agent's core on a simulated device, with its own clocks, disk and sensors, and a log of the truth."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from random import Random

from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_agent.core.agent import Agent
from hushwire_agent.core.outbox import Entry, Key, Outbox
from hushwire_testbed.simulation.network import Network, Timeline
from hushwire_testbed.simulation.server import EPOCH_S, FLEET

SYNC_S = 20.0


@dataclass
class Taken:
    """A true reading, with the slot that the agent gave it and the true time."""

    slot: int
    value: float
    time_s: float


class Device:
    """`chosen` has every event that the agent made, and `forfeited` those that the promises let it lose."""

    def __init__(
        self, timeline: Timeline, network: Network, rng: Random, name: str, buffer_events: int
    ) -> None:
        self.name = name
        self.sensors = [f"{name}{i}" for i in range(rng.choice([1, 1, 2]))]
        self.core: Agent | None = None
        self.will: Message | None = None
        self.wall_error_s = 0.0
        self.failing: set[str] = set()
        self.stalled = False
        self.taken: defaultdict[str, list[Taken]] = defaultdict(list)
        self.chosen: dict[Key, Entry] = {}
        self.forfeited: set[Key] = set()
        self._timeline, self._network, self._rng, self._buffer_events = timeline, network, rng, buffer_events
        self._topics = topics.downlink(FLEET, name)
        self._rate = 1 + rng.choice([0, 1e-4, 2e-3]) * rng.uniform(-1, 1)
        self._levels = dict.fromkeys(self.sensors, 20.0)
        self._journal: dict[Key, Entry] = {}
        self._disk: dict[Key, Entry] = {}
        self._state = "null"
        self._guessed: list[Taken] = []
        self._zero = self._synced_at = 0.0
        self._slot: int | None = None
        self.start()
        self._turn()

    @property
    def _now(self) -> float:
        return (self._timeline.now - self._zero) * self._rate

    def start(self) -> None:
        if self.core is None:
            self._zero, self._slot, self._guessed = self._timeline.now, None, []
            self.core = Agent(
                FLEET,
                self.name,
                self.sensors,
                outbox=Outbox(self._buffer_events, self._journal.values()),
                rng=self._rng,
                wall_s=lambda: EPOCH_S + self._timeline.now + self.wall_error_s,
                now=self._now,
                saved=json.loads(self._state),
            )
            self.will = self.core.goodbye()

    def stop(self) -> None:
        if self.core:
            self._send([*self.core.stop(self._now), self.core.goodbye()])
            self._sync()
            self._network.drop(self, cleanly=True)
            self.core = None

    def crash(self, *, with_will: bool = True) -> None:
        self._network.drop(self, cleanly=not with_will)
        self.core = None

    def lose_power(self) -> None:
        self.crash(with_will=False)
        self.forfeited |= self._journal.keys() - self._disk.keys()
        self._journal = dict(self._disk)

    def wants(self, topic: str) -> bool:
        return topic in self._topics

    def on_connect(self) -> None:
        assert self.core
        self.core.connected(self._now)

    def on_disconnect(self) -> None:
        assert self.core
        self.core.disconnected(self._now)

    def on_message(self, message: Message) -> None:
        assert self.core
        first_slot = self.core.first_slot
        self._send(self.core.receive(message, self._now))
        if self._guessed and self.core.clock and self.core.clock.synchronised:
            for reading in self._guessed:
                reading.slot += self.core.first_slot - first_slot
            self._guessed = []

    def _turn(self) -> None:
        wait_s = 1.0
        if (core := self.core) and not self.stalled:
            self._network.connect(self)
            messages = []
            if clock := core.clock:
                slot = math.floor(clock.position(self._now))
                if slot != self._slot and slot >= core.first_slot:
                    self._slot = slot
                    for sensor in self.sensors:
                        messages += core.observe(sensor, slot, self._read(sensor, slot), self._now)
                wait_s = min(wait_s, clock.time_of(slot + 1) - self._now + 0.003)
            self._send(messages + core.tick(self._now))
            if self._timeline.now >= self._synced_at + SYNC_S:
                self._sync()
        self._timeline.after(wait_s, self._turn)

    def _read(self, sensor: str, slot: int) -> float:
        assert self.core
        assert self.core.clock
        if sensor in self.failing:
            return math.nan
        self._levels[sensor] += self._rng.gauss(0, 5 if self._rng.random() < 0.02 else 0.1)
        reading = Taken(slot, self._levels[sensor], self._timeline.now)
        self.taken[sensor].append(reading)
        if not self.core.clock.synchronised:
            self._guessed.append(reading)
        return reading.value

    def _send(self, messages: list[Message]) -> None:
        assert self.core
        outbox = self.core.outbox
        writes = self.core.drain(self._now)
        for key, entry in writes.entries.items():
            if entry:
                self._journal[key] = self.chosen[key] = entry
            else:
                self._journal.pop(key, None)
                if outbox.dropped:
                    self.forfeited.add(key)
        if writes.sync:
            self._sync()
        outbox.dropped = 0
        self._network.publish(self, messages)

    def _sync(self) -> None:
        assert self.core
        self._disk, self._state = dict(self._journal), json.dumps(self.core.state())
        self._synced_at = self._timeline.now
