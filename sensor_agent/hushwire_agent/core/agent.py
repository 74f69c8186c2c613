"""The agent's core: readings, messages and the time go in, and messages and writes come out.

An agent learns its fleets from their announcements, says hello, and is then *welcome*: its clock is set and
the service is known to listen. Frames are published only while it is welcome. Otherwise readings wait in the
outbox.

`now` is always monotonic seconds.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol import frames, topics
from hushwire.protocol.control import GOODBYE, Announcement, FleetNotice, Group, Notice, Presence
from hushwire.protocol.frames import Message
from hushwire_agent.core.data_plan import Allowance, DataPlan, Prices
from hushwire_agent.core.framer import Framer
from hushwire_agent.core.handshake import Handshake, Input, State
from hushwire_agent.core.membership import Membership
from hushwire_agent.core.meter import Meter
from hushwire_agent.core.outbox import Entry, Outbox
from hushwire_agent.core.slot_clock import SlotClock

log = logging.getLogger(__name__)

LONGEST_STEP_BACK_S = 5.0
"""After a small step back of the clock the agent waits for it; after a larger one it starts afresh."""
LONGEST_GATHERING_S = 2.0
"""A frame waits so long, or half a period, for slower sensors to finish the same slot."""
STATE_INTERVAL_S = 900.0
"""Learned state is saved this often; also on a clean stop, and when a fleet's settings change."""
SLOTS_PER_BUFFERED_EVENT = 100
KEEPALIVE_S = (30, 1160)
"""By default it is the shortest heartbeat, within these limits. Some hosted brokers refuse a longer one."""
PLAN = "/data_plan"
"""The key of the plan's balance in the saved state, where every other key is a fleet's name."""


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
        sensors = sum(map(len, self.sensors.values()))
        return Prices.of(in_bytes=plan.in_bytes, fleets=len(self.sensors), sensors=sensors, tls=self.tls)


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
        self.clock = SlotClock(max([wall_s, *(e.last_slot * e.channel.period_s for e in held)]), now)
        plan = setup.data_plan
        self.plan = plan and DataPlan(plan, setup.prices(plan), self.meter, now, saved.get(PLAN))
        self.paused = False
        """The plan has run dry. The agent has said goodbye, and wants no link until it has saved up."""
        self.frame_at: float | None = None
        """When the frame that a sensor has asked for will leave at the latest."""
        self.keepalive_s = self.malformed = 0
        self._handshake, self._framer = Handshake(rng), Framer(self.fleets, self.outbox, self.plan, rng)
        self._groups: tuple[Group, ...] = ()
        self._frames_topic = ""
        self._heard: dict[str, bool] = {}
        """The fleets announced on this connection, and whether a service that can be spoken to has each."""
        self._sums: list[Message] = []
        self._first_key = self.outbox.next_key
        self._said: set[str] = set()
        self._urgent = self._revised = False
        self._follow_settings()
        for name, fleet in self.fleets.items():
            if state := saved.get(name):
                self._adopt(fleet, Announcement.model_validate(state["announcement"]), now)
                fleet.restore(state["learned"])
        self._save_at = now + STATE_INTERVAL_S

    @property
    def welcome(self) -> bool:
        return self._handshake.welcome

    @property
    def may_dial(self) -> bool:
        return not self.paused and (self.plan is None or self.plan.may_dial)

    @property
    def subscriptions(self) -> list[str]:
        own = [topics.notices(self.home, self.name), topics.acks(self.home, self.name)]
        bulletins = [topics.bulletin(name) for name, fleet in self.fleets.items() if fleet.sums]
        return [*own, *map(topics.announcement, self.fleets), *bulletins]

    def connected(self, now: float) -> None:
        """There is a new connection. The hello follows the retained announcements, or a wait for them."""
        self.meter.connect(now)
        self._heard.clear()
        self._handshake.take(Input.CONNECTED, now)

    def disconnected(self, now: float) -> None:
        self.meter.disconnect()
        self._handshake.take(Input.DISCONNECTED, now)

    def receive(self, message: Message, now: float) -> None:
        topic, payload, _ = message
        try:
            if topic == topics.acks(self.home, self.name):
                self._take_ack(frames.decode_ack(payload, self.clock.time_s(now)), now)
            elif topic == topics.notices(self.home, self.name):
                self._take_notice(Notice.decode(payload), now)
            elif not (fleet := self.fleets.get(topics.fleet_of(topic))):
                return
            elif topic == topics.announcement(fleet.fleet):
                self._take_announcement(fleet, Announcement.decode(payload) if payload else None, now)
            elif topic == topics.bulletin(fleet.fleet) and payload:
                for sensor in fleet.sums.values():
                    sensor.hear(payload)
        except MalformedPacket as error:
            self.malformed += 1
            self._say(f"dropped a malformed message on {topic}: {error}")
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
            if values := sensor.observe(slot, value):
                unplaced = not self.clock.synchronised
                self.outbox.add(fleet.channels[name], fleet.origin_slot + slot, values, unplaced=unplaced)
            if sensor.due:
                leaves_at = now + min(schedule.settings.period_s / 2, LONGEST_GATHERING_S)
                self.frame_at = min(self.frame_at or math.inf, leaves_at)
        elif self.clock.synchronised:
            total = fleet.sums[name].observe(slot, value)
            if total and (fleet_name, name) not in self._framer.held:
                self._sums.append(Message(topics.sums(fleet_name, total[0]), total[1]))

    def tick(self, now: float) -> list[Message]:
        """Call this after readings and messages, at `frame_at`, and about once a second."""
        self.meter.wait(now, self.keepalive_s)
        if plan := self.plan:
            plan.settle(now)
            self.paused &= not plan.has_recovered
        messages = self._greet(now)
        if self._sums:
            messages, self._sums = messages + self._sums, []
        due = self.frame_at is not None and (now >= self.frame_at or self._has_read_all(now))
        if due or (self.welcome and (self._urgent or self._framer.is_draining)):
            messages += self._frames(now)
        if self._handshake.state is State.OFFLINE:
            return []
        if plan and not plan.affords(sum(map(self.meter.size, messages)), len(messages)):
            return self._pause(now)
        self.meter.send(messages, now)
        return messages

    def stop(self, now: float) -> list[Message]:
        """The last frame. Send `goodbye()` once the outbox is empty, or patience runs out."""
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
        self._urgent = True
        return self.tick(now)

    def goodbye(self) -> Message:
        return Message(topics.presence(self.home, self.name), GOODBYE)

    def drain(self, now: float, *, last: bool = False) -> Writes:
        """What must be written before the messages returned so far are published."""
        state: dict[str, Any] = {}
        if last or now >= self._save_at:
            state, self._save_at = self.state(), now + STATE_INTERVAL_S
        if (
            self.plan
            and (balance := self.plan.last_balance if last else self.plan.balance_to_save()) is not None
        ):
            state[PLAN] = balance
        sync, self._revised = self._revised or PLAN in state, False
        return Writes(self.outbox.drain(), state, sync)

    def state(self) -> dict[str, Any]:
        """By fleet, its settings and what its sensors have learned."""
        return {name: state for name, fleet in self.fleets.items() if (state := fleet.state())}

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
            share = self.plan.share
            for sensor in sensors:
                sensor.trigger.plan_share = share
        if not self.welcome:
            for sensor in sensors:
                sensor.renew_unsent()
            return []
        urgent, self._urgent = self._urgent, False
        payloads = self._framer.frames(frames.ticks_at(self.clock.time_s(now)), now, urgent=urgent)
        return [Message(self._frames_topic, payload) for payload in payloads]

    def _pause(self, now: float) -> list[Message]:
        """The goodbye withdraws every bound."""
        log.warning("the data plan has run dry; the agent keeps its readings and is silent for a while")
        self.paused = True
        self.meter.send([self.goodbye()], now)
        self.disconnected(now)
        return [self.goodbye()]

    def _greet(self, now: float) -> list[Message]:
        handshake = self._handshake
        if self._framer.is_overdue(now):
            handshake.take(Input.OVERDUE, now)
        # Sums get no acknowledgements to check the clock by.
        if self._has_sums and self.clock.doubt_s(now) > self.clock.tolerance_s:
            handshake.take(Input.DOUBTED, now)
        if not handshake.is_due(now):
            return []
        if (groups := self._current_groups()) != self._groups:
            handshake.asked.clear()  # their answers would number other channels
            self._groups = groups
        hello = Presence(token=handshake.ask(now), groups=groups)
        return [Message(topics.presence(self.home, self.name), hello.encode())]

    def _current_groups(self) -> tuple[Group, ...]:
        """Every fleet's sensors, and then the channels that are no longer read but still hold readings."""
        past: defaultdict[tuple[str, float], dict[str, None]] = defaultdict(dict)
        for name, sensor, period_s in dict.fromkeys(entry.channel for entry in self.outbox.entries.values()):
            fleet = self.fleets.get(name)
            if not (fleet and (fleet.sums or fleet.channels.get(sensor) == (name, sensor, period_s))):
                past[name, period_s][sensor] = None
        return (
            *(fleet.group() for fleet in self.fleets.values()),
            *(Group(fleet=f, period_s=p, sensors=tuple(names), past=True) for (f, p), names in past.items()),
        )

    def _take_announcement(self, fleet: Membership, announcement: Announcement | None, now: float) -> None:
        before = fleet.announcement
        self._heard[fleet.fleet] = announcement is not None and announcement.v == frames.VERSION
        if announcement is None:
            self._say(f"the fleet {fleet.fleet!r} has been retired")
        else:
            self._adopt(fleet, announcement, now)
            if announcement.v != frames.VERSION:
                self._say("the service is of release 0.1, and must be upgraded; readings are kept until then")
        heard_all = len(self._heard) == len(self.fleets)
        new_owner = not (before and announcement) or before.owner != announcement.owner
        if not any(self._heard.values()) and (heard_all or announcement):
            self._handshake.take(Input.WITHDRAWN, now)
        elif new_owner if self.welcome else heard_all or self._handshake.state is State.IDLE:
            self._handshake.take(Input.ANNOUNCED, now)

    def _adopt(self, fleet: Membership, announcement: Announcement, now: float) -> None:
        before = fleet.announcement
        if fleet.adopt(announcement, self.clock.time_s(now)):
            self._handshake.asked.clear()
            if self.welcome:
                self._handshake.take(Input.ANNOUNCED, now)
        elif before and before.settings == announcement.settings:
            return
        self._save_at = now
        self._follow_settings()

    def _follow_settings(self) -> None:
        """Work out what depends on the fleets' settings and the plan."""
        known = [(fleet, fleet.announcement.settings) for fleet in self.fleets.values() if fleet.announcement]
        least_heartbeat_s = self.plan.heartbeat_s if self.plan else 0.0
        heartbeat_s = min((settings.heartbeat_s for _, settings in known), default=0)
        self._handshake.heartbeat_s = self._framer.heartbeat_s = max(heartbeat_s, least_heartbeat_s)
        self.clock.shortest_period_s = min((settings.period_s for _, settings in known), default=math.inf)
        self._has_sums = any(fleet.sums for fleet, _ in known)
        keepalive_s = self._setup.keepalive_s or min(
            max(heartbeat_s or math.inf, KEEPALIVE_S[0]), KEEPALIVE_S[1]
        )
        self.keepalive_s = min(math.ceil(max(keepalive_s, self.plan.keepalive_s if self.plan else 0)), 65_535)
        if self.plan:
            self.plan.readings_per_s = sum(len(f.events) / settings.period_s for f, settings in known) or 1.0
        for fleet, settings in known:
            slots_per_event = max(settings.silence_slots, SLOTS_PER_BUFFERED_EVENT)
            self.outbox.limits[fleet.fleet] = self._setup.buffer_events * slots_per_event
            for sensor in fleet.events.values():
                sensor.least_heartbeat_slots = math.ceil(least_heartbeat_s / settings.period_s)

    def _take_ack(self, ack: frames.Ack, now: float) -> None:
        if self._framer.take(ack):
            for group, decision in zip(self._groups, ack.decisions, strict=False):
                if not group.past:
                    self._framer.ask_next |= decision.asking
                    for sensor in self.fleets[group.fleet].events.values():
                        sensor.hear(decision)
        if not self.clock.agrees(ack.ticks / 100, now):
            self._handshake.take(Input.DOUBTED, now)

    def _take_notice(self, notice: Notice, now: float) -> None:
        handshake, framer = self._handshake, self._framer
        asked_at = None if notice.token is None else handshake.asked.get(notice.token)
        if asked_at is not None:
            for name, fleet in self.fleets.items():
                if announcement := notice.fleets.get(name, FleetNotice()).announcement:
                    self._adopt(fleet, announcement, now)
            if notice.time_s is not None:
                self._synchronise(notice.time_s, asked_at, now)
            if notice.token not in handshake.asked:  # a fleet has a new clock, which the hello did not name
                handshake.take(Input.ANNOUNCED, now)
            elif notice.number is not None:
                self._be_welcome(notice.number, notice.enrolment, now)
        for name, told in notice.fleets.items():
            for problem in (told.error, told.warning, *list(told.refused.values())[:1]):
                self._say(problem)
            named = [sensor for group in self._groups if group.fleet == name for sensor in group.sensors]
            framer.held.update((name, sensor) for sensor in (named if told.error else told.refused))
            if name in self.fleets:
                self.fleets[name].take_rows(told)
        if notice.again:
            handshake.take(Input.OVERDUE, now)
        elif not handshake.asked and not any(self._lacks_something(fleet) for fleet in self.fleets.values()):
            handshake.take(Input.SETTLED, now)

    def _lacks_something(self, fleet: Membership) -> bool:
        """Whether another hello may help. A fleet that is not served will announce itself once it is."""
        refused = any((fleet.fleet, sensor) in self._framer.held for sensor in fleet.sensors)
        return self._heard.get(fleet.fleet, not refused) and bool(refused or fleet.without_row)

    def _be_welcome(self, number: int, enrolment: int, now: float) -> None:
        self._frames_topic = topics.frames(number, self.name)
        self._framer.enrol(enrolment, self._groups)
        if not self.welcome or self._framer.held:
            self._framer.resend()
            self._urgent = True
        self._framer.held.clear()
        self._handshake.answered(now)

    def _synchronise(self, time_s: float, asked_at: float, now: float) -> None:
        was_guess = not self.clock.synchronised
        jump_s = self.clock.synchronise(time_s, asked_at, now)
        if was_guess:
            self._place(jump_s, self.clock.time_s(now))
        for fleet in self.fleets.values():
            period_s = fleet.announcement.settings.period_s if fleet.announcement else math.inf
            if was_guess:
                fleet.shift(_whole_slots(jump_s, period_s))
            elif -jump_s > max(2 * period_s, LONGEST_STEP_BACK_S):
                fleet.restart(self.clock.time_s(now))

    def _place(self, jump_s: float, time_s: float) -> None:
        """Move this boot's readings from the guessed clock to the true one.

        Those of an earlier boot that never met the service stay a guess, but cannot be later than this boot.
        """
        earlier = [e for e in self.outbox.entries.values() if e.unplaced and e.key < self._first_key]
        own = [e for e in self.outbox.entries.values() if e.key >= self._first_key]
        booted_s = min([time_s, *((e.last_slot - e.slots) * e.channel.period_s + jump_s for e in own)])
        excess_s = max([0, *(e.last_slot * e.channel.period_s - booted_s for e in earlier)])

        def placed(entry: Entry) -> tuple[int, bool]:
            if entry.key >= self._first_key:
                return entry.last_slot + _whole_slots(jump_s, entry.channel.period_s), False
            return entry.last_slot - math.ceil(excess_s / entry.channel.period_s), True

        self._revised |= self.outbox.revise(placed)

    def _say(self, problem: str | None) -> None:
        """Log a problem, unless it is one of the last few."""
        if problem and problem not in self._said:
            self._said = {problem, *list(self._said)[:20]}
            log.warning("%s", problem)


def _whole_slots(jump_s: float, period_s: float) -> int:
    """Rounded upwards, so as to stay clear of the last boot's slots."""
    return math.ceil(jump_s / period_s - 0.05)
