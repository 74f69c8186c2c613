"""The core between the broker and the fleets: it answers hellos, and deals each frame out to its fleets.

An agent's sensors may be in several fleets. The first of them keeps its enrolment, and its owner must own the
others too, so that a frame is committed whole.
"""

import functools
import logging
from collections.abc import Container
from itertools import repeat

from hushwire.errors import MalformedPacket
from hushwire.protocol import frames, topics
from hushwire.protocol.control import FleetNotice, Group, Notice, Presence, wire1_notice
from hushwire.protocol.frames import Ack, Frame, Message, Part
from hushwire.protocol.rounds import Decision
from hushwire_fusion import wire1
from hushwire_fusion.fleets import twins
from hushwire_fusion.fleets.base import Fleet, Sent
from hushwire_fusion.fleets.roster import Refusal
from hushwire_fusion.fleets.sessions import Channel, Session
from hushwire_fusion.records import Enrolment, Member, Succession
from hushwire_fusion.series import LAST_US

log = logging.getLogger(__name__)

OUTDATED = (
    "this agent speaks wire 1, and the service wire 2; upgrade the agent, which keeps its events until then"
)
# News goes to all a fleet's agents in one step, and most of them get the same bytes.
_encode_ack = functools.lru_cache(maxsize=256)(frames.encode_ack)


class Router:
    """`fleets` are those that this instance serves, and `known` names all that any instance may serve.

    Commit the fleets' changes before publishing what `drain` returns.
    """

    def __init__(self) -> None:
        self.fleets: dict[str, Fleet] = {}
        self.known: Container[str] = self.fleets
        self._numbered: dict[int, Fleet] = {}
        self._sessions: dict[str, dict[int, Session]] = {}
        """By agent and number. Agents of one name may serve different fleets."""
        self._owed: dict[Session, None] = {}
        self._outgoing: list[Message] = []

    def add(self, fleet: Fleet) -> None:
        self.fleets[fleet.name] = self._numbered[fleet.id] = fleet
        for agent, enrolment in fleet.enrolments.items():
            self._sessions.setdefault(agent, {})[fleet.id] = Session(fleet.id, enrolment)

    def remove(self, name: str) -> Fleet | None:
        if fleet := self.fleets.pop(name, None):
            del self._numbered[fleet.id]
            for agent in fleet.enrolments:
                self._end(self._sessions[agent][fleet.id])
        return fleet

    def acknowledge_all(self) -> None:
        """Before stopping, so that agents have nothing to send again."""
        for sessions in self._sessions.values():
            self._owed |= dict.fromkeys(session for session in sessions.values() if session.has_frames)

    def forget_frames(self) -> None:
        """Acknowledge nothing that has come so far, since some of it will not be committed."""
        self._outgoing.clear()
        for sessions in self._sessions.values():
            for session in sessions.values():
                session.take_stored()

    def fleet_of(self, uplink: topics.Uplink) -> Fleet | None:
        """The fleet that answers for a packet, if this instance serves it."""
        if isinstance(uplink, topics.FramesTopic):
            return self._numbered.get(uplink.number)
        return self.fleets.get(uplink.fleet)

    def receive(self, uplink: topics.Uplink, payload: bytes, now: float) -> None:
        fleet = self.fleet_of(uplink)
        try:
            if isinstance(uplink, topics.PresenceTopic):
                self._take_presence(uplink, Presence.decode(payload), payload, now)
            elif fleet is None:
                return
            elif isinstance(uplink, topics.FramesTopic):
                self._take_frame(fleet, uplink.agent, payload, now)
            elif isinstance(uplink, topics.SumsTopic):
                fleet.take_sum(uplink, payload, now)
                fleet.count(payload)
            elif isinstance(uplink, topics.PlainTopic):
                fleet.take_plain(uplink, payload, now)
                fleet.count(payload)
            else:
                self._refuse_wire1(fleet, uplink.agent, payload, sensor=topics.checked_name(uplink.sensor))
        except (MalformedPacket, Refusal) as error:
            if fleet:
                fleet.count(payload)
                fleet.drop("refused" if isinstance(error, Refusal) else "malformed", error)

    def drain(self, now: float) -> list[Message]:
        """Call this after the fleets' `tick`, so that acknowledgements carry their latest decisions."""
        news = {name: decision for name, fleet in self.fleets.items() if (decision := fleet.take_news())}
        for name, fleet in self.fleets.items():
            for agent, notice in fleet.take_notices():
                for session in self._sessions_in(name, agent):
                    self._notify(session.enrolment.home, agent, Notice(fleets={name: notice}))
            while fleet.roster.freed:
                self._offer(name, fleet.roster.freed.pop())
            for agent in fleet.take_recalls(now):
                for session in self._sessions_in(name, agent):
                    self._notify(session.enrolment.home, agent, Notice(again=True))
            if name in news:
                for agent in dict.fromkeys(member.agent for member in fleet.roster.present.values()):
                    self._owed |= dict.fromkeys(self._sessions_in(name, agent))
        for session in self._owed:
            self._acknowledge(session, news, now)
        outgoing, self._outgoing, self._owed = self._outgoing, [], {}
        return outgoing

    def _offer(self, fleet: str, freed: Member) -> None:
        """An agent that was refused this name would ask again only after a heartbeat."""
        for agent in self._sessions.keys() - {freed.agent}:
            for enrolment in (session.enrolment for session in self._sessions_in(fleet, agent)):
                if any(group.fleet == fleet and freed.name in group.sensors for group in enrolment.groups):
                    self._notify(enrolment.home, agent, Notice(again=True))

    def _take_frame(self, first: Fleet, agent: str, payload: bytes, now: float) -> None:
        session = self._sessions.get(agent, {}).get(first.id)
        clock = session.enrolment.clock if session else first.clock
        frame = frames.decode_frame(payload, first.time_by(clock, now))
        if session is None or session.enrolment.number != frame.enrolment:
            if session:
                self._notify(session.enrolment.home, agent, Notice(again=True))
            raise Refusal(f"agent {agent[:64]!r} has sent a frame before its hello")
        # All that can be malformed comes before anything is kept, and a sender is kept as being present.
        channels = [session.channel(part.channel) for part in frame.parts]
        slots = list(map(_last_slot, channels, repeat(frame), frame.parts))
        summarised = [session.channel(index) for index, _ in frame.summaries]
        senders = [self._sender(session, channel) for channel in channels]
        summarisers = [self._sender(session, channel) for channel in summarised]
        causes = sum([part.cause for part in frame.parts])
        share, overhead_bytes, has_news = 1 / (causes or 1), len(payload), False
        # Frames of one tick keep their order.
        sent = Sent(frames.TICK_US * frame.ticks + 2 * frame.seq % frames.TICK_US, clock)
        for part, channel, slot, (fleet, member) in zip(frame.parts, channels, slots, senders, strict=True):
            has_news |= fleet.take_part(member, channel.period_s, slot, sent, part, share)
            fleet.counters["payload_bytes"] += len(part.payload)
            overhead_bytes -= len(part.payload)
            if part.cause:
                fleet.counters["messages"] += share
        first.counters["messages"] += not causes
        first.counters["payload_bytes"] += overhead_bytes
        if has_news:  # or else the frame is a repeat, and its summaries have been counted
            for (fleet, member), (_, summary) in zip(summarisers, frame.summaries, strict=True):
                fleet.take_summary(member.name, summary)
        if frame.usage:
            first.take_count(agent, frame.usage, now)
        session.note(frame.seq)
        if frame.wants_ack or clock != first.clock:  # the time in it tells an agent that has missed a step
            self._owed[session] = None

    def _sender(self, session: Session, channel: Channel) -> tuple[Fleet, Member]:
        agent = session.enrolment.agent
        try:
            if (fleet := self.fleets.get(channel.fleet)) is None:
                raise Refusal(self._why_not_served(channel.fleet))
            return fleet, fleet.sender(agent, channel.sensor, present=not channel.past)
        except Refusal as refusal:
            notice = FleetNotice(refused={channel.sensor: str(refusal)})
            self._notify(session.enrolment.home, agent, Notice(fleets={channel.fleet: notice}))
            raise

    def _take_presence(
        self, uplink: topics.PresenceTopic, presence: Presence, payload: bytes, now: float
    ) -> None:
        home, agent = map(topics.checked_name, uplink)
        if presence.token is None:
            self._take_goodbye(home, agent)
        elif presence.v == frames.VERSION:
            self._take_hello(home, agent, presence, payload, now)
        elif fleet := self.fleets.get(home):
            self._refuse_wire1(fleet, agent, payload)

    def _take_goodbye(self, home: str, agent: str) -> None:
        sessions = [s for s in self._sessions.get(agent, {}).values() if s.enrolment.home == home]
        for name in {home, *(name for session in sessions for name in session.enrolment.present_fleets)}:
            if fleet := self.fleets.get(name):
                fleet.roster.leave(agent)
        if sessions:  # a broker may send an old connection's will after the new one's hello
            self._notify(home, agent, Notice(again=True))

    def _take_hello(self, home: str, agent: str, hello: Presence, payload: bytes, now: float) -> None:
        name = next((g.fleet for g in hello.groups if g.fleet in self.known and not g.past), None)
        first = self.fleets.get(name or "")
        if name and first is None:
            return  # its owner answers
        succession: Succession | None = Succession()
        if first and not hello.probe:
            succession = self._succeed(home, agent, hello, now)
        if first:
            first.count(payload)
        if succession is None:
            return
        told: dict[str, FleetNotice] = {}
        for group in reversed(hello.groups):  # so that a fleet's past groups do not hide its present one
            if notice := self._greet(agent, group, now, probe=hello.probe):
                refused = told[group.fleet].refused if group.fleet in told else {}
                told[group.fleet] = notice.model_copy(update={"refused": refused | notice.refused})
        answer = Notice(token=hello.token, time_s=round(now, 4), fleets=told)
        if first and not hello.probe:
            session = self._enrol(first, home, agent, hello.groups, succession, now)
            first.take_meter(agent, hello, now)
            clocks = {"clock": first.clock, "doubted": hello.clock in first.doubted}
            numbers = {"number": first.id, "enrolment": session.enrolment.number}
            answer = answer.model_copy(update=numbers | clocks)
        self._notify(home, agent, answer)

    def _succeed(self, home: str, agent: str, hello: Presence, now: float) -> Succession | None:
        """None if the hello may not have the agent's name, and has been told so."""
        session = next(iter(self._namesakes(home, agent, hello.groups)), None)
        served = self.fleets.keys() & (session.enrolment.present_fleets if session else ())
        # Retiring an agent's sensors frees its name.
        if session is None or not any(self.fleets[name].roster.agents.get(agent) for name in served):
            return Succession(hello.process)
        before = session.enrolment.succession
        verdict, after = twins.judge(before, hello, now)
        if after.barred != before.barred:
            log.warning(
                "two agents are named %r, as after cloning a card; the later is refused from now on, but "
                "what it has sent so far is stored",
                agent,
            )
        if verdict is twins.Verdict.WELCOME:
            return after
        if verdict is twins.Verdict.CHALLENGED:
            self._notify(home, agent, Notice(again=True, rival=before.process))
        else:
            session.enrolment = session.enrolment.model_copy(update={"succession": after})
            self._numbered[session.number].enrol(agent, session.enrolment)
            told = {group.fleet: FleetNotice(error=twins.BARRED) for group in hello.groups}
            self._notify(home, agent, Notice(token=hello.token, fleets=told, barred=True))
        return None

    def _namesakes(self, home: str, agent: str, groups: tuple[Group, ...]) -> list[Session]:
        """The sessions that a hello takes the place of."""
        fleets = {group.fleet for group in groups if not group.past}
        sessions = self._sessions.get(agent, {}).values()
        return [s for s in sessions if s.enrolment.home == home or s.enrolment.present_fleets & fleets]

    def _greet(self, agent: str, group: Group, now: float, *, probe: bool) -> FleetNotice | None:
        if fleet := self.fleets.get(group.fleet):
            notice = fleet.greet(agent, group, now, probe=probe)
            return None if notice == FleetNotice() else notice
        # A probe ties no fleets together, so another instance may well be serving this one.
        return (
            None
            if probe and group.fleet in self.known
            else FleetNotice(error=self._why_not_served(group.fleet))
        )

    def _enrol(
        self,
        first: Fleet,
        home: str,
        agent: str,
        groups: tuple[Group, ...],
        succession: Succession,
        now: float,
    ) -> Session:
        groups = tuple(group.model_copy(update={"owner": None}) for group in groups)
        for name in {group.fleet for group in groups} & self.fleets.keys():
            used = {sensor for group in groups if group.fleet == name for sensor in group.sensors}
            self.fleets[name].roster.free_names(agent, used)
        old = first.enrolments.get(agent)
        enrolment = Enrolment(
            home=home,
            agent=agent,
            number=old.number if old else 0,
            groups=groups,
            clock=first.clock,
            succession=succession,
        )
        for session in self._namesakes(home, agent, groups):
            # A welcome makes the agent send again all that is unacknowledged, so the acknowledgement goes
            # first.
            if session.has_frames:
                self._acknowledge(session, {}, now)
            if session.number != first.id:
                self._numbered[session.number].enrol(agent, None)
                self._end(session)
        if enrolment != old:  # also for another process, so that a twin's frames are refused
            number = (enrolment.number + 1) % 256
            first.enrol(agent, enrolment := enrolment.model_copy(update={"number": number}))
            self._sessions.setdefault(agent, {})[first.id] = Session(first.id, enrolment)
        return self._sessions[agent][first.id]

    def _end(self, session: Session) -> None:
        sessions = self._sessions[session.enrolment.agent]
        del sessions[session.number]
        self._owed.pop(session, None)
        if not sessions:
            del self._sessions[session.enrolment.agent]

    def _sessions_in(self, fleet: str, agent: str) -> list[Session]:
        return [s for s in self._sessions.get(agent, {}).values() if fleet in s.enrolment.present_fleets]

    def _acknowledge(self, session: Session, news: dict[str, Decision], now: float) -> None:
        enrolment = session.enrolment
        decisions = [
            news.get(group.fleet)
            or (fleet.decision if (fleet := self.fleets.get(group.fleet)) else Decision())
            for group in enrolment.groups
            if not group.past
        ]
        ack = Ack(enrolment.number, frames.ticks_at(now), tuple(session.take_stored()), tuple(decisions))
        self._outgoing.append(Message(topics.acks(enrolment.home, enrolment.agent), _encode_ack(ack)))

    def _refuse_wire1(self, fleet: Fleet, agent: str, payload: bytes, sensor: str | None = None) -> None:
        """A refusal makes a 0.1 agent hold that sensor's events, and log the reason."""
        topic = topics.notices(fleet.name, topics.checked_name(agent))
        fleet.count(payload)
        fleet.drop("outdated", f"agent {agent!r} speaks wire 1, and must be upgraded")
        self._outgoing.append(Message(topic, wire1_notice(OUTDATED, sensor)))

    def _why_not_served(self, fleet: str) -> str:
        if fleet in self.known:
            return f"the fleet {fleet!r} is not being served just now"
        return f"the service has no fleet named {fleet!r}"

    def _notify(self, home: str, agent: str, notice: Notice) -> None:
        self._outgoing.append(Message(topics.notices(home, agent), notice.encode()))


def _last_slot(channel: Channel, frame: Frame, part: Part) -> int:
    slot = frames.slot_at(frame.ticks, channel.period_s) - part.age
    if not (part.run.slots if part.run else 0) <= slot < LAST_US / 1e6 / channel.period_s:
        raise MalformedPacket("a run's time is out of range")
    if part.run is None:
        wire1.decode_event(part.payload, slot)
    return slot
