"""An agent's core and a fleet's core, joined in memory."""

import json
import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.protocol import forecast, topics
from hushwire.protocol.control import Presence
from hushwire.protocol.frames import FAULT, READING, Event, Message, decode_event, encode_event
from hushwire.settings import FleetSettings, Schedule
from hushwire_agent.core.agent import Agent
from hushwire_agent.core.outbox import BURST_EVENTS, Outbox
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.fleets.base import ROLL_CALL_S
from hushwire_fusion.records import FleetRecord, Member, Saved
from hushwire_fusion.sums.fleet import SumsFleet


def new_fleet(origin_s=0, members=(), most_sensors=100, **options):
    chosen = FleetSettings(**options)
    core = EventsFleet if chosen.mode == "events" else SumsFleet
    record = FleetRecord(0, "f", Schedule(settings=chosen, origin_s=origin_s))
    return core(record, Saved(list(members), {}, None), most_sensors)


class Pair:
    def __init__(self, capacity=10_000, **options):
        self.fleet = new_fleet(**options)
        self.now = 0.0
        self.stored, self.batches, self.downlink = [], [], []
        self.agent = self.boot(Outbox(capacity))
        self.connect()

    def boot(self, outbox, saved=None, wall_error_s=0, name="pi"):
        def wall_s():
            return self.now + wall_error_s

        rng = Random(self.now)
        return Agent("f", name, ["t"], outbox=outbox, rng=rng, wall_s=wall_s, now=self.now, saved=saved)

    def reboot(self, wall_error_s):
        saved = json.loads(json.dumps(self.agent.state()))
        self.agent = self.boot(Outbox(1000, self.agent.outbox.entries.values()), saved, wall_error_s)

    def connect(self):
        self.agent.connected(self.now)
        self.fleet.announce(int(self.now), self.now)
        self.exchange([])

    def exchange(self, messages):
        while True:
            self.batches.append(len(messages))
            for topic, payload, _ in messages:
                self.fleet.receive(topics.parse_uplink(topic), payload, self.now)
            self.fleet.tick(self.now)
            changes, outgoing = self.fleet.drain()
            self.stored += [decode_event(row[-1]) for row in changes.events]
            self.downlink += [message.topic for message in outgoing]
            messages = [answer for message in outgoing for answer in self.agent.receive(message, self.now)]
            if not messages:
                return

    def read(self, *values):
        for value in values:
            self.now += 1
            slot = math.floor(self.agent.clock.position(self.now))
            self.exchange(self.agent.observe("t", slot, value, self.now) + self.agent.tick(self.now))


def test_a_first_reading_of_zero_is_sent_and_a_constant_only_at_heartbeats():
    pair = Pair()
    pair.read(*[0.0] * 1000)
    first, *later = pair.stored
    assert (first.slot, forecast.decode(first.body).value) == (1, 0.0)
    assert [event.span for event in later[-5:]] == [100] * 5


def test_a_heartbeat_carries_the_fresh_reading():
    pair = Pair(heartbeat_slots=3)
    values = [1 + slot * 1e-3 for slot in range(30)]
    pair.read(*values)
    assert all(forecast.decode(event.body).value == values[event.slot - 1] for event in pair.stored)


@pytest.mark.parametrize("failure", [None, math.nan, math.inf])
def test_a_failed_read_shows_at_once_and_reading_carries_on(failure):
    pair = Pair()
    pair.read(1.0, 1.0, failure, failure, 1.0)
    assert [(event.kind, event.slot) for event in pair.stored] == [(READING, 1), (FAULT, 3), (READING, 5)]


def test_skipped_slots_are_not_passed_off_as_silence():
    pair = Pair()
    pair.read(1.0, 1.0)
    pair.now += 5
    pair.read(1.0)
    assert [(event.kind, event.slot, event.span) for event in pair.stored[1:]] == [
        (FAULT, 3, 2),
        (READING, 8, 0),
    ]


def test_acknowledgements_are_infrequent_and_empty_the_outbox():
    pair = Pair(max_error=0)
    pair.read(*[Random(slot).random() for slot in range(305)])
    assert len(pair.stored) == 305
    assert pair.downlink.count(topics.acks("f", "pi")) == 3
    assert len(pair.agent.outbox.entries) < 5


def test_saved_state_holds_no_numpy_value():
    """Comparing NumPy's floats gives its own booleans, which JSON refuses."""
    pair = Pair()
    pair.read(*[Random(slot).random() for slot in range(600)])
    for state in (pair.fleet.rounds.state(), pair.agent.state()):
        assert repr(json.loads(json.dumps(state))) == repr(state)


def test_a_backlog_goes_in_bursts_with_the_newest_first():
    pair = Pair(heartbeat_slots=1)
    pair.agent.disconnected(pair.now)
    pair.read(*[1.0] * 1000)
    pair.connect()
    assert sorted(event.slot for event in pair.stored) == list(range(1, 1001))
    assert max(pair.batches) == BURST_EVENTS
    assert pair.stored[BURST_EVENTS - 1].slot == 1000
    assert not pair.agent.outbox.entries


def test_a_full_buffer_drops_the_oldest():
    pair = Pair(capacity=10, heartbeat_slots=1)
    pair.agent.disconnected(pair.now)
    pair.read(*[1.0] * 25)
    pair.connect()
    assert [event.slot for event in pair.stored] == list(range(16, 26))
    assert pair.agent.outbox.dropped == 15


@pytest.mark.parametrize("wall_error_s", [-1e7, -3, 0, 86_400])
def test_readings_after_a_boot_with_no_link_and_the_wrong_time_are_placed(wall_error_s):
    pair = Pair(heartbeat_slots=1)
    pair.now = 50.0
    pair.reboot(wall_error_s)
    pair.read(7.0, 8.0)
    pair.connect()
    pair.read(9.0)
    placed = [(event.slot, forecast.decode(event.body).value, event.unplaced) for event in pair.stored]
    assert placed == [(51, 7.0, False), (52, 8.0, False), (53, 9.0, False)]


def test_a_boot_that_never_met_the_service_is_kept_as_a_guess_and_never_in_the_future():
    pair = Pair(heartbeat_slots=1)
    pair.now = 50.0
    pair.reboot(1e6)
    pair.read(7.0, 8.0)
    pair.reboot(0)
    pair.connect()
    assert [(event.slot, event.unplaced) for event in pair.stored] == [(51, True), (52, True)]


def test_events_keep_their_times_when_the_service_starts_from_an_empty_database():
    pair = Pair(heartbeat_slots=1)
    pair.agent.disconnected(pair.now)
    pair.read(1.0, 2.0)
    pair.now = 100.0
    pair.fleet = new_fleet(origin_s=100)
    pair.connect()
    assert [pair.fleet.schedule.time_s(event.slot) for event in pair.stored] == [1, 2]


def test_an_agent_that_missed_the_announcement_gets_it_with_its_welcome():
    pair = Pair()
    pair.agent = pair.boot(Outbox(100))
    pair.agent.connected(pair.now)
    for pair.now in range(1, 8):
        pair.exchange(pair.agent.tick(pair.now))
    assert pair.agent.welcome
    assert pair.agent.announcement.settings == FleetSettings()


def test_a_second_agent_cannot_take_a_name_until_it_is_retired():
    pair = Pair(heartbeat_slots=1)
    pair.agent = pair.boot(Outbox(100), name="other")
    pair.connect()
    pair.read(1.0, 2.0)
    assert "belongs to agent 'pi'" in pair.agent.refused["t"]
    assert not pair.stored
    pair.fleet.roster.retire("t")
    pair.read(*[3.0] * 10)
    assert sorted(event.slot for event in pair.stored) == list(range(1, 13))


def test_a_full_fleet_says_so():
    pair = Pair(members=[Member(0, "first", "x")], most_sensors=1)
    assert "limit of 1 sensors" in pair.agent.refused["t"]


def test_a_probe_enrols_nobody():
    fleet = new_fleet()
    fleet.receive(topics.PresenceTopic("f", "pi"), Presence(token=1, sensors=("t",), probe=True).encode(), 0)
    changes, (answer,) = fleet.drain()
    assert (changes.members, answer.topic) == ({}, topics.notices("f", "pi"))


def test_an_agent_that_left_while_no_service_listened_is_found_out():
    pair = Pair(members=[Member(0, "gone", "x")])
    pair.fleet.tick(ROLL_CALL_S)
    assert list(pair.fleet.roster.present) == ["t"]


def mutations(valid):
    patched = st.tuples(st.integers(0, len(valid)), st.binary(max_size=6), st.integers(0, 6))
    return patched.map(lambda patch: valid[: patch[0]] + patch[1] + valid[patch[0] + patch[2] :])


payloads = st.one_of(
    st.binary(max_size=60),
    mutations(encode_event(Event(READING, 1, 1, 1, 1, forecast.plain(1, 1)))),
    mutations(Presence(token=1, sensors=("t",)).encode()),
    st.binary(min_size=1, max_size=60).map(
        lambda summary: encode_event(Event(FAULT, 1, 1, 1, 1, summary=summary))
    ),
)


@settings(max_examples=150)
@given(
    st.sampled_from(["events", "sums"]),
    st.lists(
        st.tuples(st.sampled_from(["u/x/y", "u/x", "s/0", "s/zz", "u/$/y", "u//"]), payloads), max_size=8
    ),
)
def test_the_service_counts_any_packet_and_carries_on(mode, packets):
    pair = Pair(mode=mode)
    before = pair.fleet.counters["messages"]
    for topic, payload in packets:
        pair.fleet.receive(topics.parse_uplink(f"hw/f/{topic}"), payload, 0)
    assert pair.fleet.counters["messages"] == before + len(packets)
    pair.read(*[1.0] * 12)
    assert "t" in pair.fleet.roster.present


@settings(max_examples=150)
@given(
    st.sampled_from(["events", "sums"]),
    st.lists(st.tuples(st.sampled_from(topics.downlink("f", "pi")), payloads), max_size=8),
)
def test_the_agent_survives_any_packet(mode, packets):
    pair = Pair(mode=mode)
    for topic, payload in packets:
        pair.agent.receive(Message(topic, payload), 0)
    pair.connect()
    before = pair.fleet.counters["readings"]
    pair.read(*[1.0] * 20)
    assert pair.fleet.counters["readings"] > before
