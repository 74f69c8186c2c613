"""The agent's core: readings, messages and the time go in, and messages and writes come out.

Frames are published only while the agent is *welcome*, which its `Session` decides. Otherwise readings wait
in the outbox.

`now` is always monotonic seconds.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from hushwire.protocol import frames, topics
from hushwire.protocol.control import GOODBYE, Announcement
from hushwire.protocol.frames import Message
from hushwire_agent.core.data_plan import Allowance, DataPlan, Prices
from hushwire_agent.core.framer import Framer
from hushwire_agent.core.handshake import State
from hushwire_agent.core.keepalive import Keepalive
from hushwire_agent.core.membership import Membership
from hushwire_agent.core.meter import Meter
from hushwire_agent.core.outbox import Entry, Kind, Outbox
from hushwire_agent.core.session import Session
from hushwire_agent.core.slot_clock import SlotClock
from hushwire_agent.core.usage import UsageReporter

log = logging.getLogger(__name__)

LONGEST_GATHERING_S = 2.0
"""A frame waits so long, or half a period, for slower sensors to finish the same slot."""
STATE_INTERVAL_S = 900.0
"""Learned state is saved this often; also on a clean stop, and when a fleet's settings change."""
SLOTS_PER_BUFFERED_EVENT = 100
"""`buffer_events` counts heartbeats, and none as shorter than this."""
PLAN = "/data_plan"
USAGE = "/usage"
KEEPALIVE = "/keepalive"
BARRED = "/barred"
CLOCK = "/clock"
"""Keys in the saved state, where every other key is a fleet's name."""


class Setup(NamedTuple):
    """What the core needs of the config.

    `sensors` has their names by fleet, and the first fleet is its home.
    """

    name: str
    sensors: Mapping[str, Sequence[str]]
    buffer_events: int = 10_000
    data_plan: Allowance | None = None
    keepalive_s: int | None = None
    tls: bool = True

    def prices(self, plan: Allowance) -> Prices:
        return Prices.of(in_bytes=plan.in_bytes, sensors=self.sensors, tls=self.tls)


class Writes(NamedTuple):
    """What the journal must take before the core's messages are published."""

    entries: dict[int, Entry | None]
    """By key, an entry to write or None to delete."""
    state: dict[str, Any]
    sync: bool = False
    """They must reach the disk too, since a power cut that undid them would repeat readings or spending."""


class Agent:
    """`held` and `saved` are what an earlier run wrote. `wall_s` is a first guess at the service's time."""

    def __init__(
        self,
        setup: Setup,
        rng: Random,
        wall_s: float,
        now: float,
        held: Sequence[Entry] = (),
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        saved = saved or {}
        self.name, self.home, self._setup = setup.name, next(iter(setup.sensors)), setup
        self.fleets = {fleet: Membership(fleet, names) for fleet, names in setup.sensors.items()}
        self.outbox, self.meter = Outbox(held), Meter(tls=setup.tls)
        # A Pi without a clock battery boots in the past, but no earlier than the readings that it holds.
        read_s = (entry.last_slot * entry.channel.period_s for entry in held if entry.kind != Kind.STOP)
        self.clock = SlotClock(max([wall_s, *read_s]), now)
        self.clock.id = saved.get(CLOCK, 0)
        plan = setup.data_plan
        self.plan = plan and DataPlan(plan, setup.prices(plan), self.meter, now, saved.get(PLAN))
        self.paused = False
        """The plan's balance is spent. The agent has said goodbye, and wants no link until it has grown."""
        self.frame_at: float | None = None
        """When the frame that a sensor has asked for will leave at the latest."""
        self.keepalive = Keepalive(setup.keepalive_s, self.plan, saved.get(KEEPALIVE))
        self._usage = UsageReporter(self.meter, plan, now, saved.get(USAGE))
        self._framer = Framer(self.fleets, self.outbox, self.plan, self._usage, rng)
        self._session = Session(
            self.name,
            self.fleets,
            clock=self.clock,
            outbox=self.outbox,
            framer=self._framer,
            rng=rng,
            on_settings=self._follow_settings,
        )
        self._session.barred = saved.get(BARRED, 0)
        self._saved_ids = self._ids()
        self._sums: list[Message] = []
        self._follow_settings()
        for name, fleet in self.fleets.items():
            if state := saved.get(name):
                self._session.adopt(fleet, Announcement.model_validate(state["announcement"]), now)
                fleet.restore(state)
        self._save_at = now + STATE_INTERVAL_S

    @property
    def welcome(self) -> bool:
        return self._session.handshake.welcome

    @property
    def malformed(self) -> int:
        return self._session.malformed

    @property
    def keepalive_s(self) -> int:
        return self.keepalive.seconds

    @property
    def may_dial(self) -> bool:
        return not self.paused and (self.plan is None or self.plan.may_dial)

    @property
    def subscriptions(self) -> list[str]:
        return self._session.subscriptions

    def connected(self, now: float) -> None:
        self.meter.connect(now)
        self.keepalive.connect(now)
        self._session.connected(now)

    def disconnected(self, now: float) -> None:
        self.meter.disconnect()
        self._session.disconnected(now)

    def receive(self, message: Message, now: float) -> None:
        if self._session.receive(message, now):
            self.meter.receive(message)

    def observe(self, fleet_name: str, name: str, slot: int, value: float | None, now: float) -> None:
        """Take a sensor's reading for a slot; None, NaN and infinity are failed reads. `tick` must follow."""
        fleet = self.fleets[fleet_name]
        schedule = fleet.announcement
        # A reading that was under way while the clock jumped carries a number that no longer applies.
        if not (schedule and fleet.first_slot <= slot <= schedule.position(self.clock.time_s(now)) + 1):
            return
        if value is not None and not math.isfinite(value):
            value = None
        if sensor := fleet.events.get(name):
            if self.plan and sensor.defers_recovery:
                sensor.defers_recovery = self.plan.is_short
            if values := sensor.observe(slot, value):
                unplaced = not self.clock.synchronised
                self.outbox.add(fleet.channels[name], fleet.origin_slot + slot, values, unplaced=unplaced)
            if sensor.due:
                leaves_at = now + min(schedule.settings.period_s / 2, LONGEST_GATHERING_S)
                self.frame_at = min(self.frame_at or math.inf, leaves_at)
        elif self.clock.synchronised and schedule.clock == self.clock.id:  # a sum does not name its clock
            total = fleet.sums[name].observe(slot, value)
            if total and (fleet_name, name) not in self._framer.held:
                self._sums.append(Message(topics.sums(fleet_name, total[0]), total[1]))

    def tick(self, now: float) -> list[Message]:
        """Call this after readings and messages, at `frame_at`, and about once a second."""
        self.meter.wait(now, self.keepalive.seconds)
        if plan := self.plan:
            plan.settle(now)
            if self.paused and (plan.has_recovered or (plan.affords_alarm and self._framer.has_alarm)):
                self.paused = False
        messages = self._session.greet(now)
        if self._sums:
            messages, self._sums = messages + self._sums, []
        due = self.frame_at is not None and (now >= self.frame_at or self._has_read_all(now))
        if due or ((self._framer.urgent or self._framer.is_draining) and self.welcome):
            messages += self._frames(now)
        if self._framer.repeats.pending and self.welcome:
            messages += [Message(self._session.frames_topic, p) for p in self._framer.repeats.take_due(now)]
        if not (messages or plan) or self._session.handshake.state is State.OFFLINE:
            return []
        if plan and not plan.affords(sum(map(self.meter.size, messages)), len(messages)):
            return self._pause(now)
        self.meter.send(messages, now)
        return messages

    def stop(self, now: float) -> list[Message]:
        """The last frame. Send `goodbye()` once the outbox is empty, or after a short wait."""
        unplaced = not self.clock.synchronised
        for fleet in self.fleets.values():
            for name, sensor in fleet.events.items():
                if (last_slot := sensor.read_slot) is not None:
                    channel, slot = fleet.channels[name], fleet.origin_slot + last_slot
                    if values := sensor.flush():
                        self.outbox.add(channel, slot, values, unplaced=unplaced)
                    self.outbox.add_stop(channel, slot + 1, unplaced=unplaced)
        if self.plan:
            self.plan.stopping = True
        self._usage.hasten()
        self._framer.urgent = True
        return self.tick(now)

    def goodbye(self) -> Message:
        return Message(topics.presence(self.home, self.name), GOODBYE)

    def drain(self, now: float, *, last: bool = False) -> Writes:
        """What must be written before the messages returned so far are published."""
        state: dict[str, Any] = {}
        if last or now >= self._save_at or self.keepalive.revised:
            state, self._save_at = self.state(), now + STATE_INTERVAL_S
            state[KEEPALIVE], self.keepalive.revised = self.keepalive.state(), False
        if state or self._usage.unsaved:
            state[USAGE] = self._usage.state(now)
        urgent: dict[str, Any] = {key: id_ for key, id_ in self._ids().items() if id_ != self._saved_ids[key]}
        self._saved_ids |= urgent
        if (plan := self.plan) and (balance := plan.balance_to_save(last=last)) is not None:
            urgent[PLAN] = balance
        sync = self.outbox.revised or bool(urgent)
        return Writes(self.outbox.drain(), state | urgent, sync)

    def state(self) -> dict[str, Any]:
        """By fleet, its settings and what its sensors have learned."""
        return {name: state for name, fleet in self.fleets.items() if (state := fleet.state())}

    def _ids(self) -> dict[str, int]:
        """The state that is saved as soon as it changes."""
        return {CLOCK: self.clock.id, BARRED: self._session.barred}

    def _has_read_all(self, now: float) -> bool:
        time_s = self.clock.time_s(now)
        return all(
            (sensor.read_slot or 0) >= slot
            for fleet in self.fleets.values()
            if (slot := fleet.slot_at(time_s)) is not None
            for sensor in fleet.events.values()
        )

    def _frames(self, now: float) -> list[Message]:
        self.frame_at = None
        sensors = [sensor for fleet in self.fleets.values() for sensor in fleet.events.values()]
        if self.plan:
            share, is_short = self.plan.share(has_backlog=self._framer.has_backlog), self.plan.is_short
            for sensor in sensors:
                sensor.trigger.plan_share, sensor.defers_recovery = share, is_short
        if not self.welcome:
            for sensor in sensors:
                sensor.renew_unsent()
            return []
        payloads = self._framer.frames(frames.ticks_at(self.clock.time_s(now)), now)
        return [Message(self._session.frames_topic, payload) for payload in payloads]

    def _pause(self, now: float) -> list[Message]:
        """The goodbye withdraws every bound."""
        log.warning("the data plan has run dry; the agent keeps its readings and is silent for a while")
        self.paused = True
        self.meter.send([self.goodbye()], now)
        self.disconnected(now)
        return [self.goodbye()]

    def _follow_settings(self) -> None:
        """Work out what depends on the fleets' settings and the plan, and save them soon."""
        self._save_at = -math.inf
        known = [(fleet, fleet.announcement.settings) for fleet in self.fleets.values() if fleet.announcement]
        least_heartbeat_s = self.plan.heartbeat_s if self.plan else 0.0
        heartbeat_s = min((settings.heartbeat_s for _, settings in known), default=0)
        self._session.handshake.heartbeat_s = self._framer.heartbeat_s = max(heartbeat_s, least_heartbeat_s)
        self.clock.shortest_period_s = min((settings.period_s for _, settings in known), default=math.inf)
        self._session.handshake.shortest_period_s = self.clock.shortest_period_s
        self._session.has_sums = any(fleet.sums for fleet, _ in known)
        self.keepalive.follow(heartbeat_s)
        if self.plan:
            self.plan.readings_per_s = sum(len(f.events) / settings.period_s for f, settings in known) or 1.0
        for fleet, settings in known:
            slots_per_event = max(settings.silence_slots, SLOTS_PER_BUFFERED_EVENT)
            self.outbox.limits[fleet.fleet] = self._setup.buffer_events * slots_per_event
            for sensor in fleet.events.values():
                sensor.least_heartbeat_slots = math.ceil(least_heartbeat_s / settings.period_s)
