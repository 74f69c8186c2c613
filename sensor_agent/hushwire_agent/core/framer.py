"""Turning what waits in the outbox into frames, and deciding which of them ask for an acknowledgement.

A frame takes every sensor's newest readings and renews its forecast. Older readings fill the room that is
left, newest first. While more of those remain, each frame waits for the last one's acknowledgement, so that
a long backlog never overflows a broker's queue.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from random import Random

from hushwire.protocol import frames, runs
from hushwire.protocol.control import Group
from hushwire.protocol.frames import Ack, Frame, Part
from hushwire.protocol.rounds import Summary
from hushwire_agent.core.data_plan import DataPlan
from hushwire_agent.core.membership import Membership
from hushwire_agent.core.outbox import Channel, Entry, Kind, Outbox
from hushwire_agent.core.repeats import Repeats
from hushwire_agent.core.usage import UsageReporter
from hushwire_agent.events.sensor import EventsSensor

FRAME_BYTES = 32_000
"""A frame is closed once its runs take this much, so that a slow link answers in time."""
FRAME_SLOTS = frames.MOST_FRAME_SLOTS // 2
FRAME_SENSORS = 1000
"""Each may add a summary of 10 to 60 bytes, and the frame must stay under `frames.MOST_FRAME_BYTES`."""
FRAMES_PER_ACK = 16
"""An acknowledgement costs about as much as a frame. A new agent asks sooner, to learn its threshold."""
HEARTBEATS_PER_ACK = 2
LEAST_BACKLOG_BYTES = 500
"""A frame and its acknowledgement cost about 300 bytes, so a backlog waits for more room than that."""
MOST_READING_BYTES = 8
"""A generous size for one coded reading, by which a backlog is cut to the plan's room."""
ACK_WAIT_S = 10.0


@dataclass
class _Load:
    """What one frame will carry."""

    parts: list[Part] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    seq: int = 0
    size_bytes: int = 0
    slots: int = 0
    has_alarm: bool = False

    @property
    def full(self) -> bool:
        return self.size_bytes >= FRAME_BYTES or self.slots >= FRAME_SLOTS

    def add(self, parts: Sequence[Part], entries: Sequence[Entry]) -> None:
        self.parts += parts
        self.entries += entries
        self.size_bytes += sum(len(part.payload) + 2 for part in parts)  # and its line in the frame's table
        self.slots += sum(entry.slots for entry in entries)


class Framer:
    """`held` has the sensors, by fleet and name, that the service refuses for now. Their readings wait."""

    def __init__(
        self,
        fleets: Mapping[str, Membership],
        outbox: Outbox,
        plan: DataPlan | None,
        usage: UsageReporter,
        rng: Random,
    ) -> None:
        self.usage = usage
        self.held: set[tuple[str, str]] = set()
        self.heartbeat_s = math.inf
        self.has_backlog = False
        self.ask_next = False
        """The next frame should ask for an acknowledgement, and so carry summaries."""
        self.urgent = False
        """A frame should leave at once, and be acknowledged."""
        self.repeats = Repeats()
        self._fleets, self._outbox, self._plan = fleets, outbox, plan
        self._owes_alarm = False
        """An alarm's frame was given up unacknowledged, so the next frame takes its place."""
        self._channels: dict[Channel, int] = {}
        self._sensors: dict[Channel, EventsSensor] = {}
        self._enrolment = 0
        # At random, so that a late acknowledgement of an earlier boot's frames is not taken for one of these.
        self._seq = rng.randrange(frames.SEQUENCE_NUMBERS)
        self._sent = self._sent_at_ack = 0
        self._asked_at = -math.inf
        self._awaited: tuple[int, float] | None = None
        """The oldest frame that has asked for an acknowledgement and had none, and when it left."""

    @property
    def is_draining(self) -> bool:
        """Whether a frame should leave for the backlog's sake, or before the buffer is full."""
        is_wanted = self.has_backlog or self._is_filling()
        return is_wanted and self._awaited is None and self._room_bytes() > LEAST_BACKLOG_BYTES

    @property
    def has_alarm(self) -> bool:
        """Whether the service has yet to acknowledge a crossing."""
        sensors = (sensor for fleet in self._fleets.values() for sensor in fleet.events.values())
        return bool(self._owes_alarm or self.repeats.pending) or any(s.trigger.watch.crossed for s in sensors)

    def enrol(self, enrolment: int, groups: Sequence[Group]) -> None:
        """Number the channels as in the hello that was just answered."""
        listed = [Channel(g.fleet, sensor, g.period_s or 0) for g in groups for sensor in g.sensors]
        # A fleet that has become sums would refuse its old readings for ever, so those wait.
        sums = {name for name, fleet in self._fleets.items() if fleet.sums}
        self._channels = {channel: index for index, channel in enumerate(listed) if channel.fleet not in sums}
        self._enrolment = enrolment
        self._sensors = {
            fleet.channels[name]: sensor
            for fleet in self._fleets.values()
            for name, sensor in fleet.events.items()
        }

    def resend(self) -> None:
        self._outbox.resend()
        self._owes_alarm |= bool(self.repeats.pending)
        self.repeats.pending.clear()  # their enrolment may be out of date
        self._awaited, self.has_backlog = None, bool(self._outbox.waiting)

    def is_overdue(self, now: float) -> bool:
        return self._awaited is not None and now - self._awaited[1] > ACK_WAIT_S

    def take(self, ack: Ack) -> bool:
        """False if the acknowledgement's decisions are for another hello's groups."""
        self.has_backlog |= self._outbox.acknowledge(ack.stored)
        self.repeats.acknowledge(ack.stored)
        if self._awaited and not self._outbox.in_flight(self._awaited[0]):
            self._awaited = None
        return ack.enrolment == self._enrolment

    def frames(self, ticks: int, now: float) -> list[bytes]:
        """One frame, unless the agent has over a thousand sensors; none if nothing can be sent."""
        loads, urgent, self.urgent = [_Load()], self.urgent, False
        for channel, sensor in self._sensors.items():
            if (entry := self._outbox.newest(channel)) is None:
                continue
            if channel[:2] in self.held:
                sensor.renew_unsent()
                continue
            if loads[-1].full or len(loads[-1].entries) >= FRAME_SENSORS:
                loads.append(_Load())
            loads[-1].add(self._parts([entry], ticks, sensor), [entry])
            loads[-1].has_alarm |= sensor.trigger.watch.crossed
            sensor.trigger.watch.crossed = False
        loads[-1].has_alarm |= self._owes_alarm
        self._owes_alarm = False
        if len(self._outbox.waiting) > sum(len(load.entries) for load in loads):
            urgent |= self._add_backlog(loads, ticks)
        else:
            self.has_backlog = False
        if not loads[0].parts:
            return []
        for load in loads:
            self._seq = load.seq = (self._seq + 1) % frames.SEQUENCE_NUMBERS
            self._outbox.send(load.seq, load.entries)
        # Frames that leave together ask together, or some sensors' summaries would never be sent.
        self._sent += 1
        if wants_ack := urgent or any(load.has_alarm for load in loads) or self._is_ack_due(now):
            self._sent_at_ack, self._asked_at, self.ask_next = self._sent, now, False
            self._awaited = self._awaited or (loads[0].seq, now)
        return [self._frame(load, ticks, now, wants_ack=wants_ack) for load in loads]

    def _add_backlog(self, loads: list[_Load], ticks: int) -> bool:
        """True if the frame should be acknowledged at once."""
        if self.has_backlog and self._awaited:
            return False
        taken = {entry.key for load in loads for entry in load.entries}
        older = [
            entry
            for entry in self._outbox.waiting.values()
            if entry.key not in taken
            and entry.channel in self._channels
            and entry.channel[:2] not in self.held
        ]
        load, was_behind, parts = loads[-1], self.has_backlog, len(loads[-1].parts)
        room_bytes = self._room_bytes(for_alarm=load.has_alarm)
        most_bytes, self.has_backlog = load.size_bytes + room_bytes, False
        # The last run may overshoot the room, and must not take the plan's whole reserve with it.
        most_slots = min(runs.MOST_SLOTS, room_bytes / MOST_READING_BYTES)
        for entries in sorted(_stretches(older, most_slots), key=lambda entries: -entries[-1].key):
            if load.full or load.size_bytes >= most_bytes:
                self.has_backlog = True
                break
            load.add(self._parts(entries, ticks), entries)
        return (was_behind or self.has_backlog) and len(load.parts) > parts

    def _is_filling(self) -> bool:
        """No frame can empty a fleet whose sensors are refused."""
        fleets = self._outbox.fuller_than(1 / 2)
        return bool(fleets and set(fleets) - {fleet for fleet, _ in self.held})

    def _room_bytes(self, *, for_alarm: bool = False) -> float:
        """A crossing may lie in the latest of the readings that have waited."""
        return max(self._plan.backlog_bytes, LEAST_BACKLOG_BYTES * for_alarm) if self._plan else math.inf

    def _parts(self, entries: list[Entry], ticks: int, sensor: EventsSensor | None = None) -> list[Part]:
        """Consecutive entries as runs. With a `sensor`, the last run renews its forecast."""
        last = entries[-1]
        index = self._channels[last.channel]
        age = frames.slot_at(ticks, last.channel.period_s) - last.last_slot
        if last.kind == Kind.OLD_EVENT:
            return [Part(index, age, last.data, None)]
        if last.kind == Kind.STOP:
            return [frames.part_of(index, age, runs.Run(0, unplaced=last.unplaced))]
        parts: list[Part] = []
        for run in reversed(self._runs(last.channel, list(chain(*map(Entry.values, entries))))):
            cause, forecast = (sensor.due, sensor.renew(run)) if sensor and not parts else (False, None)
            run = run._replace(unplaced=last.unplaced, forecast=forecast)
            parts.append(frames.part_of(index, age, run, cause=cause))
            age += run.slots
        return parts

    def _runs(self, channel: Channel, values: list[float]) -> list[runs.Run]:
        """As short as the fleet's resolution and the plan ask for, but with every alarm that they hold."""
        fleet = self._fleets.get(channel.fleet)
        resolution = fleet.announcement.settings.resolution if fleet and fleet.announcement else None
        sensor, plan = self._sensors.get(channel), self._plan
        found: list[runs.Run] = []
        for piece in sensor.trigger.watch.cut(values) if sensor and plan else [values]:
            rounded = runs.runs_of(piece, resolution)
            is_kept = not sensor or sensor.trigger.watch.is_kept_by(piece, rounded)
            found += rounded if is_kept else runs.runs_of(piece)
        if plan:
            return [runs.coarsened(r, plan.bits_for(r.slots, runs.difference_bits(r))) for r in found]
        return found

    def _is_ack_due(self, now: float) -> bool:
        return (
            self.ask_next
            or self._sent - self._sent_at_ack >= min(self._sent_at_ack, FRAMES_PER_ACK)
            or now - self._asked_at >= HEARTBEATS_PER_ACK * self.heartbeat_s
            or (self._awaited is None and self._outbox.crowded)
        )

    def _frame(self, load: _Load, ticks: int, now: float, *, wants_ack: bool) -> bytes:
        summaries: list[tuple[int, Summary]] = []
        if wants_ack:
            for channel in dict.fromkeys(entry.channel for entry in load.entries):
                if (sensor := self._sensors.get(channel)) and (summary := sensor.trigger.summary()):
                    summaries.append((self._channels[channel], summary))
        parts = sorted(load.parts, key=attrgetter("channel"))
        usage = self.usage.for_frame(now) if wants_ack else None
        frame = Frame(self._enrolment, load.seq, ticks, parts, summaries, wants_ack, usage)
        payload = frames.encode_frame(frame)
        if load.has_alarm:
            self.repeats.add(load.seq, payload, now)
        return payload


def _stretches(entries: list[Entry], most_slots: float) -> Iterator[list[Entry]]:
    """The entries in groups that each make one run."""
    group: list[Entry] = []
    slots = 0
    for entry in sorted(entries, key=attrgetter("channel", "key")):
        if group and not (_follows(group[-1], entry) and slots + entry.slots <= most_slots):
            yield group
            group, slots = [], 0
        group.append(entry)
        slots += entry.slots
    if group:
        yield group


def _follows(earlier: Entry, later: Entry) -> bool:
    alike = (earlier.channel, earlier.unplaced) == (later.channel, later.unplaced)
    adjacent = earlier.last_slot == later.last_slot - later.slots
    return alike and adjacent and earlier.has_readings and later.has_readings
