"""The real cores of agents and service, joined in memory by a perfect link with no delay.

Every message is encoded, counted and decoded as it would be on MQTT over TLS.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from random import Random

from hushwire.protocol import costs, topics
from hushwire.protocol.frames import Message
from hushwire_agent.core.agent import Agent, Setup
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.fleets.router import Router
from hushwire_fusion.records import Changes

Commit = Callable[[Fleet, Changes], None]


class Stage:
    """The agents' clocks are the service's. `commit` gets all that the service would store."""

    def __init__(
        self, fleets: Iterable[Fleet], setups: Iterable[Setup], commit: Commit, now: float = 0
    ) -> None:
        self.router, self._commit = Router(), commit
        self.published_bytes = 0
        """What the agents' messages have cost on the wire."""
        self._retained: dict[str, Message] = {}
        self._listeners: defaultdict[str, dict[Agent, None]] = defaultdict(dict)
        self._linked: set[Agent] = set()
        for fleet in fleets:
            self.router.add(fleet)
            fleet.announce(1, now)
        self.exchange([], now)
        rng = Random(0)
        self.agents = [Agent(setup, rng, now, now) for setup in setups]
        self.exchange([message for agent in self.agents for message in self.tick(agent, now)], now)

    def tick(self, agent: Agent, now: float) -> list[Message]:
        """What the agent's loop does: keep the link as the agent wants it, and let the agent speak."""
        if agent not in self._linked and agent.may_dial:
            self._linked.add(agent)
            agent.connected(now)
            for _ in range(2):  # its subscriptions depend on what it hears
                self._subscribe(agent, now)
        messages = agent.tick(now)
        if agent.paused:
            self.unlink(agent, now)
        return messages

    def unlink(self, agent: Agent, now: float) -> None:
        if agent in self._linked:
            self._linked.remove(agent)
            agent.disconnected(now)
            for topic in agent.subscriptions:
                self._listeners[topic].pop(agent, None)

    def exchange(self, messages: Sequence[Message], now: float) -> None:
        """Deliver messages both ways until neither side has more to say."""
        while True:
            for topic, payload, _ in messages:
                uplink = topics.parse_uplink(topic)
                assert uplink
                self.published_bytes += costs.wire_bytes(topic, len(payload))
                self.router.receive(uplink, payload, now)
            told: dict[Agent, None] = {}
            for message in self._answers(now):
                if message.retain:
                    self._retained[message.topic] = message
                for agent in self._listeners[message.topic]:
                    agent.receive(message, now)
                    told[agent] = None
            if not (messages := [message for agent in told for message in self.tick(agent, now)]):
                return

    def _answers(self, now: float) -> list[Message]:
        answers = []
        for fleet in self.router.fleets.values():
            fleet.tick(now)
            changes, outgoing = fleet.drain()
            self._commit(fleet, changes)
            answers += outgoing
        return answers + self.router.drain(now)

    def _subscribe(self, agent: Agent, now: float) -> None:
        for topic in agent.subscriptions:
            if agent not in self._listeners[topic]:
                self._listeners[topic][agent] = None
                if (retained := self._retained.get(topic)) and retained.payload:
                    agent.receive(retained, now)
