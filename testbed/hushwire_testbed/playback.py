"""A recording played through the real cores, over a perfect link with no delay.

Each column is one agent with one sensor. Rows are handed over one at a time, so no core can see a later
reading. Every message is encoded, counted and decoded as it would be on MQTT.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.protocol import topics
from hushwire.protocol.frames import READING, Event, Message, decode_event, framed_bytes
from hushwire.settings import FleetSettings, Schedule
from hushwire_agent.core.agent import Agent
from hushwire_agent.core.outbox import Outbox
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.query import history
from hushwire_fusion.records import Changes, FleetRecord, Round, Saved
from hushwire_fusion.sums.estimator import estimate
from hushwire_fusion.sums.fleet import SumsFleet
from hushwire_testbed.collision import collide

Progress = Callable[[int], None]
"""Called now and then with the number of rows played since the last call."""
Core = TypeVar("Core", bound=Fleet)

_FLEET = "f"
_PROGRESS_READINGS = 5000


@dataclass(frozen=True)
class Traffic:
    """`messages` is all that sensors sent, of any kind. Bytes include MQTT's framing."""

    readings: int
    messages: int
    uplink_bytes: int
    downlink_bytes: int


@dataclass(frozen=True)
class EventsRun(Traffic):
    """Arrays shaped like the recording, NaN where the service has no answer. `bound` is on `live`."""

    live: Floats
    history: Floats
    bound: Floats
    sent: NDArray[np.bool_]
    largest_event_bytes: int
    rounds: list[Round]


@dataclass(frozen=True)
class SumsRun(Traffic):
    """`value` and `stderr` for each slot of each whole window; `trusted` for each window."""

    value: Floats
    stderr: Floats
    trusted: NDArray[np.bool_]
    warning: str | None


class _Stage(Generic[Core]):
    """A fleet's core and its agents, enrolled at slot 0."""

    def __init__(
        self, core: Callable[[FleetRecord, Saved], Core], settings: FleetSettings, sensors: int
    ) -> None:
        self.fleet = core(
            FleetRecord(0, _FLEET, Schedule(settings=settings, origin_s=0)), Saved([], {}, None)
        )
        self.uplink_bytes = self.downlink_bytes = 0
        rng = Random(0)
        self.agents = [
            Agent(_FLEET, name, [name], outbox=Outbox(100_000), rng=rng, wall_s=lambda: 0.0, now=0.0)
            for name in map(str, range(sensors))
        ]
        self._listeners: dict[str, list[Agent]] = {}
        for agent in self.agents:
            agent.connected(0.0)
            for topic in topics.downlink(_FLEET, agent.name):
                self._listeners.setdefault(topic, []).append(agent)
        self.fleet.announce(1, 0.0)
        self.exchange([], 0.0)

    def play(self, values: Floats, first_slot: int, progress: Progress | None) -> Iterator[list[Changes]]:
        """Yields what the service would store during each row."""
        settings = self.fleet.schedule.settings
        stride = max(1, _PROGRESS_READINGS // len(self.agents))
        for start in range(0, len(values), stride):
            rows = values[start : start + stride].tolist()
            for slot, row in enumerate(rows, first_slot + start):
                now = self.time_s(slot)
                messages: list[Message] = []
                for agent, value in zip(self.agents, row, strict=True):
                    messages += agent.observe(agent.name, slot, value, now)
                if settings.channel == "collision" and settings.mode == "events":
                    messages = collide(messages, settings.capacity)
                yield self.exchange(messages, now)
            for agent in self.agents:
                agent.outbox.drain()  # there is no journal to take them
            if progress:
                progress(len(rows))

    def time_s(self, slot: int) -> float:
        return self.fleet.schedule.time_s(slot + 0.1)

    def exchange(self, messages: list[Message], now: float) -> list[Changes]:
        """Deliver messages both ways until neither side has more to say."""
        stored = []
        while True:
            for topic, payload, _ in messages:
                self.uplink_bytes += framed_bytes(topic, len(payload))
                uplink = topics.parse_uplink(topic)
                assert uplink
                self.fleet.receive(uplink, payload, now)
            self.fleet.tick(now)
            changes, outgoing = self.fleet.drain()
            stored.append(changes)
            messages = []
            for message in outgoing:
                for agent in self._listeners[message.topic]:
                    self.downlink_bytes += framed_bytes(message.topic, len(message.payload))
                    messages += agent.receive(message, now)
            if not messages:
                return stored

    def traffic(self, values: Floats) -> tuple[int, int, int, int]:
        readings = int(np.isfinite(values).sum())
        return readings, self.fleet.counters["messages"], self.uplink_bytes, self.downlink_bytes


def play_events(values: Floats, settings: FleetSettings, progress: Progress | None = None) -> EventsRun:
    """`values` has a row for each slot and a column for each sensor, with NaN for a missing reading."""
    stage = _Stage(EventsFleet, settings, values.shape[1])
    slots = range(1, len(values) + 1)
    heard: list[list[Event]] = [[] for _ in stage.agents]
    rounds: dict[int, Round] = {}
    largest = 0
    for slot, stored in zip(slots, stage.play(values, slots.start, progress), strict=True):
        for changes in stored:
            for number, _, _, payload in changes.events:
                event = decode_event(payload, slot)
                assert event.slot == slot
                heard[number].append(event)
                largest = max(largest, len(payload) - (len(event.summary) + 1 if event.summary else 0))
            for round_ in changes.rounds:
                rounds[round_.epoch] = round_

    live, bound, past = (np.full(values.shape, math.nan) for _ in range(3))
    sent = np.zeros(values.shape, dtype=bool)
    for column, events in enumerate(heard):
        # Each event arrived in its own slot, so the answer at the time rested on the latest one alone.
        ends = [event.slot for event in events[1:]] + [slots.stop]
        answers = [
            point
            for event, end in zip(events, ends, strict=False)
            for point in history.points(event, None, range(event.slot, end), settings.stale_slots)
        ]
        live[:, column] = [point.value for point in answers]
        bound[:, column] = [point.bound for point in answers]
        past[:, column] = [point.value for point in history.history(events, slots, settings.stale_slots)]
        sent[[event.slot - slots.start for event in events if event.kind == READING], column] = True
    return EventsRun(*stage.traffic(values), live, past, bound, sent, largest, list(rounds.values()))


def play_sums(values: Floats, settings: FleetSettings, progress: Progress | None = None) -> SumsRun:
    """Each window is estimated as soon as its last slot has been read."""
    stage = _Stage(SumsFleet, settings, values.shape[1])
    fleet, window = stage.fleet, settings.window
    stage.exchange([], stage.time_s(math.ceil(1 / settings.period_s)))
    rows = [fleet.windows.row(agent.name) for agent in stage.agents]
    first_window = max(math.ceil(1 / settings.period_s / window) + 1, *(row[0] if row else 0 for row in rows))
    shape = len(values) // window, window
    value, stderr, trusted = (
        np.full(shape, math.nan),
        np.full(shape, math.nan),
        np.zeros(shape[0], dtype=bool),
    )
    for slot, _ in enumerate(stage.play(values, first_window * window, progress), first_window * window):
        if (slot + 1) % window == 0:
            for job in fleet.windows.flush():
                result = estimate(job)
                fleet.learn(result, stage.time_s(slot))
                if result.values:
                    index = result.window - first_window
                    value[index], stderr[index], trusted[index] = result.values, result.stderr, result.trusted
            stage.exchange([], stage.time_s(slot))
    return SumsRun(*stage.traffic(values), value.ravel(), stderr.ravel(), trusted, fleet.windows.warning)
