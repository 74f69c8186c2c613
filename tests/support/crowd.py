"""Very many simulated agents on one connection, which send packets that were encoded beforehand."""

import random
import time
from contextlib import ExitStack

from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from hushwire.protocol import forecast, topics
from hushwire.protocol.control import Presence
from hushwire.protocol.frames import READING, Event, decode_ack, encode_event

GAP_SLOTS = 10
"""Between a sensor's events, as at a budget of a tenth."""
ACK_EVERY = 400
"""Events between requests for an acknowledgement, as in a busy agent."""
IN_FLIGHT = 80_000
"""Less than the broker's queue."""
PATIENCE_S = 60


def reading(boot, seq, slot, **more):
    body = forecast.plain(round(20 + seq % 97 / 10, 1), 0.25)
    return encode_event(Event(READING, boot, seq, slot, GAP_SLOTS, body, **more))


def sensor_name(number):
    return f"s{number:06}"


class Crowd(ExitStack):
    """Agent `a7` speaks for the sensors from 7 × `each` on."""

    def __init__(self, port, fleet, agents, each):
        super().__init__()
        self.fleet, self.agents, self.each = fleet, agents, each
        broker, name = BrokerConfig(port=port), f"crowd-{time.monotonic_ns()}"
        self._client = Dialler(broker, f"{name}-up").dial(3600)
        self._uplink = self.enter_context(self._client.socket())
        self._uplink.settimeout(PATIENCE_S)
        self._downlink = Link(Dialler(broker, f"{name}-down"), keepalive_s=3600, longest_retry_s=1)
        self.callback(self._downlink.close)
        self._downlink.subscribe([topics.acks(fleet, "+"), topics.notices(fleet, "+"), name])
        # An echo shows that the subscriptions are in place.
        while not any(message.topic == name for message in self._downlink.poll(0.05)):
            self._uplink.sendall(publish(name, b""))
        self._wanted = topics.acks(fleet, ""), topics.notices(fleet, "")
        self._probes = 0

    def enrol(self):
        """Say hello for every agent, and wait until each has been answered."""
        hellos = []
        for agent in range(self.agents):
            sensors = [sensor_name(agent * self.each + k) for k in range(self.each)]
            hello = Presence(token=agent, sensors=sensors).encode()
            hellos.append(publish(topics.presence(self.fleet, f"a{agent}"), hello))
        answers = topics.notices(self.fleet, "")
        self._send(hellos, lambda done, message: done + message.topic.startswith(answers))

    def events(self, count, *, boot, first_slot, summary=lambda: b""):
        """Packets in which agents take turns, and each goes through its sensors in an order of its own."""
        rng = random.Random(boot)
        orders = [rng.sample(range(self.each), self.each) for _ in range(self.agents)]
        packets = []
        for index in range(count):
            seq, agent = divmod(index, self.agents)
            sweep, turn = divmod(seq, self.each)
            sensor = sensor_name(agent * self.each + orders[agent][turn])
            urgent = (count - 1 - index) % ACK_EVERY == 0
            payload = reading(boot, seq, first_slot + GAP_SLOTS * sweep, urgent=urgent, summary=summary())
            packets.append(publish(topics.events(self.fleet, f"a{agent}", sensor), payload))
        return packets

    def flood(self, events):
        """Send as fast as acknowledgements allow. Returns the events a second, up to the last of these."""

        def progress(done, message):
            seq = self._last_run(message)[2]
            return max(done, seq * self.agents + int(message.topic.rpartition("/a")[2]) + 1)

        return len(events) / self._send(events, progress)

    def probe(self, slot, *, resend_s=PATIENCE_S, sensor=0, summary=b""):
        """Send one event, again and again if need be. Returns the seconds until it was acknowledged."""
        self._probes += 1
        payload = reading(0, self._probes, slot, urgent=True, summary=summary)
        topic = topics.events(self.fleet, f"a{sensor // self.each}", sensor_name(sensor))
        began = resend_at = time.monotonic()
        while (now := time.monotonic()) < began + PATIENCE_S:
            if now >= resend_at:
                self._uplink.sendall(publish(topic, payload))
                resend_at = now + resend_s
            if any(self._last_run(m)[::2] == (0, self._probes) for m in self._answers(0.02)):
                return time.monotonic() - began
        raise TimeoutError("the event was never acknowledged")

    def _answers(self, timeout_s):
        """Without late echoes, or the retained messages that amqtt sends unasked."""
        return [
            message for message in self._downlink.poll(timeout_s) if message.topic.startswith(self._wanted)
        ]

    def _last_run(self, message):
        return decode_ack(message.payload)[1][-1]

    def _send(self, packets, progress):
        self._downlink.poll(0)
        began = heard_at = time.monotonic()
        sent = done = 0
        while done < len(packets):
            end = min(done + IN_FLIGHT, sent + 5000, len(packets))
            self._uplink.sendall(b"".join(packets[sent:end]))
            for message in self._answers(0 if end > sent else 1):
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
