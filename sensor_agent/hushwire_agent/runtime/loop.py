"""The agent's shell: one loop that joins sources, core, journal and link."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from random import Random
from typing import Any

from hushwire.mqtt import kernel
from hushwire.mqtt.connect import Dialler
from hushwire.mqtt.link import Link
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire.protocol.limits import FILTERS_PER_CONNECTION
from hushwire_agent.config import AgentConfig
from hushwire_agent.core.agent import KEEPALIVE, PLAN, Agent, Setup, Writes
from hushwire_agent.runtime.journal import Journal
from hushwire_agent.runtime.sampler import Sampler
from hushwire_agent.sources import Feeds

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 1.0
WRITE_INTERVAL_S = 0.5
"""Readings that no frame takes are written at most this often, and at most this late."""
LONGEST_REDIAL_S = 60.0
PARTING_S = 2.0
"""A clean stop waits so long for the last acknowledgement."""
PATIENCE_S = 10.0
"""A connection on which no service has answered for so long is logged."""

Medium = Callable[[list[Message]], list[Message]]
"""Stands between the core and the broker, for the testbed to emulate a channel."""


class AgentLoop:
    """`alive` is called on every turn of the loop. `stop` may be called from a thread or signal handler."""

    def __init__(
        self,
        config: AgentConfig,
        *,
        channel: Medium = list,
        alive: Callable[[], None] = lambda: None,
        wall_s: Callable[[], float] = time.time,
    ) -> None:
        self._config, self._channel, self._alive = config, channel, alive
        with ExitStack() as opened:
            self._feeds = opened.enter_context(closing(Feeds()))
            sources = {
                fleet: {sensor: source.open(self._feeds) for sensor, source in sensors.items()}
                for fleet, sensors in config.fleets.items()
            }
            self._journal = opened.enter_context(closing(_open_journal(config)))
            self.agent = agent = _resume(config.setup, self._journal, wall_s())
            dialler = Dialler(config.broker, config.client_id, will=agent.goodbye())
            redial_s = max(LONGEST_REDIAL_S, agent.plan.redial_s if agent.plan else 0)
            link = Link(dialler, keepalive_s=agent.keepalive_s, longest_retry_s=redial_s)
            self._link = opened.enter_context(closing(link))
            self._samplers = {fleet: Sampler(sensors, link.wake) for fleet, sensors in sources.items()}
            self._opened = opened.pop_all()
        self._session = self._losses = self._dropped = 0
        self._heard_at = 0.0
        self._unanswered_at = math.inf
        self._write_at = self._sync_at = 0.0
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        self._link.wake()

    def run(self) -> None:
        with self._opened:
            try:
                while not self._stopping:
                    self._turn()
            except Exception:
                # If restored state was the cause, it would end every later run in the same way.
                self._journal.record(Writes(self.agent.outbox.drain(), _unlearned(self._journal.state())))
                raise
            self._part()

    def _turn(self) -> None:
        now = time.monotonic()
        self._sample(now)
        self._send(self.agent.tick(now), now)
        self._steer_link()
        self._alive()
        self._listen(self._wait_s(time.monotonic()))

    def _sample(self, now: float) -> None:
        agent = self.agent
        for name, fleet in agent.fleets.items():
            if fleet.announcement and (slot := fleet.slot_at(agent.clock.time_s(now))) is not None:
                self._samplers[name].start(slot, now, fleet.announcement.settings.period_s)
            for reading in self._samplers[name].collect(now):
                agent.observe(name, reading.sensor, reading.slot, reading.value, now)

    def _send(self, messages: list[Message], now: float) -> None:
        """The journal comes first, so that a crash cannot lose what the service may not get."""
        agent, journal = self.agent, self._journal
        if messages or now >= self._write_at:
            journal.record(writes := agent.drain(now))
            self._write_at = now + WRITE_INTERVAL_S * bool(writes.entries)
            if writes.sync or (journal.unsynced and now >= self._sync_at):
                journal.sync(agent.outbox.entries.values())
                self._sync_at = now + max(
                    self._config.sync_s - LONGEST_WAIT_S, LONGEST_WAIT_S * journal.behind
                )
        self._link.publish(self._channel(messages))
        if agent.outbox.dropped > 2 * self._dropped:
            self._dropped = agent.outbox.dropped
            log.error("the buffer is full: %d of the oldest readings have been dropped so far", self._dropped)

    def _steer_link(self) -> None:
        agent, link = self.agent, self._link
        link.may_dial, link.pings_when_deaf = agent.may_dial, not agent.welcome
        # A plan may be unable to pay for a new connection, and the bounds would stand meanwhile.
        link.set_keepalive(agent.keepalive_s, at_once=agent.plan is None)
        link.subscribe(subscriptions(agent, self._feeds))
        if agent.paused:
            link.hang_up()

    def _listen(self, timeout_s: float) -> None:
        agent, link = self.agent, self._link
        received = link.poll(timeout_s)
        now = time.monotonic()
        if self._session != link.session:
            self._session, self._unanswered_at = link.session, now + PATIENCE_S
            agent.connected(now)
        self._follow_silences(now)
        if not link.connected:
            agent.disconnected(now)
        outage = None if link.connected else link.problem or "the agent is not connected to its broker"
        self._feeds.subscriptions.set_outage(outage)
        for message in received:
            self._feeds.deliver(*message)
            agent.receive(message, now)
        if kernel.CAN_COUNT:
            agent.meter.correct(link.wire_bytes)
        if now > self._unanswered_at:
            self._unanswered_at = math.inf
            if link.connected and not agent.welcome:
                log.warning("no service has answered this agent; `hushwire-agent check` says why")

    def _follow_silences(self, now: float) -> None:
        keepalive, link = self.agent.keepalive, self._link
        if link.sent_at < link.heard_at:
            keepalive.speak(link.sent_at)
        if self._heard_at != link.heard_at:
            self._heard_at = link.heard_at
            keepalive.hear(link.heard_at)
        keepalive.speak(link.sent_at)
        keepalive.broker_cap_s = link.keepalive_cap_s
        if self._losses != link.losses:
            self._losses = link.losses
            keepalive.lose(now)

    def _wait_s(self, now: float) -> float:
        agent, time_s = self.agent, self.agent.clock.time_s(now)
        moments = [agent.frame_at, *(sampler.due_at for sampler in self._samplers.values())]
        if self._write_at > now:
            moments.append(self._write_at)
        waits = [moment - now for moment in moments if moment is not None]
        for fleet in agent.fleets.values():
            if schedule := fleet.announcement:
                waits.append(schedule.time_s(math.floor(schedule.position(time_s)) + 1) - time_s)
        return min([LONGEST_WAIT_S, *waits])

    def _part(self) -> None:
        agent, began = self.agent, time.monotonic()
        self._send(agent.stop(began), began)
        while agent.welcome and agent.outbox.entries and time.monotonic() < began + PARTING_S:
            self._listen(0.1)
            self._send(agent.tick(now := time.monotonic()), now)
        self._link.publish([agent.goodbye()])
        self._journal.record(agent.drain(time.monotonic(), last=True))
        self._journal.sync(agent.outbox.entries.values())


def subscriptions(agent: Agent, feeds: Feeds) -> list[str]:
    followed = feeds.topics
    return [*topics.fitted(agent.subscriptions, FILTERS_PER_CONNECTION - len(followed)), *followed]


def _open_journal(config: AgentConfig) -> Journal:
    """That of the first fleet, with the journals of agents of this name that served the other fleets."""
    own, *others = (config.state_dir / f"{fleet}+{config.name}.db" for fleet in config.fleets)
    with ExitStack() as unless_sound:
        journal = unless_sound.enter_context(closing(Journal(own)))
        for path in others:
            if path.exists():
                journal.adopt(path)
        unless_sound.pop_all()
    return journal


def _resume(setup: Setup, journal: Journal, wall_s: float) -> Agent:
    """An agent with the journal's readings, and as much of its saved state as can be restored."""
    held, state = journal.entries(), journal.state()
    # A journal that cannot be written would give every restart the same balance to spend.
    if journal.behind:
        state[PLAN] = 0.0
    for saved, part in ((state, "what was learned"), (_unlearned(state), "the fleets' settings")):
        try:
            return Agent(setup, Random(), wall_s, time.monotonic(), held, saved)
        except Exception as error:  # damaged state can fail in any way
            log.error("cannot restore %s (%s), and will do without", part, type(error).__name__)
    return Agent(setup, Random(), wall_s, time.monotonic(), held, {PLAN: 0.0} if PLAN in state else {})


def _unlearned(state: dict[str, Any]) -> dict[str, Any]:
    """Without what sensors and the keepalive have learned. The fleets' settings let an agent read offline."""
    kept: dict[str, Any] = {
        key: value | {"learned": {}} if isinstance(value, dict) else value for key, value in state.items()
    }
    return kept | {KEEPALIVE: None}
