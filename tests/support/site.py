"""An agent's core and the service on a real store, with a clock and a lossy link that the test controls."""

import asyncio
import json
from contextlib import ExitStack
from random import Random

import httpx

from hushwire_agent.core.agent import Agent, Setup
from hushwire_fusion.api.app import create_app
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.config import FusionConfig
from hushwire_fusion.query.latest import estimates
from tests.support.instance import Instance
from tests.support.pair import observe_all

START_S = 1_800_000_000


class Site(ExitStack):
    """The agent "pi" has `sensors` by fleet, and every fleet has these settings and a period of a second.

    `loses` says which of the agent's messages are lost. `up` has them all.
    """

    problem, owned = None, frozenset()

    def __init__(self, store, sensors=None, data_plan=None, **settings):
        super().__init__()
        self.store, self.now, self.up, self.loses = store, START_S + 0.1, [], lambda _: False
        self._setup = Setup("pi", sensors or {"f": ["t"]}, data_plan=data_plan)
        self.fleets = {name: store.fleet(name, **settings) for name in self._setup.sensors}
        self.owned, self._retained = frozenset(self.fleets), {}
        self.agent, self.linked = Agent(self._setup, Random(0), self.now, self.now), False
        self._app = create_app(FusionConfig(), Backend(store.catalogue, store.reader, self, lambda: self.now))
        self.instance = self.enter_context(Instance(store, now=self.now))
        self.instance.ownership.announce(self.now)
        self.exchange([])
        self.connect()
        self.wait(2)

    @property
    def frames(self):
        return [message for message in self.up if message.topic.endswith("/f")]

    def nudge(self):
        """Every step looks at the store."""

    def restart_service(self, down_s=0):
        self.instance.close()
        self.now += down_s
        self.instance = self.enter_context(Instance(self.store, now=self.now))
        self.instance.ownership.announce(self.now)

    def reboot(self):
        saved = json.loads(json.dumps(self.agent.drain(self.now, last=True).state))
        held = list(self.agent.outbox.entries.values())
        self.agent, self.linked = Agent(self._setup, Random(1), self.now, self.now, held, saved), False

    def connect(self):
        self.linked = True
        self.agent.connected(self.now)
        self._hear(list(self._retained.values()))
        self.exchange(self.agent.tick(self.now))

    def disconnect(self, *, noticed=True):
        self.exchange([self.agent.goodbye()] if noticed else [])
        self.linked = False
        self.agent.disconnected(self.now)

    def exchange(self, messages):
        while True:
            self.up += messages
            self._hear(self.instance.step(*(m for m in messages if not self.loses(m)), now=self.now))
            if not (messages := self.agent.tick(self.now)):
                return

    def read(self, *values):
        """A second passes for each value, which every sensor reads."""
        for value in values:
            self.now += 1
            observe_all(self.agent, value, self.now)
            self.exchange(self.agent.tick(self.now))

    def wait(self, seconds):
        for _ in range(seconds // 2):
            self.now += 2
            self.exchange(self.agent.tick(self.now))

    def estimate(self, fleet="f"):
        return estimates(self.store.reader, self.store.catalogue.fleet(fleet), self.now, limit=1)[0]

    def alarms(self, *keys, **params):
        """The oldest first, each as the values of these keys."""
        found = self.request("GET", "/v1/alarms", params=params).raise_for_status().json()["alarms"]
        return [tuple(alarm[key] for key in keys) for alarm in reversed(found)]

    def request(self, method, path, **more):
        async def send():
            transport = httpx.ASGITransport(self._app)
            async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
                return await http.request(method, path, **more)

        return asyncio.run(send())

    def _hear(self, messages):
        for message in messages:
            if message.retain:
                self._retained[message.topic] = message
            if self.linked and message.topic in self.agent.subscriptions:
                self.agent.receive(message, self.now)
