"""Sensors that say exactly what a test tells them to, over the rig's broker."""

import math
import time
from collections import defaultdict
from datetime import datetime
from itertools import count

from hushwire.protocol import frames, topics
from hushwire.protocol.control import GOODBYE, Group, Notice, Presence
from hushwire.protocol.forecast import Forecast, Limit
from hushwire.protocol.frames import Frame, Message
from hushwire.protocol.runs import runs_of

HOUR_S = 3600
THRESHOLD = 0.5
_PARTS_PER_FRAME, _SLOTS_PER_FRAME = 2000, 20_000
_RESEND_S, _ATTEMPTS = 1, 60


def run_of(values, **more):
    """A number or a list of them, with None for a fault. The forecast holds the last one."""
    values = values if isinstance(values, list) else [values]
    (run,) = runs_of([math.nan if value is None else float(value) for value in values])
    return run._replace(forecast=None if run.ends_in_gap else Forecast(THRESHOLD, Limit.BUDGET))._replace(
        **more
    )


class ScriptedFleet:
    """Slots count from the fleet's origin and last an hour.

    So scripts use negative slots, which are past, and nothing goes stale meanwhile.
    """

    def __init__(self, rig, name, **settings):
        self.rig, self.name, self.path = rig, name, f"/v1/fleets/{name}"
        fleet = rig.fleet(name, **{"period_s": HOUR_S} | settings)
        self.origin, self._period_s = fleet["origin"], fleet["settings"]["period_s"]
        self._origin_slot = round(datetime.fromisoformat(self.origin).timestamp() / self._period_s)
        self._link = rig.link(topics.announcement(name), topics.notices(name, "+"), topics.acks(name, "+"))
        self._numbers = count()
        self._channels, self._welcomes = defaultdict(dict), {}
        while topics.announcement(name) not in [message.topic for message in self._link.poll(0.05)]:
            pass

    def say(self, readings, agent="agent"):
        """Send each (sensor, slot, value), and wait until all are stored. Slots that are left out are gaps.

        A value of None is a fault, and a list is a run of values that ends in the slot.
        """
        channels, known = self._channels[agent], len(self._channels[agent])
        runs = [(channels.setdefault(s, len(channels)), slot, run_of(value)) for s, slot, value in readings]
        if len(channels) > known or agent not in self._welcomes:
            self._welcomes[agent] = self._hello(agent)
        size = min(_PARTS_PER_FRAME, _SLOTS_PER_FRAME // max(run.slots for _, _, run in runs))
        for start in range(0, len(runs), size):
            self._send(agent, sorted(runs[start : start + size], key=lambda placed: placed[:2]))

    def leave(self, agent):
        self._link.publish([Message(topics.presence(self.name, agent), GOODBYE)])
        self._welcomes.pop(agent, None)
        self._hello(agent, probe=True)  # its answer follows the commit of the goodbye

    def _hello(self, agent, probe=False):
        group = Group(fleet=self.name, period_s=self._period_s, sensors=tuple(self._channels[agent]))
        hello = Presence(token=next(self._numbers), groups=(group,), probe=probe)
        answer = self._ask(
            Message(topics.presence(self.name, agent), hello.encode()),
            topics.notices(self.name, agent),
            lambda payload: Notice.decode(payload).token == hello.token,
        )
        return Notice.decode(answer)

    def _send(self, agent, runs):
        welcome, seq, ticks = self._welcomes[agent], next(self._numbers), frames.ticks_at(time.time())
        present = frames.slot_at(ticks, self._period_s) - self._origin_slot
        parts = [frames.part_of(channel, present - slot, run, cause=True) for channel, slot, run in runs]
        frame = frames.encode_frame(Frame(welcome.enrolment, seq, ticks, parts, wants_ack=True))
        self._ask(
            Message(topics.frames(welcome.number, agent), frame),
            topics.acks(self.name, agent),
            lambda ack: any(0 <= seq - first < n for first, n in frames.decode_ack(ack, time.time()).stored),
        )

    def _ask(self, message, topic, is_answer):
        """The announcement can overtake the service's subscription, so a message is sent until answered."""
        for _ in range(_ATTEMPTS):
            self._link.publish([message])
            resend_at = time.monotonic() + _RESEND_S
            while time.monotonic() < resend_at:
                for heard in self._link.poll(0.05):
                    if heard.topic == topic and is_answer(heard.payload):
                        return heard.payload
        raise TimeoutError(f"no answer on {topic}")
