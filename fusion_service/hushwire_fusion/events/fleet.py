"""The core of a fleet in events mode: keeps events, acknowledges them, and runs threshold rounds."""

import math

from hushwire.errors import MalformedPacket
from hushwire.protocol import topics
from hushwire.protocol.control import Notice, Presence
from hushwire.protocol.frames import STOP, Message, decode_event, encode_ack
from hushwire.settings import FleetSettings
from hushwire_fusion.events.acks import Acks
from hushwire_fusion.events.rounds import Rounds
from hushwire_fusion.fleets.base import MOST_SENSORS, Fleet
from hushwire_fusion.fleets.roster import Refusal
from hushwire_fusion.records import Command, FleetRecord, Saved, serial


class EventsFleet(Fleet):
    agents_resend = True

    def __init__(self, record: FleetRecord, saved: Saved, most_sensors: int = MOST_SENSORS) -> None:
        super().__init__(record, saved, most_sensors)
        self.rounds = Rounds(self.schedule.settings, saved.state)
        self._acks = Acks(self.schedule.settings.heartbeat_s)
        self._now = math.nan
        self._slot = 0

    @property
    def subscription(self) -> str:
        return topics.events(self.name, "+", "+")

    def announce(self, owner: int, now: float) -> None:
        if bulletin := self.rounds.bulletin():
            self._publish_bulletin(bulletin)
        super().announce(owner, now)

    def configure(self, settings: FleetSettings) -> None:
        super().configure(settings)
        self.rounds.configure(settings)
        self._acks.interval_s = settings.heartbeat_s

    def obey(self, command: Command, now: float) -> None:
        super().obey(command, now)
        if command.kind == "open_round":
            self.open_round(now, command.argument)

    def open_round(self, now: float, length_slots: int | None) -> None:
        self.rounds.open(self._slot_at(now), length_slots)
        self.tick(now)

    def tick(self, now: float) -> None:
        super().tick(now)
        self._acknowledge(now)
        if rounds := self.rounds.tick(
            self._slot_at(now), len(self.roster.present), self.counters["messages"]
        ):
            self._changes.rounds += rounds
            self._changes.state = self.rounds.state()
            self._publish_bulletin(self.rounds.bulletin())

    def flush(self) -> None:
        """Acknowledge every event, so that agents have nothing to send again."""
        self._acks.hasten_all()
        self._acknowledge(self._now)

    def _take_data(self, uplink: topics.EventsTopic | topics.SumsTopic, payload: bytes, now: float) -> None:
        if not isinstance(uplink, topics.EventsTopic):
            raise MalformedPacket("a sum reached a fleet in events mode")
        _, agent, sensor = uplink
        slot_now = self._slot_at(now)
        kind, boot, seq, slot, span, _, _, summary, urgent = decode_event(payload, slot_now)
        try:
            member = self.roster.admit(agent, sensor)
        except Refusal as refusal:
            self.counters["refused"] += 1
            self._notify(agent, Notice(refused={sensor: str(refusal)}))
            return
        self._changes.events.append((member.number, slot, serial(kind, boot, seq), payload))
        self._acks.note(agent, boot, seq, urgent, now)
        self._unheard.discard(agent)
        self.counters["readings"] += max(span, 1) - (kind == STOP)
        if summary:
            self.rounds.answer(sensor, summary, slot_now)

    def _welcome(self, agent: str, hello: Presence, answer: Notice, now: float) -> None:
        # A welcome makes the agent resend all that is unacknowledged, so the acknowledgement goes first.
        self._acks.hasten(agent)
        self._acknowledge(now)
        self._notify(agent, answer)

    def _acknowledge(self, now: float) -> None:
        for agent, runs in self._acks.due(now):
            ack = encode_ack(self.schedule.position(now), runs)
            self._outgoing.append(Message(topics.acks(self.name, agent), ack))

    def _slot_at(self, now: float) -> int:
        if now != self._now:  # a whole batch of events shares one time
            self._now, self._slot = now, math.floor(self.schedule.position(now))
        return self._slot
