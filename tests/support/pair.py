"""An agent's core and the service's, joined in memory, with a clock and a link that the test controls."""

import json
import math
from collections import defaultdict
from random import Random

from hushwire.protocol import topics
from hushwire.protocol.frames import decode_frame
from hushwire.protocol.runs import decode_run
from hushwire.settings import FleetSettings, Schedule
from hushwire_agent.core.agent import Agent, Setup
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.fleets.base import withdrawal
from hushwire_fusion.fleets.router import Router
from hushwire_fusion.records import FleetRecord, Saved
from hushwire_fusion.sums.fleet import SumsFleet


def observe_all(agent, value, now):
    for name, fleet in agent.fleets.items():
        if (slot := fleet.slot_at(agent.clock.time_s(now))) is not None:
            for sensor in fleet.sensors:
                agent.observe(name, sensor, slot, value, now)


class Pair:
    """By default the agent "pi" has the sensor "t" in the fleet "f", whose settings are `options`.

    `stored` has each sensor's values by Unix time, with None for a gap. `up` and `down` have every message.
    """

    def __init__(self, setup=None, *, members=(), most_sensors=100, **options):
        self.router, self.now, self.linked = Router(), 0.0, False
        self.stored, self.runs, self.up, self.down = defaultdict(dict), [], [], []
        self._retained, self._fleets_made = {}, 0
        self.setup = setup or Setup("pi", {"f": ["t"]})
        self.boot()
        self.fleet = self.serve("f", members=members, most_sensors=most_sensors, **options)
        self.connect()

    @property
    def frames(self):
        return [decode_frame(payload, self.now) for topic, payload, _ in self.up if topic.startswith("hw/@")]

    def serve(self, name, origin_s=0, members=(), most_sensors=100, **options):
        """Set a fleet up, in place of any with its name."""
        settings, self._fleets_made = FleetSettings(**options), self._fleets_made + 1
        record = FleetRecord(self._fleets_made, name, Schedule(settings=settings, origin_s=origin_s))
        fleet = (SumsFleet if settings.mode == "sums" else EventsFleet)(record, Saved(members), most_sensors)
        self.router.remove(name)
        self.router.add(fleet)
        fleet.announce(self._fleets_made, self.now)
        self.exchange([])
        return fleet

    def retire(self, name):
        self.router.remove(name)
        self.publish(withdrawal(name))

    def boot(self, held=(), saved=None, wall_error_s=0):
        self.agent = Agent(self.setup, Random(self.now), self.now + wall_error_s, self.now, held, saved)
        self.linked = False

    def reboot(self, wall_error_s=0):
        saved = json.loads(json.dumps(self.agent.drain(self.now, last=True).state))
        self.boot(list(self.agent.outbox.entries.values()), saved, wall_error_s)

    def connect(self, *, retained=True):
        self.linked = True
        self.agent.connected(self.now)
        self.publish(list(self._retained.values()) if retained else [])
        self.exchange(self.agent.tick(self.now))

    def disconnect(self):
        self.linked = False
        self.agent.disconnected(self.now)

    def publish(self, messages):
        """As the service does."""
        for message in messages:
            if message.retain:
                self._retained[message.topic] = message
            if self.linked and message.topic in self.agent.subscriptions:
                self.down.append(message)
                self.agent.receive(message, self.now)
        self._retained = {topic: message for topic, message in self._retained.items() if message.payload}

    def deliver(self, messages):
        """To the service, and its answers to the agent."""
        self.up += messages
        for topic, payload, _ in messages:
            self.router.receive(topics.parse_uplink(topic), payload, self.now)
        for fleet in self.router.fleets.values():
            self._commit(fleet)
        self.publish(self.router.drain(self.now))

    def exchange(self, messages):
        self.deliver(messages)
        while messages := self.agent.tick(self.now):
            self.deliver(messages)

    def read(self, *values):
        """Let a second pass for each value, and give it to every sensor whose slot has begun."""
        for value in values:
            self.now += 1
            observe_all(self.agent, value, self.now)
            self.exchange(self.agent.tick(self.now))

    def stop(self):
        self.exchange(self.agent.stop(self.now))

    def _commit(self, fleet):
        fleet.tick(self.now)
        changes, outgoing = fleet.drain()
        for row in changes.runs:
            self.runs.append(run := decode_run(row.payload))
            name = next(
                member.name for member in fleet.roster.members.values() if member.number == row.sensor
            )
            for age, value in enumerate(reversed(run.values())):
                time_s = row.last_us / 1e6 - age * row.period_s
                self.stored[fleet.name, name][time_s] = None if math.isnan(value) else value
        self.publish(outgoing)
