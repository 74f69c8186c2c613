"""The service's core on a simulated machine, with a store that keeps only what was committed."""

import json
from collections import defaultdict
from dataclasses import replace
from random import Random

from hushwire.protocol import topics
from hushwire.protocol.frames import Event, Message, decode_event
from hushwire.settings import FleetSettings, Schedule
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.records import FleetRecord, Member, Saved
from hushwire_testbed.simulation.network import Network, Timeline

FLEET = "f"
EPOCH_S = 1_800_000_000.0
"""The Unix time at which a simulation starts."""
COMMIT_DELAY_S = 0.05


class Server:
    will: Message | None = None

    def __init__(self, timeline: Timeline, network: Network, rng: Random, settings: FleetSettings) -> None:
        self.schedule = Schedule(settings=settings, origin_s=EPOCH_S)
        self.clock_error_s = 0.0
        self.members: dict[int, Member] = {}
        self.core: EventsFleet | None = None
        self._timeline, self._network, self._rng = timeline, network, rng
        self._events: defaultdict[int, dict[tuple[int, int], bytes]] = defaultdict(dict)
        self._counters: dict[str, int] = {}
        self._state = "null"
        self._commit_planned = False
        self.start()
        self._tick()

    @property
    def now(self) -> float:
        return EPOCH_S + self._timeline.now + self.clock_error_s

    def events(self, member: Member) -> list[Event]:
        """In the store's order."""
        return [
            decode_event(payload, slot) for (slot, _), payload in sorted(self._events[member.number].items())
        ]

    def start(self) -> None:
        if self.core is None:
            saved = Saved(
                [replace(m) for m in self.members.values()], self._counters, json.loads(self._state)
            )
            self.core = EventsFleet(FleetRecord(0, FLEET, self.schedule), saved)

    def crash(self) -> None:
        """Die at once, or between a commit and its acknowledgements."""
        if self._rng.random() < 0.5:
            self._commit()
        self.core = None
        self._network.drop(self)

    def configure(self, settings: FleetSettings) -> None:
        self.schedule = self.schedule.model_copy(update={"settings": settings})
        if self.core:
            self.core.configure(settings)

    def wants(self, topic: str) -> bool:
        return topics.parse_uplink(topic) is not None

    def on_connect(self) -> None:
        assert self.core
        self.core.announce(self._rng.getrandbits(31), self.now)

    def on_disconnect(self) -> None:
        """The core does not need to know."""

    def on_message(self, message: Message) -> None:
        uplink = topics.parse_uplink(message.topic)
        assert self.core
        assert uplink
        self.core.receive(uplink, message.payload, self.now)
        if not self._commit_planned:
            self._commit_planned = True
            self._timeline.after(COMMIT_DELAY_S, self._commit_and_publish)

    def _tick(self) -> None:
        if self.core:
            self._network.connect(self)
        self._commit_and_publish()
        self._timeline.after(1.0, self._tick)

    def _commit_and_publish(self) -> None:
        self._commit_planned = False
        self._network.publish(self, self._commit())

    def _commit(self) -> list[Message]:
        if self.core is None:
            return []
        self.core.tick(self.now)
        changes, outgoing = self.core.drain()
        for number, slot, serial, payload in changes.events:
            self._events[number].setdefault((slot, serial), payload)
        self.members |= {number: replace(member) for number, member in changes.members.items()}
        if changes.counters:
            self._counters = changes.counters
        if changes.state:
            self._state = json.dumps(changes.state)
        return outgoing
