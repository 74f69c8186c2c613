"""What the cores of both modes share: the announcement, who is present, and counting.

A core takes messages and the time, which is Unix seconds. `drain` returns what must be stored and what
may be published afterwards.
"""

import logging
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from typing import ClassVar, NamedTuple

from hushwire.alarms import NO_LIMITS, Limits
from hushwire.errors import MalformedPacket
from hushwire.protocol import topics
from hushwire.protocol.control import Announcement, FleetNotice, Group, Presence
from hushwire.protocol.frames import TICK_US, Message, Part, ticks_at
from hushwire.protocol.rounds import Decision, Summary
from hushwire.settings import FleetSettings
from hushwire_fusion.fleets.recalls import Recalls
from hushwire_fusion.fleets.roster import Refusal, Roster
from hushwire_fusion.records import Changes, Command, Enrolment, FleetRecord, Member, Saved, WindowEstimate
from hushwire_fusion.usage import Usage

log = logging.getLogger(__name__)

MOST_SENSORS = 200_000
ROLL_CALL_S = 300.0
"""How long agents have to say hello to a new owner. A last will may have gone unheard before it came."""


class Sent(NamedTuple):
    """When a frame left, and the id of the clock that says so."""

    time_us: int
    clock: int


class Fleet(ABC):
    """All that the service needs of a core, whatever its mode. By default it refuses every kind of reading.

    `enrolments` are those of the agents whose first fleet this is, by agent.
    """

    agents_resend: ClassVar[bool]
    """Whether agents keep readings until they are acknowledged. If not, the core must outlast an outage."""

    def __init__(self, record: FleetRecord, saved: Saved, most_sensors: int) -> None:
        self.id, self.name, self.schedule = record.id, record.name, record.schedule
        self.roster = Roster(saved.members, most_sensors)
        self.enrolments = {enrolment.agent: enrolment for enrolment in saved.enrolments}
        self.counters: defaultdict[str, float] = defaultdict(int, saved.counters)
        self._stored_counters = dict(self.counters)
        self._stints = list(saved.stints)
        self.clock = saved.stints[-1].clock if saved.stints else 0
        self.doubted = {stint.clock for stint in saved.stints if stint.doubted}
        """Both are ids of clocks. A fleet whose clock steps is loaded afresh."""
        self._ties = Counter(fleet for enrolment in saved.enrolments for fleet in enrolment.fleets)
        self._usage = dict(saved.usage)
        self.own_limits: dict[str, Limits] = {}
        """By sensor. They are loaded with the fleet, and changed with `set_limits`."""
        self._recalls = Recalls()
        self._changes = Changes()
        self._outgoing: list[Message] = []
        self._notices: list[tuple[str, FleetNotice]] = []
        self._owner = 0
        self._unheard: set[str] = set()
        self._roll_call_ends = 0.0

    @property
    def subscriptions(self) -> list[str]:
        """All that concerns this fleet, but for hellos."""
        return [topics.frames(self.id, "+"), topics.by_sensor(self.name)]

    @property
    def decision(self) -> Decision:
        return Decision()

    def take_news(self) -> Decision | None:
        """A decision that every agent of the fleet should hear now."""
        return None

    def take_notices(self) -> list[tuple[str, FleetNotice]]:
        """What single agents should be told unasked."""
        notices, self._notices = self._notices, []
        return notices

    def announce(self, owner: int, now: float) -> None:
        """Call every agent to say hello. `owner` is a number that no earlier call used."""
        self._owner, self._changes.heard_since_us = owner, (now_us := ticks_at(now) * TICK_US)
        for member in self.roster.members.values():
            if member.heard_since_us > now_us:  # by a clock that was ahead
                member.heard_since_us, self.roster.changed[member.number] = 0, member
        self._unheard = {member.agent for member in self.roster.present.values()}
        settings = self.schedule.settings
        self._roll_call_ends = now + max(ROLL_CALL_S, settings.stale_slots * settings.period_s)
        self._publish_settings()

    def time_by(self, clock: int, now: float) -> float:
        """The present by the fleet's clock; by an earlier one, when that was last in use."""
        if clock == self.clock:
            return now
        return next((stint.last_s for stint in reversed(self._stints) if stint.clock == clock), now)

    def configure(self, settings: FleetSettings, now: float) -> None:
        """The period is the same. A fleet with a new one is loaded afresh."""
        self.schedule = self.schedule.model_copy(update={"settings": settings})
        self._publish_settings()

    def limits_of(self, sensor: str) -> Limits:
        return self.own_limits.get(sensor, NO_LIMITS).over(self.schedule.settings.limits)

    def set_limits(self, own: dict[str, Limits]) -> None:
        """An agent hears its sensors' own limits only in the answer to a hello."""
        changed = (self.roster.present.get(name) for name, _ in own.items() ^ self.own_limits.items())
        self._recalls.add(member.agent for member in changed if member)
        self.own_limits = own

    def take_recalls(self, now: float) -> list[str]:
        """The agents to ask for a hello."""
        return self._recalls.take_due(now)

    def greet(self, agent: str, group: Group, now: float, *, probe: bool) -> FleetNotice:
        """Enrol a hello's sensors. Any others that the agent had in this fleet go offline."""
        refused = self.roster.objections(agent, group.sensors)
        if not (probe or group.past):
            self._unheard.discard(agent)
            self._recalls.waiting.pop(agent, None)
            welcome = [sensor for sensor in group.sensors if sensor not in refused]
            self.roster.leave(agent, staying=welcome)
            for sensor in welcome:
                was_present = (member := self.roster.member(sensor)) and member.online
                try:
                    member = self.roster.admit(agent, sensor)
                except Refusal as refusal:
                    refused[sensor] = str(refusal)
                    continue
                if not was_present:  # so what it sent before says nothing of the present
                    member.heard_since_us = ticks_at(now) * TICK_US
        current = self._owner, self.schedule.settings.period_s
        has_announcement = group.past or (group.owner, group.period_s) == current
        members = {s: member for s in group.sensors if self.own_limits and (member := self.roster.member(s))}
        limits = {s: own for s, member in members.items() if (own := self.own_limits.get(member.name))}
        announcement = None if has_announcement else self._announcement()
        return FleetNotice(announcement=announcement, refused=refused, limits=limits)

    def enrol(self, agent: str, enrolment: Enrolment | None) -> None:
        """Keep an agent's enrolment, or with None drop it."""
        ties = set(self._ties)
        if old := self.enrolments.pop(agent, None):
            self._ties -= Counter(old.fleets)
        if enrolment:
            self.enrolments[agent] = enrolment
            self._ties.update(enrolment.fleets)
        self._changes.enrolments[agent] = enrolment
        if ties != self._ties.keys():
            self._changes.ties = sorted({self.name, *self._ties})

    def take_meter(self, agent: str, hello: Presence, now: float) -> None:
        """An agent's usage is kept with its enrolment."""
        if meter := hello.meter:
            old = self._usage.get(agent)
            new = old.after_hello(hello.plan, meter, now) if old else Usage.first(hello.plan, meter, now)
            self._usage[agent] = self._changes.usage[agent] = new

    def take_count(self, agent: str, count: tuple[int, int], now: float) -> None:
        if old := self._usage.get(agent):
            self._usage[agent] = self._changes.usage[agent] = old.after_count(*count, now)

    def sender(self, agent: str, sensor: str, *, present: bool) -> Member:
        """The member whose readings an agent has sent. Raises Refusal or MalformedPacket."""
        raise Refusal(
            f"the fleet {self.name!r} is in {self.schedule.settings.mode} mode, and takes no readings"
        )

    def take_part(
        self, member: Member, period_s: float, slot: int, sent: Sent, part: Part, share: float
    ) -> bool:
        """Keep a run that ends in `slot`, from a `sender`. True if any of its slots is new.

        If it is a cause, it pays this share of a message.
        """
        raise NotImplementedError

    def take_summary(self, sensor: str, summary: Summary) -> None:
        raise NotImplementedError

    def take_plain(self, uplink: topics.PlainTopic, payload: bytes, now: float) -> None:
        raise MalformedPacket("a plain number reached a fleet in sums mode")

    def take_sum(self, uplink: topics.SumsTopic, payload: bytes, now: float) -> None:
        raise MalformedPacket("a sum reached a fleet in events mode")

    def count(self, payload: bytes) -> None:
        self.counters["messages"] += 1
        self.counters["payload_bytes"] += len(payload)

    def drop(self, counter: str, cause: object) -> bool:
        """Count a packet that cannot be used. True if it was logged, which happens ever more rarely."""
        count = self.counters[counter] = int(self.counters[counter]) + 1
        if is_logged := not count & (count - 1):
            log.warning("fleet %s: dropped %s packet number %d: %s", self.name, counter, count, cause)
        return is_logged

    def tick(self, now: float) -> None:
        """Call this a few times a second, or once a slot."""
        has_data = self._changes.runs or self._changes.jobs
        if has_data and self._stints and now > self._stints[-1].last_s + 1:
            self._stints[-1] = self._stints[-1]._replace(last_s=now)
            self._changes.stints = self._stints[-1:]
        if self._unheard and now >= self._roll_call_ends:
            while self._unheard:
                self.roster.leave(self._unheard.pop())

    def obey(self, command: Command, now: float) -> None:
        """Carry out an operator's command. One that does not apply to this mode is ignored."""
        if command.kind == "retire_sensor":
            self.roster.retire(command.argument)
        elif command.kind == "rename_sensor" and self.roster.rename(*command.argument):
            self._changes.renames.append(tuple(command.argument))
            old, new = command.argument
            if old in self.own_limits:
                self.own_limits[new] = self.own_limits.pop(old)

    def learn(self, result: WindowEstimate, now: float) -> None:
        """Take the answer to a job that `drain` returned. Answers come in the order of their windows."""
        self._changes.windows.append(result)

    @abstractmethod
    def flush(self) -> None:
        """Hold nothing back from the next `drain`. Call this before giving the fleet up."""

    def drain(self) -> tuple[Changes, list[Message]]:
        changes, outgoing = self._changes, self._outgoing
        self._changes, self._outgoing = Changes(), []
        changes.members, self.roster.changed = self.roster.changed, {}
        if self.counters != self._stored_counters:
            changes.counters = self._stored_counters = dict(self.counters)
        return changes, outgoing

    def _publish_bulletin(self, bulletin: bytes) -> None:
        self._outgoing.append(Message(topics.bulletin(self.name), bulletin, retain=True))

    def _publish_settings(self) -> None:
        payload = self._announcement().encode()
        self._outgoing.append(Message(topics.announcement(self.name), payload, retain=True))

    def _announcement(self) -> Announcement:
        # Each sensor gets its own row with its welcome, so the table of weights stays here.
        settings = self.schedule.settings.model_copy(update={"weights": None})
        return Announcement(
            settings=settings, origin_s=self.schedule.origin_s, owner=self._owner, clock=self.clock
        )


def withdrawal(fleet: str) -> list[Message]:
    """The messages that clear a retired fleet from the broker."""
    return [
        Message(topic, b"", retain=True) for topic in (topics.announcement(fleet), topics.bulletin(fleet))
    ]
