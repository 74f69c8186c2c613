"""Very many simulated agents on one connection, which send frames that were encoded beforehand."""

import random
import time
from contextlib import ExitStack

from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from hushwire.protocol import frames, topics
from hushwire.protocol.control import Group, Notice, Presence
from hushwire.protocol.forecast import Forecast, Limit
from hushwire.protocol.frames import SEQUENCE_NUMBERS, Frame
from hushwire.protocol.runs import runs_of

RUN_SLOTS = 10
"""As at a budget of a tenth."""
ACK_EVERY = 400
"""Frames between requests for an acknowledgement."""
IN_FLIGHT = 20_000
"""Less than the broker's queue."""
PATIENCE_S = 60


def sensor_name(number):
    return f"s{number:06}"


def random_walks(count):
    """Parts of `RUN_SLOTS` readings with two decimals, and a forecast with a path."""
    rng, level = random.Random(0), 20.0
    for _ in range(count):
        (run,) = runs_of([level := round(level + rng.gauss(0, 0.05), 2) for _ in range(RUN_SLOTS)])
        bends = [rng.randint(-2, 2) for _ in range(4)]
        yield frames.part_of(0, 0, run._replace(forecast=Forecast(0.25, Limit.BUDGET, bends)))


class Crowd(ExitStack):
    """Agent `a7` speaks for the sensors from 7 × `each` on. Slots count whole periods of Unix time."""

    def __init__(self, port, fleet, agents, each, period_s):
        super().__init__()
        self.fleet, self.agents, self.each, self.period_s = fleet, agents, each, period_s
        broker, name = BrokerConfig(port=port), f"crowd-{time.monotonic_ns()}"
        self._client = Dialler(broker, f"{name}-up").dial(3600)
        self.callback(self._client.disconnect)
        self._uplink = self._client.socket()
        self._uplink.settimeout(PATIENCE_S)
        self._downlink = Link(Dialler(broker, f"{name}-down"), keepalive_s=3600, longest_retry_s=1)
        self.callback(self._downlink.close)
        self._downlink.subscribe([topics.acks(fleet, "+"), topics.notices(fleet, "+"), name])
        # An echo shows that the subscriptions are in place.
        while not any(message.topic == name for message in self._downlink.poll(0.05)):
            self._uplink.sendall(publish(name, b""))
        self._welcome = Notice(number=0)
        self._parts = list(random_walks(997))

    def enrol(self):
        """Say hello for every agent, and wait until each has been answered. The fleet must be served."""
        hellos = []
        for agent in range(self.agents):
            sensors = tuple(sensor_name(agent * self.each + k) for k in range(self.each))
            group = Group(fleet=self.fleet, period_s=self.period_s, sensors=sensors)
            hello = Presence(token=agent, groups=(group,)).encode()
            hellos.append(publish(topics.presence(self.fleet, f"a{agent}"), hello))

        def progress(done, message):
            if not done:
                self._welcome = Notice.decode(message.payload)
            return done + 1

        self._send(hellos, topics.notices(self.fleet, ""), progress)

    def frames(self, count, first_slot, summary=None):
        """Packets in which agents take turns. Each has the next `RUN_SLOTS` of all an agent's sensors."""
        return [
            self._frame(index, first_slot, summary, wants_ack=(count - 1 - index) % ACK_EVERY == 0)
            for index in range(count)
        ]

    def flood(self, packets):
        """Send `frames` as fast as acknowledgements allow. Returns the seconds up to the last of these."""

        def progress(done, message):
            if not (stored := frames.decode_ack(message.payload, time.time()).stored):
                return done  # it only brings news of a round
            first, count = stored[-1]
            turn = (first + count - 1) % SEQUENCE_NUMBERS
            return max(done, turn * self.agents + int(message.topic.rpartition("/a")[2]) + 1)

        return self._send(packets, topics.acks(self.fleet, ""), progress)

    def probe(self, first_slot, *, resend_s=PATIENCE_S):
        """Send one frame, again and again if need be. Returns the seconds until it was acknowledged."""
        (packet,) = self.frames(1, first_slot)
        self._downlink.poll(0)
        began = resend_at = time.monotonic()
        while (now := time.monotonic()) < began + PATIENCE_S:
            if now >= resend_at:
                self._uplink.sendall(packet)
                resend_at = now + resend_s
            acks = self._answers(topics.acks(self.fleet, "a0"), 0.02)
            if any(frames.decode_ack(ack.payload, time.time()).stored for ack in acks):
                return time.monotonic() - began
        raise TimeoutError("the frame was never acknowledged")

    def _frame(self, index, first_slot, summary, wants_ack):
        turn, agent = divmod(index, self.agents)
        ticks = frames.ticks_at(time.time())
        age = frames.slot_at(ticks, self.period_s) - (first_slot + RUN_SLOTS * (turn + 1) - 1)
        runs = (self._parts[(turn + 31 * (agent + k)) % len(self._parts)] for k in range(self.each))
        parts = [part._replace(channel=k, age=age, cause=k == 0) for k, part in enumerate(runs)]
        frame = Frame(
            self._welcome.enrolment, turn, ticks, parts, [(0, summary())] if summary else [], wants_ack
        )
        return publish(topics.frames(self._welcome.number, f"a{agent}"), frames.encode_frame(frame))

    def _answers(self, prefix, timeout_s):
        """Without late echoes, or the retained messages that amqtt sends unasked."""
        return [message for message in self._downlink.poll(timeout_s) if message.topic.startswith(prefix)]

    def _send(self, packets, prefix, progress):
        self._downlink.poll(0)
        began = heard_at = time.monotonic()
        sent = done = 0
        while done < len(packets):
            end = min(done + IN_FLIGHT, sent + 5000, len(packets))
            self._uplink.sendall(b"".join(packets[sent:end]))
            for message in self._answers(prefix, 0 if end > sent else 1):
                done, heard_at = progress(done, message), time.monotonic()
            sent = end
            if time.monotonic() > heard_at + PATIENCE_S:
                raise TimeoutError(f"only {done} of {len(packets)} packets were answered")
        return time.monotonic() - began


def publish(topic, payload, retain=False):
    """The bytes of an MQTT packet."""
    body = len(topic.encode()).to_bytes(2) + topic.encode() + payload
    header, length = [0x30 | retain], len(body)
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + body
