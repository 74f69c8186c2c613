"""The agent's core: readings, messages and the time go in, and messages come out.

An agent learns its fleet from the announcement, says hello, and is then *welcome*: its clock is set and
the service is known to listen. Events are published only while it is welcome, and otherwise wait in the
outbox. A new connection, a new owner of the fleet or an overdue acknowledgement each call for a new hello.

`now` is always monotonic seconds.
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

from hushwire.errors import MalformedPacket
from hushwire.protocol import topics
from hushwire.protocol.control import GOODBYE, Announcement, Notice, Presence
from hushwire.protocol.frames import Event, Message, decode_ack, encode_event
from hushwire_agent.core.handshake import Handshake, Input, State
from hushwire_agent.core.outbox import Entry, Outbox, Writes
from hushwire_agent.core.slot_clock import SlotClock
from hushwire_agent.events.sensor import EventsSensor, Report
from hushwire_agent.sums import SumsSensor

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 5.0
"""After a small step back of the slot clock the agent waits for it; after a larger one it starts afresh."""
STATE_INTERVAL_S = 900.0
"""Learned state is saved this often, or once a heartbeat if that is longer; also on a clean stop, and when
the fleet's settings change."""


class Agent:
    """`saved` is an earlier run's `state()`. `wall_s` reads the wall clock, for a first guess at the slot."""

    def __init__(
        self,
        fleet: str,
        name: str,
        sensors: Sequence[str],
        *,
        outbox: Outbox,
        rng: Random,
        wall_s: Callable[[], float],
        now: float,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        self.fleet, self.name, self.sensors, self.outbox = fleet, name, tuple(sensors), outbox
        self.announcement: Announcement | None = None
        self.clock: SlotClock | None = None
        self.first_slot = 0
        self.refused: dict[str, str] = {}
        self.malformed = 0
        self._rng, self._wall_s = rng, wall_s
        self._events: dict[str, EventsSensor] = {}
        self._sums: dict[str, SumsSensor] = {}
        self._bulletin = b""
        self._handshake = Handshake(rng)
        self._without_row: set[str] = set()
        self._said: str | None = None
        self._begin_boot()
        if saved:
            self._restore(saved, now)
        self._saved_at = now

    @property
    def welcome(self) -> bool:
        return self._handshake.welcome

    def connected(self, now: float) -> None:
        """There is a new connection. The hello follows the retained announcement, or a wait for it."""
        self._handshake.take(Input.CONNECTED, now)

    def disconnected(self, now: float) -> None:
        self._handshake.take(Input.DISCONNECTED, now)

    def receive(self, message: Message, now: float) -> list[Message]:
        topic, payload, _ = message
        try:
            if topic == topics.acks(self.fleet, self.name):
                self._take_ack(payload, now)
            elif topic == topics.notices(self.fleet, self.name):
                self._take_notice(Notice.decode(payload), now)
            elif topic == topics.bulletin(self.fleet) and payload:
                self._hear(payload)
            elif topic == topics.announcement(self.fleet) and payload:
                self._take_announcement(Announcement.decode(payload), now)
            elif topic == topics.announcement(self.fleet):
                self._handshake.take(Input.WITHDRAWN, now)
                self._say(f"the fleet {self.fleet!r} has been retired")
        except MalformedPacket as error:
            self.malformed += 1
            self._say(f"dropped a malformed message on {topic}: {error}")
        return self.tick(now)

    def observe(self, sensor: str, slot: int, value: float | None, now: float) -> list[Message]:
        """Take a sensor's reading for a slot; None, NaN and infinity are failed reads."""
        # A reading that was under way while the clock jumped carries a number that no longer applies.
        if self.clock is None or not self.first_slot <= slot <= self.clock.position(now) + 1:
            return []
        if value is not None and not math.isfinite(value):
            value = None
        if reporter := self._events.get(sensor):
            reports = reporter.observe(slot, value)
            return self._publish(sensor, reports, now) if reports else []
        if not self.clock.synchronised:
            return []
        total = self._sums[sensor].observe(slot, value)
        if total and self._handshake.state is not State.OFFLINE and sensor not in self.refused:
            window, payload = total
            return [Message(topics.sums(self.fleet, window), payload)]
        return []

    def tick(self, now: float) -> list[Message]:
        """Call this about once a second, or once a slot."""
        handshake = self._handshake
        if self.outbox.overdue(now, handshake.heartbeat_s):
            handshake.take(Input.OVERDUE, now)
        if self._sums and self.clock and self.clock.doubt_s(now) > self.clock.tolerance_s:
            # A sums agent gets no acknowledgements to check its clock by.
            handshake.take(Input.DOUBTED, now)
        messages = [] if (token := handshake.hello(now)) is None else [self._hello(token)]
        if self.welcome:
            messages += map(self._message, self.outbox.burst(now, self.refused))
        return messages

    def stop(self, now: float) -> list[Message]:
        """Confirm every sensor's silence. Send `goodbye()` once these have been acknowledged."""
        self._saved_at = -math.inf
        return [
            message
            for sensor, reporter in self._events.items()
            for message in self._publish(sensor, reporter.stop(), now, urgent=sensor == self.sensors[-1])
        ]

    def drain(self, now: float) -> Writes:
        """What must be written before the messages returned so far are published."""
        writes = self.outbox.drain()
        if now - self._saved_at < max(STATE_INTERVAL_S, self._handshake.heartbeat_s):
            return writes
        self._saved_at = now
        return writes._replace(state=self.state())

    def goodbye(self) -> Message:
        return Message(topics.presence(self.fleet, self.name), GOODBYE)

    def state(self) -> dict[str, Any] | None:
        """What is worth keeping across a restart, as JSON values."""
        if self.announcement is None:
            return None
        learned = {sensor: reporter.trigger.state() for sensor, reporter in self._events.items()}
        learned |= {sensor: summer.state() for sensor, summer in self._sums.items()}
        return {"announcement": self.announcement.model_dump(mode="json"), "learned": learned}

    def _restore(self, saved: Mapping[str, Any], now: float) -> None:
        self._adopt(Announcement.model_validate(saved["announcement"]), now)
        for sensor, learned in saved["learned"].items():
            if sensor in self._events:
                self._events[sensor].trigger.restore(learned)
            elif sensor in self._sums:
                self._sums[sensor].restore(learned)

    def _begin_boot(self) -> None:
        taken = {boot for boot, _ in self.outbox.entries}
        while (boot := self._rng.getrandbits(16)) in taken:
            pass
        # Sequence numbers start at random too, so that boots with one id cannot be mistaken for each other.
        self._boot, self._seq = boot, self._rng.getrandbits(30)
        for summer in self._sums.values():
            summer.forget_slots()
        for reporter in self._events.values():
            reporter.forget_slots()

    def _take_announcement(self, announcement: Announcement, now: float) -> None:
        before = self.announcement
        self._adopt(announcement, now)
        if not self.welcome or before is None or before.owner != announcement.owner:
            self._handshake.take(Input.ANNOUNCED, now)

    def _adopt(self, announcement: Announcement, now: float) -> None:
        before, self.announcement = self.announcement, announcement
        settings = announcement.settings
        self._handshake.heartbeat_s = settings.heartbeat_s
        if not before or (before.origin_s, before.settings) != (announcement.origin_s, settings):
            self._saved_at = -math.inf
        if before and before.origin_s == announcement.origin_s and before.settings.fixed == settings.fixed:
            for reporter in self._events.values():
                reporter.configure(settings)
            return
        if before:
            self.outbox.revise(lambda event: _on_new_clock(event, before, announcement))
        self._begin_boot()
        self._handshake.take(Input.ANNOUNCED, now)
        events, sums = (self.sensors, ()) if settings.mode == "events" else ((), self.sensors)
        self._events = {sensor: EventsSensor(settings) for sensor in events}
        self._sums = {sensor: SumsSensor(settings.window) for sensor in sums}
        self._without_row = set(sums)
        # A Pi without a clock battery boots in the past, but no earlier than the events that it holds.
        held = (event.slot for _, event in self.outbox.entries.values())
        guess = max([announcement.position(self._wall_s()), *held])
        self.clock = SlotClock(settings.period_s, guess, now)
        self.first_slot = _next_free_slot(self.clock.position(now))
        if self._bulletin:
            self._hear(self._bulletin)

    def _hear(self, bulletin: bytes) -> None:
        self._bulletin = b"" if self.announcement else bulletin  # retained messages come in any order
        for reporter in self._events.values():
            reporter.trigger.hear(bulletin)
        for summer in self._sums.values():
            summer.hear(bulletin)

    def _hello(self, token: int) -> Message:
        owner = self.announcement.owner if self.announcement else None
        hello = Presence(token=token, sensors=self.sensors, owner=owner)
        return Message(topics.presence(self.fleet, self.name), hello.encode())

    def _take_ack(self, payload: bytes, now: float) -> None:
        position, runs = decode_ack(payload)
        self.outbox.acknowledge(runs)
        if self.clock and not self.clock.agrees(position, now):
            self._handshake.take(Input.DOUBTED, now)

    def _take_notice(self, notice: Notice, now: float) -> None:
        self._say(notice.error or notice.warning or next(iter(notice.refused.values()), None))
        asked_at = None if notice.token is None else self._handshake.asked.get(notice.token)
        if notice.announcement and asked_at is not None:
            self._take_announcement(notice.announcement, now)
        for sensor, (first_window, weights) in notice.rows.items():
            if sensor in self._sums:
                self._sums[sensor].assign(first_window, weights)
                self._without_row.discard(sensor)
        if self.clock and asked_at is not None and notice.position is not None:
            self._synchronise(notice.position, asked_at, now)
            if not self.welcome or self.refused:
                self.outbox.resend()
            self._handshake.answered(now)
            self.refused = {}
        self.refused |= notice.refused
        if not (self._handshake.asked or self._without_row or self.refused.keys() & self.sensors):
            self._handshake.take(Input.SETTLED, now)

    def _synchronise(self, position: float, asked_at: float, now: float) -> None:
        assert self.clock
        was_guess = not self.clock.synchronised
        jump = self.clock.synchronise(position, asked_at, now)
        if was_guess:
            self._place(math.ceil(jump - 0.05))  # upwards, so as to stay clear of the last boot
        elif -jump > max(2, LONGEST_WAIT_S / self.clock.period_s):
            self._begin_boot()
            self.first_slot = _next_free_slot(self.clock.position(now))

    def _place(self, shift: int) -> None:
        """Move this boot's events from the guessed clock to the true one.

        Those of an earlier boot that never met the service stay a guess, but cannot be later than this boot.
        """
        self.first_slot += shift
        excess: dict[int, int] = {}
        for _, event in self.outbox.entries.values():
            if event.unplaced:
                excess[event.boot] = max(excess.get(event.boot, 0), event.slot + 1 - self.first_slot)

        def placed(event: Event) -> Event:
            if event.boot == self._boot:
                return event._replace(slot=event.slot + shift, unplaced=False)
            return event._replace(slot=event.slot - excess[event.boot]) if event.unplaced else event

        self.outbox.revise(placed)
        for reporter in self._events.values():
            reporter.shift(shift)

    def _publish(self, sensor: str, reports: list[Report], now: float, urgent: bool = False) -> list[Message]:
        assert self.clock
        messages = []
        for kind, slot, span, body, summary in reports:
            self._seq = (self._seq + 1) % 2**32
            event = Event(kind, self._boot, self._seq, slot, span, body, not self.clock.synchronised, summary)
            entry = Entry(sensor, event)
            self.outbox.add(entry)
            if self.welcome and sensor not in self.refused:
                messages.append(self._message(self.outbox.send(entry, now, urgent=urgent)))
        return messages

    def _message(self, entry: Entry) -> Message:
        return Message(topics.events(self.fleet, self.name, entry.sensor), encode_event(entry.event))

    def _say(self, problem: str | None) -> None:
        if problem and problem != self._said:
            self._said = problem
            log.warning("%s", problem)


def _next_free_slot(position: float) -> int:
    """The first slot that an earlier boot, with its clock a quarter of a slot fast, cannot have read."""
    return math.ceil(position + 0.3)


def _on_new_clock(event: Event, old: Announcement, new: Announcement) -> Event:
    """The same moment in a fleet that was set up anew. Its silences no longer count the same slots."""
    return event._replace(slot=round(new.position(old.time_s(event.slot))), span=0)
