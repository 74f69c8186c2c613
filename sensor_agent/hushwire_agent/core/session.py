"""An agent's dealings with the service: its hellos, and all that it hears.

An agent learns its fleets from their announcements, says hello, and is then *welcome*: its clock is set and
the service is known to listen. `now` is monotonic seconds.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from random import Random

from hushwire.errors import MalformedPacket
from hushwire.protocol import frames, topics
from hushwire.protocol.control import Announcement, FleetNotice, Group, Notice, Presence
from hushwire.protocol.frames import Message
from hushwire_agent.core.framer import ACK_WAIT_S, Framer
from hushwire_agent.core.handshake import Handshake, Input, State
from hushwire_agent.core.membership import Membership
from hushwire_agent.core.outbox import Outbox
from hushwire_agent.core.placement import set_clock
from hushwire_agent.core.slot_clock import SlotClock

log = logging.getLogger(__name__)


class Session:
    """The first of `fleets` is the agent's home. `on_settings` is called when a fleet's settings change."""

    def __init__(
        self,
        name: str,
        fleets: Mapping[str, Membership],
        *,
        clock: SlotClock,
        outbox: Outbox,
        framer: Framer,
        rng: Random,
        on_settings: Callable[[], None],
    ) -> None:
        self.handshake = Handshake(rng)
        self.frames_topic = ""
        self.has_sums = False
        self.malformed = 0
        self.barred = 0
        """The number of this process, while the service refuses it as another's twin. It outlasts restarts,
        or each would pass for a new device and send all that has waited."""
        self._process = self._rival = 0
        self._name, self._home, self._fleets = name, next(iter(fleets)), fleets
        self._clock, self._outbox, self._framer, self._on_settings = clock, outbox, framer, on_settings
        self._sensors = sum(len(fleet.sensors) for fleet in fleets.values())
        self._groups: tuple[Group, ...] = ()
        self._heard: dict[str, bool] = {}
        """The fleets announced on this connection, and whether a service that can be spoken to has each."""
        self._said: deque[str] = deque(maxlen=20)
        self._owner_changed = False
        self._is_flushing = False
        """The service's clock has stepped. What was read by the old one leaves first, and the hello after."""

    @property
    def subscriptions(self) -> list[str]:
        own = [topics.notices(self._home, self._name), topics.acks(self._home, self._name)]
        bulletins = [topics.bulletin(name) for name, fleet in self._fleets.items() if fleet.sums]
        return [*own, *map(topics.announcement, self._fleets), *bulletins]

    def connected(self, now: float) -> None:
        """The hello follows the retained announcements, or a wait for them."""
        self._heard.clear()
        self.handshake.take(Input.CONNECTED, now)

    def disconnected(self, now: float) -> None:
        self.handshake.take(Input.DISCONNECTED, now)

    def receive(self, message: Message, now: float) -> bool:
        """False for a message that concerns none of the agent's fleets."""
        topic, payload, _ = message
        try:
            if topic == topics.acks(self._home, self._name):
                self._take_ack(frames.decode_ack(payload, self._clock.time_s(now)), now)
            elif topic == topics.notices(self._home, self._name):
                self._take_notice(Notice.decode(payload), now)
            elif not (fleet := self._fleets.get(topics.fleet_of(topic))):
                return False
            elif topic == topics.announcement(fleet.fleet):
                self._take_announcement(fleet, Announcement.decode(payload) if payload else None, now)
            elif topic == topics.bulletin(fleet.fleet) and payload:
                for sensor in fleet.sums.values():
                    sensor.hear(payload)
        except MalformedPacket as error:
            self.malformed += 1
            self._say(f"dropped a malformed message on {topic}: {error}")
        return True

    def greet(self, now: float) -> list[Message]:
        """A hello, if one is due."""
        handshake = self.handshake
        if self._is_flushing and not (self._framer.urgent and handshake.welcome):
            self._is_flushing = False
            handshake.take(Input.ANNOUNCED, now)
        if self._framer.is_overdue(now):
            handshake.take(Input.OVERDUE, now)
        # Sums have no acknowledgements to check the clock by, and no frames to report usage in.
        if self.has_sums and (
            self._clock.doubt_s(now) > self._clock.tolerance_s
            or self._framer.usage.needs_hello(self._sensors, now)
        ):
            handshake.take(Input.DOUBTED, now)
        if not handshake.is_due(now):
            return []
        if (groups := self._current_groups()) != self._groups:
            handshake.asked.clear()  # their answers would number other channels
            self._groups = groups
        token, usage = handshake.ask(now), self._framer.usage
        self._process = self.barred or self._process or token
        inherits = not self._clock.synchronised and bool(self._outbox.entries)
        hello = Presence(
            token=token,
            groups=groups,
            plan=usage.plan,
            meter=usage.for_hello(token, now),
            clock=self._clock.id * inherits,
            process=self._process,
            rival=self._rival,
        )
        return [Message(topics.presence(self._home, self._name), hello.encode())]

    def adopt(self, fleet: Membership, announcement: Announcement, now: float) -> None:
        before = fleet.announcement
        self._owner_changed |= before is not None and before.owner != announcement.owner
        if fleet.adopt(announcement, self._clock.time_s(now)):
            self.handshake.asked.clear()
            if self.handshake.welcome:
                self.handshake.take(Input.ANNOUNCED, now)
        elif before and before.settings == announcement.settings:
            return
        self._on_settings()

    def _current_groups(self) -> tuple[Group, ...]:
        """Every fleet's sensors, and then the channels that are no longer read but still hold readings."""
        past: defaultdict[tuple[str, float], dict[str, None]] = defaultdict(dict)
        for name, sensor, period_s in dict.fromkeys(entry.channel for entry in self._outbox.entries.values()):
            fleet = self._fleets.get(name)
            if not (fleet and (fleet.sums or fleet.channels.get(sensor) == (name, sensor, period_s))):
                past[name, period_s][sensor] = None
        return (
            *(fleet.group() for fleet in self._fleets.values()),
            *(Group(fleet=f, period_s=p, sensors=tuple(names), past=True) for (f, p), names in past.items()),
        )

    def _take_announcement(self, fleet: Membership, announcement: Announcement | None, now: float) -> None:
        before = fleet.announcement
        self._heard[fleet.fleet] = announcement is not None and announcement.v == frames.VERSION
        if announcement is None:
            self._say(f"the fleet {fleet.fleet!r} has been retired")
        else:
            self.adopt(fleet, announcement, now)
            if announcement.v != frames.VERSION:
                self._say("the service is of release 0.1, and must be upgraded; readings are kept until then")
        heard_all = len(self._heard) == len(self._fleets)
        new_owner = not (before and announcement) or before.owner != announcement.owner
        if not any(self._heard.values()) and (heard_all or announcement):
            self.handshake.take(Input.WITHDRAWN, now)
        elif self.handshake.welcome and new_owner and announcement and announcement.clock != self._clock.id:
            self._is_flushing = self._framer.urgent = True
        elif new_owner if self.handshake.welcome else heard_all or self.handshake.state is State.IDLE:
            self.handshake.take(Input.ANNOUNCED, now)

    def _take_ack(self, ack: frames.Ack, now: float) -> None:
        if self._framer.take(ack):
            for group, decision in zip(self._groups, ack.decisions, strict=False):
                if not group.past:
                    self._framer.ask_next |= decision.asking
                    for sensor in self._fleets[group.fleet].events.values():
                        sensor.hear(decision)
        time_s = ack.ticks / frames.TICKS_PER_S
        if abs(self._clock.time_s(now) - time_s) > self._clock.tolerance_s + ACK_WAIT_S:
            self.handshake.take(Input.OVERDUE, now)  # no delay explains this, so a step went unheard
        elif not self._clock.agrees(time_s, now):
            self.handshake.take(Input.DOUBTED, now)

    def _take_notice(self, notice: Notice, now: float) -> None:
        handshake, framer = self.handshake, self._framer
        asked_at = None if notice.token is None else handshake.asked.get(notice.token)
        if asked_at is None and notice.token is not None:
            return  # it answers a `check`, or a hello that no longer matters
        if notice.rival not in (0, self._rival, self._process):
            self._rival = notice.rival
            handshake.take(Input.ANNOUNCED, now)
        if notice.barred:
            self.barred = self._process
        if asked_at is not None:
            self._take_answer(notice, asked_at, now)
        for name, told in notice.fleets.items():
            for problem in (told.error, told.warning, next(iter(told.refused.values()), None)):
                self._say(problem)
            named = [sensor for group in self._groups if group.fleet == name for sensor in group.sensors]
            framer.held.update((name, sensor) for sensor in (named if told.error else told.refused))
            if name in self._fleets:
                self._fleets[name].take_rows(told)
        if notice.again:
            handshake.take(Input.OVERDUE, now)
        elif any(map(self._lacks_something, self._fleets.values())):
            handshake.take(Input.DOUBTED, now)
        elif not handshake.asked:
            handshake.take(Input.SETTLED, now)

    def _take_answer(self, notice: Notice, asked_at: float, now: float) -> None:
        for name, fleet in self._fleets.items():
            told = notice.fleets.get(name, FleetNotice())
            if told.announcement:
                self.adopt(fleet, told.announcement, now)
            if not told.error and fleet.take_limits(told.limits):
                self._on_settings()
        if notice.time_s is not None:
            self._set_clock(notice, notice.time_s, asked_at, now)
        # A fleet may have a new period, which the hello did not name.
        if notice.token not in self.handshake.asked:
            self.handshake.take(Input.ANNOUNCED, now)
        elif notice.number is not None:
            self._be_welcome(notice.number, notice.enrolment, now)

    def _set_clock(self, notice: Notice, time_s: float, asked_at: float, now: float) -> None:
        before = self._clock.id
        clock_id = before if notice.number is None else notice.clock
        if notice.doubted:
            self._outbox.unplace_inherited()
        set_clock(
            self._clock,
            self._fleets,
            self._outbox,
            time_s=time_s,
            clock_id=clock_id,
            asked_at=asked_at,
            now=now,
        )
        if clock_id != before:
            self.handshake.take(Input.OVERDUE, now)  # frames in flight went by the old clock

    def _repeat_last_readings(self) -> None:
        """After an outage the service shows a sensor as live only once it has sent a frame."""
        for fleet in self._fleets.values():
            for name, sensor in fleet.events.items():
                if not self._outbox.newest(channel := fleet.channels[name]) and (last := sensor.last_kept()):
                    self._outbox.add(channel, fleet.origin_slot + last[0], last[1:], unplaced=False)

    def _lacks_something(self, fleet: Membership) -> bool:
        """Whether another hello may help. A fleet that is not served will announce itself once it is."""
        refused = any((fleet.fleet, sensor) in self._framer.held for sensor in fleet.sensors)
        return self._heard.get(fleet.fleet, not refused) and bool(refused or fleet.without_row)

    def _be_welcome(self, number: int, enrolment: int, now: float) -> None:
        self.frames_topic = topics.frames(number, self._name)
        self.barred = self._rival = 0
        self._framer.enrol(enrolment, self._groups)
        if not self.handshake.welcome or self._framer.held:
            self._framer.resend()
            self._framer.urgent = True
        if not self.handshake.welcome or self._owner_changed:
            self._repeat_last_readings()
            self._framer.urgent, self._owner_changed = True, False
        self._framer.held.clear()
        self.handshake.answered(now)

    def _say(self, problem: str | None) -> None:
        """Log a problem, unless it is one of the last few."""
        if problem and problem not in self._said:
            self._said.append(problem)
            log.warning("%s", problem)
