"""Sensors that say exactly what a test tells them to, over the rig's broker."""

from itertools import count

from hushwire.protocol import forecast, topics
from hushwire.protocol.control import GOODBYE
from hushwire.protocol.frames import FAULT, READING, Event, Message, encode_event

HOUR_S = 3600
THRESHOLD = 0.5
_BATCH = 2000


class ScriptedFleet:
    """Slots last an hour, so scripts use negative slots, which are past, and nothing goes stale meanwhile."""

    def __init__(self, rig, name, **settings):
        self.rig, self.name, self.path = rig, name, f"/v1/fleets/{name}"
        self.origin = rig.fleet(name, **{"period_s": HOUR_S} | settings)["origin"]
        self._link = rig.link(topics.announcement(name))
        self._seq = count()
        self._last_slots = {}
        while topics.announcement(name) not in [message.topic for message in self._link.poll(0.05)]:
            pass

    def say(self, readings, agent="agent"):
        """Send each (sensor, slot, value), and wait until all are stored. A value of None is a fault."""
        self._send([self._event(agent, *reading) for reading in readings])

    def leave(self, agent):
        self._send([Message(topics.presence(self.name, agent), GOODBYE)])

    def _event(self, agent, sensor, slot, value):
        span, self._last_slots[sensor] = slot - self._last_slots.get(sensor, slot), slot
        kind, body = (FAULT, b"") if value is None else (READING, forecast.plain(value, THRESHOLD))
        payload = encode_event(Event(kind, 1, next(self._seq), slot, span, body))
        return Message(topics.events(self.name, agent, sensor), payload)

    def _send(self, messages):
        # The announcement can overtake the service's subscription, so a lost batch is sent again.
        for start in range(0, len(messages), _BATCH):
            assert any(self._delivered(messages[start : start + _BATCH]) for _attempt in range(10))

    def _delivered(self, batch):
        goal = self._received() + len(batch)
        self._link.publish(batch)
        for _ in range(200):
            self._link.poll(0.03)
            if self._received() >= goal:
                return True
        return False

    def _received(self):
        return self.rig.get(f"/{self.name}")["counters"]["messages"]
