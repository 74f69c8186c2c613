"""The agent's shell: one loop that joins sources, core, journal and link."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from random import Random
from typing import Any

from hushwire.mqtt.connect import Dialler
from hushwire.mqtt.link import Link
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_agent.config import AgentConfig
from hushwire_agent.core.agent import Agent
from hushwire_agent.core.outbox import Outbox
from hushwire_agent.runtime.journal import Journal
from hushwire_agent.runtime.sampler import Sampler
from hushwire_agent.sources import Feeds

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 1.0
PARTING_S = 2.0
PATIENCE_S = 10.0
KEEPALIVE_S = (30, 65_535)

Channel = Callable[[list[Message]], list[Message]]
"""Stands between the core and the broker, for the testbed to emulate a medium."""


class AgentLoop:
    """`alive` is called on every turn of the loop. `stop` may be called from a thread or signal handler."""

    def __init__(
        self,
        config: AgentConfig,
        *,
        channel: Channel = list,
        alive: Callable[[], None] = lambda: None,
        wall_s: Callable[[], float] = time.time,
    ) -> None:
        self._config, self._channel, self._alive = config, channel, alive
        self._feeds = Feeds()
        sources = {sensor: source.open(self._feeds) for sensor, source in config.sensors.items()}
        self._journal = Journal(config.state_dir / f"{config.fleet}+{config.name}.db")
        now = time.monotonic()
        self.agent = _resume(config, self._journal, wall_s, now)
        # Mosquitto's ACL patterns deny everything to a client with +, # or / in its id.
        dialler = Dialler(config.broker, f"hw:{config.fleet}:{config.name}", will=self.agent.goodbye())
        self._link = Link(dialler, keepalive_s=self._keepalive_s(), longest_retry_s=60)
        self._link.subscribe([*topics.downlink(config.fleet, config.name), *self._feeds.topics])
        self._sampler = Sampler(sources, self._link.wake)
        self._session = 0
        self._unannounced_at = math.inf
        self._sync_at = now
        self._dropped = 0
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        self._link.wake()

    def run(self) -> None:
        with closing(self._journal), closing(self._link), closing(self._feeds):
            try:
                while not self._stopping:
                    self._turn()
            except Exception:
                # If restored state was the cause, it would end every later run in the same way.
                self._journal.record(
                    self.agent.outbox.drain()._replace(state=_unlearned(self._journal.state()))
                )
                raise
            self._part()

    def _turn(self) -> None:
        messages = self._listen(self._wait_s(time.monotonic()))
        now = time.monotonic()
        self._send(messages + self._sample(now) + self.agent.tick(now), now)
        self._link.set_keepalive(self._keepalive_s())
        self._alive()

    def _listen(self, timeout_s: float) -> list[Message]:
        received = self._link.poll(timeout_s)
        now = time.monotonic()
        if self._session != self._link.session:
            self._session, self._unannounced_at = self._link.session, now + PATIENCE_S
            self.agent.connected(now)
        if not self._link.connected:
            self.agent.disconnected(now)
        answers = []
        for message in received:
            self._feeds.deliver(*message)
            answers += self.agent.receive(message, now)
        if now > self._unannounced_at:
            self._unannounced_at = math.inf
            if self._link.connected and not self.agent.welcome:
                log.warning(
                    "no service answers for fleet %r; `hushwire-agent check` says why", self.agent.fleet
                )
        return answers

    def _sample(self, now: float) -> list[Message]:
        clock = self.agent.clock
        if clock and (slot := math.floor(clock.position(now))) >= self.agent.first_slot:
            self._sampler.start(slot, now, clock.period_s)
        messages = []
        for reading in self._sampler.collect(now):
            messages += self.agent.observe(reading.sensor, reading.slot, reading.value, now)
        return messages

    def _send(self, messages: list[Message], now: float) -> None:
        """The journal comes first, so that a crash cannot lose an event that the service may not get."""
        agent, journal = self.agent, self._journal
        journal.record(writes := agent.drain(now))
        if writes.sync or (journal.unsynced and now >= self._sync_at):
            journal.sync(agent.outbox, agent.state() if journal.behind else None)
            self._sync_at = now + max(self._config.sync_s - LONGEST_WAIT_S, LONGEST_WAIT_S * journal.behind)
        self._link.publish(self._channel(messages))
        if agent.outbox.dropped > 2 * self._dropped:
            self._dropped = agent.outbox.dropped
            log.error("the buffer is full: %d of the oldest events have been dropped so far", self._dropped)

    def _wait_s(self, now: float) -> float:
        due = min(now + LONGEST_WAIT_S, self._sampler.due_at or math.inf)
        if clock := self.agent.clock:
            due = min(due, clock.time_of(math.floor(clock.position(now)) + 1))
        return due - now

    def _heartbeat_s(self) -> int:
        announcement = self.agent.announcement
        return math.ceil(announcement.settings.heartbeat_s) if announcement else 0

    def _keepalive_s(self) -> int:
        return self._config.keepalive_s or min(max(self._heartbeat_s(), KEEPALIVE_S[0]), KEEPALIVE_S[1])

    def _part(self) -> None:
        now = time.monotonic()
        self._send(self.agent.stop(now), now)
        while self.agent.welcome and self.agent.outbox.entries and time.monotonic() < now + PARTING_S:
            self._send(self._listen(0.1), time.monotonic())
        self._link.publish([self.agent.goodbye()])
        self._journal.sync(self.agent.outbox, self.agent.state())


def _resume(config: AgentConfig, journal: Journal, wall_s: Callable[[], float], now: float) -> Agent:
    """An agent with the journal's events, and as much of its saved state as can be restored."""
    outbox = Outbox(config.buffer_events, journal.entries())
    start = partial(
        Agent, config.fleet, config.name, list(config.sensors), outbox=outbox, rng=Random(), wall_s=wall_s
    )
    state = journal.state()
    for saved, part in ((state, "what was learned"), (_unlearned(state), "the fleet's settings")):
        try:
            return start(now=now, saved=saved)
        except Exception as error:  # damaged state can fail in any way
            log.error("cannot restore %s (%s), and will do without", part, type(error).__name__)
    return start(now=now)


def _unlearned(state: dict[str, Any] | None) -> dict[str, Any] | None:
    """Only the fleet's settings, which let an agent take readings before it has a link."""
    return state and state | {"learned": {}}
