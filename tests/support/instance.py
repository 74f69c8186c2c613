"""The service on a real store with no broker, and agents that speak to it on a clock of the test's."""

import asyncio
from contextlib import ExitStack, closing
from itertools import count

import httpx

from hushwire.protocol import frames, topics
from hushwire.protocol.control import Group, Notice, Presence
from hushwire.protocol.frames import Frame, Message
from hushwire_fusion.api.app import create_app
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.config import FusionConfig
from hushwire_fusion.ingest.leases import Leases
from hushwire_fusion.ingest.outage_buffer import OutageBuffer
from hushwire_fusion.ingest.owned_fleets import OwnedFleets
from hushwire_fusion.store.writer import Writer
from tests.support.scripted import run_of


class NoSolver:
    def __getattr__(self, _name):
        return lambda *_: None


class Instance(ExitStack):
    def __init__(self, store, solving=None, outage_buffer=None, now=0.0):
        super().__init__()
        writer = self.enter_context(closing(Writer(store.engine)))
        leases = Leases(writer, outage_buffer or OutageBuffer(), after_outage=False)
        self.ownership = OwnedFleets(writer, leases, solving or NoSolver(), 1000)
        self.step(now=now)
        while self.ownership.has_more_work:
            self.step(now=now)

    def step(self, *messages, now=0.0):
        self.ownership.receive(list(messages), now)
        self.ownership.reconcile(now, ready=True)
        return self.ownership.commit(now)


class Speaker:
    """An agent with these sensors in each of the fleets. Channels count through the fleets in order."""

    def __init__(self, *fleets, name="pi", sensors=("s0",)):
        self.name, self._seq = name, count()
        self._groups = tuple(
            Group(fleet=f.name, period_s=f.schedule.settings.period_s, sensors=sensors) for f in fleets
        )
        self._periods_s = [group.period_s for group in self._groups for _ in sensors]

    @property
    def hello(self):
        presence = Presence(token=1, groups=self._groups)
        return Message(topics.presence(self._groups[0].fleet, self.name), presence.encode())

    def join(self, instance, now=0.0):
        topic = topics.notices(self._groups[0].fleet, self.name)
        notices = [Notice.decode(m.payload) for m in instance.step(self.hello, now=now) if m.topic == topic]
        (self.welcome,) = [notice for notice in notices if notice.token]
        return self

    def frame(self, slot, *values, now=None, summaries=(), wants_ack=True):
        """Each channel's value or list of values, ending in `slot`. By default it is sent in that slot."""
        ticks = frames.ticks_at(slot * self._periods_s[0] if now is None else now)
        parts = [
            frames.part_of(k, frames.slot_at(ticks, self._periods_s[k]) - slot, run_of(value), cause=True)
            for k, value in enumerate(values)
        ]
        return self.message(
            Frame(self.welcome.enrolment, next(self._seq), ticks, parts, summaries, wants_ack)
        )

    def message(self, frame):
        return Message(topics.frames(self.welcome.number, self.name), frames.encode_frame(frame))


def acknowledged(messages):
    """The rows of sequence numbers, by the fleet in the topic."""
    acks = {m.topic.split("/")[1]: frames.decode_ack(m.payload, 0) for m in messages if "/a/" in m.topic}
    return {fleet: ack.stored for fleet, ack in acks.items() if ack.stored}


def rest(store, now):
    """A function that gets a path under /v1/fleets from the real routes, at the time `now`."""
    app = create_app(FusionConfig(), Backend(store.catalogue, store.reader, None, lambda: now))

    async def get(path):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
            return (await http.get(f"/v1/fleets{path}")).raise_for_status().json()

    return lambda path: asyncio.run(get(path))
