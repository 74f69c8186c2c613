"""What the cores of both modes share: the announcement, hellos and counting.

A core takes messages and the time, which is Unix seconds. `drain` returns what must be stored and what
may be published afterwards.
"""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from typing import ClassVar

from hushwire.errors import MalformedPacket
from hushwire.protocol import topics
from hushwire.protocol.control import Announcement, Notice, Presence
from hushwire.protocol.frames import Message
from hushwire.settings import FleetSettings
from hushwire_fusion.fleets.roster import Refusal, Roster
from hushwire_fusion.records import Changes, Command, FleetRecord, Saved, WindowEstimate

log = logging.getLogger(__name__)

MOST_SENSORS = 200_000
ROLL_CALL_S = 300.0
"""How long agents have to say hello to a new owner. A last will may have gone unheard before it came."""


class Fleet(ABC):
    """All that the service's shell needs of a core, whatever its mode."""

    agents_resend: ClassVar[bool]
    """Whether agents keep readings until they are acknowledged. If not, the core must outlast an outage."""

    def __init__(self, record: FleetRecord, saved: Saved, most_sensors: int) -> None:
        self.id, self.name, self.schedule = record.id, record.name, record.schedule
        self.roster = Roster(saved.members, most_sensors)
        self.counters = Counter(saved.counters)
        self._stored_counters = self.counters.copy()
        self._changes = Changes()
        self._outgoing: list[Message] = []
        self._owner = 0
        self._unheard: set[str] = set()
        self._roll_call_ends = 0.0

    @property
    @abstractmethod
    def subscription(self) -> str:
        """The topics of this fleet's readings."""

    def announce(self, owner: int, now: float) -> None:
        """Call every agent to say hello. `owner` is a number that no earlier call used."""
        self._owner = owner
        self._unheard = {member.agent for member in self.roster.present.values()}
        settings = self.schedule.settings
        self._roll_call_ends = now + max(ROLL_CALL_S, settings.stale_slots * settings.period_s)
        self._publish_settings()

    def configure(self, settings: FleetSettings) -> None:
        self.schedule = self.schedule.model_copy(update={"settings": settings})
        self._publish_settings()

    def receive(self, uplink: topics.Uplink, payload: bytes, now: float) -> None:
        self.counters["messages"] += 1
        self.counters["payload_bytes"] += len(payload)
        try:
            if isinstance(uplink, topics.PresenceTopic):
                self._take_presence(topics.checked_name(uplink.agent), Presence.decode(payload), now)
            else:
                self._take_data(uplink, payload, now)
        except MalformedPacket as error:
            if count := self.count_rarely("malformed"):
                log.warning("fleet %s: dropped malformed packet number %d: %s", self.name, count, error)

    def count_rarely(self, counter: str) -> int | None:
        """Count one more. Returns the count when it is worth logging, which is ever more rarely."""
        count = self.counters[counter] = self.counters[counter] + 1
        return None if count & (count - 1) else count

    def tick(self, now: float) -> None:
        """Call this a few times a second, or once a slot."""
        if self._unheard and now >= self._roll_call_ends:
            while self._unheard:
                self.roster.leave(self._unheard.pop())

    def obey(self, command: Command, now: float) -> None:
        """Carry out an operator's command. One that does not apply to this mode is ignored."""
        if command.kind == "retire_sensor":
            self.roster.retire(command.argument)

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
        if self.counters.items() != self._stored_counters.items():
            changes.counters = self._stored_counters = self.counters.copy()
        return changes, outgoing

    @abstractmethod
    def _take_data(self, uplink: topics.EventsTopic | topics.SumsTopic, payload: bytes, now: float) -> None:
        """An event or a sum. Raises MalformedPacket."""

    @abstractmethod
    def _welcome(self, agent: str, hello: Presence, answer: Notice, now: float) -> None:
        """Send the answer to a hello, with what the mode adds to it."""

    def _take_presence(self, agent: str, presence: Presence, now: float) -> None:
        if presence.token is None:
            self.roster.leave(agent)
            return
        refused = {s: objection for s in presence.sensors if (objection := self.roster.objection(agent, s))}
        if not presence.probe:
            self._unheard.discard(agent)
            self.roster.leave(agent, staying=presence.sensors)
            for sensor in presence.sensors:
                try:
                    self.roster.admit(agent, sensor)
                except Refusal as refusal:
                    refused[sensor] = str(refusal)
        answer = Notice(
            token=presence.token,
            position=self.schedule.position(now),
            announcement=None if presence.owner == self._owner else self._announcement(),
            refused=refused,
        )
        self._welcome(agent, presence, answer, now)

    def _notify(self, agent: str, notice: Notice) -> None:
        self._outgoing.append(Message(topics.notices(self.name, agent), notice.encode()))

    def _publish_bulletin(self, bulletin: bytes) -> None:
        self._outgoing.append(Message(topics.bulletin(self.name), bulletin, retain=True))

    def _publish_settings(self) -> None:
        payload = self._announcement().encode()
        self._outgoing.append(Message(topics.announcement(self.name), payload, retain=True))

    def _announcement(self) -> Announcement:
        # Each sensor gets its own row with its welcome, so the table of weights stays here.
        settings = self.schedule.settings.model_copy(update={"weights": None})
        return Announcement(settings=settings, origin_s=self.schedule.origin_s, owner=self._owner)


def withdrawal(fleet: str) -> list[Message]:
    """The messages that clear a retired fleet from the broker."""
    return [
        Message(topic, b"", retain=True) for topic in (topics.announcement(fleet), topics.bulletin(fleet))
    ]
