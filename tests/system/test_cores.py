"""An agent's core and the service's, joined in memory."""

import json
import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.protocol import frames, topics
from hushwire.protocol.control import Group, Presence
from hushwire.protocol.frames import Ack, Frame, Message
from hushwire.protocol.rounds import Decision
from hushwire.protocol.runs import Run
from hushwire.settings import FleetSettings
from hushwire_agent.core.agent import Setup
from hushwire_agent.core.outbox import ENTRY_SLOTS
from hushwire_fusion.fleets.base import ROLL_CALL_S
from hushwire_fusion.records import Member
from tests.support.pair import Pair
from tests.support.wire import mutations

T = "f", "t"
HELLO = Presence(token=1, groups=(Group(fleet="f", period_s=1, sensors=("t",)),))


def noise(count):
    rng = Random(count)
    return [round(rng.gauss(20, 1), 2) for _ in range(count)]


def by_second(values, first=1):
    return dict(enumerate(values, first))


def test_a_first_reading_of_zero_is_sent_and_a_constant_only_at_heartbeats():
    pair = Pair()
    pair.read(0.0)
    assert pair.stored[T] == {1: 0.0}
    pair.read(*[0.0] * 1000)
    assert [run.slots for run in pair.runs[-5:]] == [100] * 5


def test_every_reading_arrives_though_few_cause_a_frame():
    pair = Pair()
    pair.read(*(values := noise(3000)))
    pair.stop()
    assert pair.stored[T] == by_second(values)
    assert len(pair.frames) < 450
    assert not pair.agent.outbox.entries


@pytest.mark.parametrize("failure", [None, math.nan, math.inf])
def test_a_lasting_fault_shows_within_three_slots_and_a_single_one_waits(failure):
    pair = Pair()
    pair.read(*[1.0] * 20)
    sent = len(pair.up)
    pair.read(failure, 1.0)
    assert len(pair.up) == sent
    pair.read(failure, failure, failure)
    assert pair.stored[T] == by_second([1.0] * 20 + [None, 1.0, None, None, None])
    pair.read(1.0)
    assert pair.stored[T][26] == 1.0


def test_skipped_slots_are_gaps():
    pair = Pair()
    pair.read(1.0, 1.0)
    pair.now += 5
    pair.read(1.0)
    pair.stop()
    assert pair.stored[T] == by_second([1.0, 1.0, *[None] * 5, 1.0])


def test_acknowledgements_are_rare_and_empty_the_outbox():
    pair = Pair(max_error=0)
    pair.read(*noise(1000))
    assert len(pair.frames) > 950
    assert sum(message.topic == topics.acks("f", "pi") for message in pair.down) < 100
    assert len(pair.agent.outbox.entries) <= 16


def test_a_lost_frame_is_sent_again():
    pair = Pair(heartbeat_slots=1)
    pair.read(1.0)
    pair.now += 1
    pair.agent.observe("f", "t", 2, 2.0, pair.now)
    assert pair.agent.tick(pair.now)
    pair.read(*[3.0] * 20)
    assert pair.stored[T] == by_second([1.0, 2.0, *[3.0] * 20])


def test_saved_state_holds_no_numpy_value():
    """Comparing NumPy's floats gives its own booleans, which JSON refuses."""
    pair = Pair()
    pair.read(*noise(600))
    for state in (pair.fleet.rounds.state(), pair.agent.state()):
        assert repr(json.loads(json.dumps(state))) == repr(state)


def test_a_backlog_goes_in_few_dense_frames_with_the_newest_first():
    pair = Pair()
    pair.disconnect()
    pair.read(*(values := noise(40_000)))
    pair.connect()
    assert pair.stored[T] == by_second(values)
    assert len(pair.frames) == 2
    assert pair.frames[0].parts[0].age == 0
    assert sum(len(message.payload) for message in pair.up) < 1.5 * len(values)
    assert not pair.agent.outbox.entries


def test_a_full_buffer_drops_the_oldest():
    pair = Pair(Setup("pi", {"f": ["t"]}, buffer_events=10))
    pair.disconnect()
    pair.read(*(values := noise(2500)))
    pair.connect()
    dropped = pair.agent.outbox.dropped
    assert 1500 <= dropped < 1500 + ENTRY_SLOTS
    assert pair.stored[T] == by_second(values[dropped:], dropped + 1)


def test_the_default_buffer_holds_70_days_of_seven_sensors_at_a_minute():
    pair = Pair(Setup("pi", {"f": list("abcdefg")}), period_s=60)
    outbox, hour = pair.agent.outbox, noise(60)
    for hours in range(1, 70 * 24 + 1):
        for channel in pair.agent.fleets["f"].channels.values():
            outbox.add(channel, 60 * hours, hour, unplaced=False)
    assert sum(entry.slots for entry in outbox.entries.values()) == 7 * 70 * 1440


@pytest.mark.parametrize("wall_error_s", [-1e7, -3, 0, 86_400])
def test_readings_after_a_boot_with_no_link_and_the_wrong_time_are_placed(wall_error_s):
    pair = Pair(heartbeat_slots=1)
    pair.now = 50.0
    pair.reboot(wall_error_s)
    pair.read(7.0, 8.0)
    pair.connect()
    pair.read(9.0)
    assert pair.stored[T] == {51: 7.0, 52: 8.0, 53: 9.0}
    assert not any(run.unplaced for run in pair.runs)


def test_a_boot_that_never_met_the_service_is_kept_as_a_guess_and_never_in_the_future():
    pair = Pair(heartbeat_slots=1)
    pair.now = 50.0
    pair.reboot(1e6)
    pair.read(7.0, 8.0)
    pair.reboot()
    pair.connect()
    assert pair.stored[T] == {51: 7.0, 52: 8.0}
    assert all(run.unplaced for run in pair.runs)


def test_readings_keep_their_times_when_the_service_starts_from_an_empty_database():
    pair = Pair()
    pair.disconnect()
    pair.read(1.0, 2.0)
    pair.now = 100.0
    pair.serve("f", origin_s=100)
    pair.connect()
    assert pair.stored[T] == {1: 1.0, 2: 2.0}


@pytest.mark.parametrize("reboots", [False, True])
def test_a_period_that_changes_while_the_agent_is_offline_loses_nothing(reboots):
    pair = Pair()
    pair.disconnect()
    pair.read(*(before := noise(10)))
    pair.serve("f", period_s=4)
    if reboots:
        pair.reboot()
    pair.connect()
    pair.read(*map(float, range(11, 23)))
    pair.stop()
    assert pair.stored[T] == by_second(before) | {12: 12.0, 16: 16.0, 20: 20.0}
    assert not pair.agent.outbox.entries


def test_one_agent_serves_fleets_of_several_periods_and_both_modes():
    pair = Pair(Setup("pi", {"f": ["t", "u"], "slow": ["t"], "summed": ["s"]}))
    pair.serve("slow", period_s=5)
    summed = pair.serve("summed", mode="sums", period_s=2)
    pair.read(*(values := noise(400)))
    pair.stop()
    assert pair.stored[T] == pair.stored["f", "u"] == by_second(values)
    assert pair.stored["slow", "t"] == {second: values[second - 1] for second in range(5, 401, 5)}
    assert 45 <= sum(message.topic.startswith("hw/summed/s/") for message in pair.up) <= 50
    assert not summed.counters["malformed"]
    assert any({part.channel for part in frame.parts} == {0, 1, 2} for frame in pair.frames)


@pytest.mark.parametrize("fleets", [("f", "late"), ("late", "f")])
def test_a_missing_fleet_blocks_no_other_and_is_joined_once_it_exists(fleets, caplog):
    pair = Pair(Setup("pi", {fleet: ["t"] for fleet in fleets}), heartbeat_slots=1)
    pair.read(*[1.0] * 300)
    assert pair.stored[T] == by_second([1.0] * 300)
    assert caplog.text.count("no fleet named 'late'") == 1
    assert len(pair.up) - len(pair.frames) == 1
    pair.serve("late")
    pair.read(*[2.0] * 5)
    pair.stop()
    assert (len(pair.stored[T]), pair.stored["late", "t"]) == (305, by_second([2.0] * 5, 301))


@pytest.mark.parametrize(("retired", "other"), [("f", "g"), ("g", "f")])
def test_a_retired_fleet_blocks_no_other_and_its_readings_wait(retired, other):
    pair = Pair(Setup("pi", {"f": ["t"], "g": ["t"]}), heartbeat_slots=1)
    pair.serve("g", heartbeat_slots=1)
    pair.read(*[1.0] * 5)
    pair.retire(retired)
    pair.read(*[1.0] * 30)
    assert (len(pair.stored[retired, "t"]), len(pair.stored[other, "t"])) == (5, 35)
    pair.serve(retired, heartbeat_slots=1)
    pair.read(*[1.0] * 5)
    assert pair.stored[retired, "t"] == pair.stored[other, "t"] == by_second([1.0] * 40)


def test_an_agent_that_missed_the_announcement_gets_it_with_its_welcome():
    pair = Pair()
    pair.boot()
    pair.connect(retained=False)
    pair.read(*[1.0] * 7)
    assert pair.agent.welcome
    assert pair.agent.fleets["f"].announcement.settings == FleetSettings()


def test_a_second_agent_cannot_take_a_name_until_it_is_retired(caplog):
    pair = Pair(members=[Member(0, "t", "other")], heartbeat_slots=1)
    pair.read(1.0, 2.0)
    assert "belongs to agent 'other'" in caplog.text
    assert not pair.stored
    pair.fleet.roster.retire("t")
    pair.read(*[3.0] * 10)
    assert pair.stored[T] == by_second([1.0, 2.0, *[3.0] * 10])


def test_a_sensor_that_is_refused_between_hellos_is_asked_for_again():
    pair = Pair(Setup("pi", {"f": ["t", "u"]}), heartbeat_slots=1)
    pair.read(*[1.0] * 5)
    pair.fleet.roster.retire("t")
    pair.fleet.roster.admit("other", "t")
    pair.read(1.0, 1.0, 1.0)
    pair.fleet.roster.retire("t")
    pair.read(*[1.0] * 42)
    assert pair.stored[T] == pair.stored["f", "u"] == by_second([1.0] * 50)


def test_a_full_fleet_says_so(caplog):
    Pair(members=[Member(0, "first", "x")], most_sensors=1)
    assert "limit of 1 sensors" in caplog.text


def test_a_probe_enrols_nobody_and_its_answer_is_not_the_running_agents(caplog):
    pair = Pair()
    groups = Group(fleet="f", sensors=("new",)), Group(fleet="typo", sensors=("t",))
    pair.exchange(
        [Message(topics.presence("f", "pi"), Presence(token=1, groups=groups, probe=True).encode())]
    )
    assert list(pair.fleet.roster.members) == ["t"]
    assert b"typo" in pair.down[-1].payload
    assert "typo" not in caplog.text


def test_an_agent_that_left_while_no_service_listened_is_found_out():
    pair = Pair(members=[Member(0, "gone", "x")])
    pair.fleet.tick(ROLL_CALL_S)
    assert list(pair.fleet.roster.present) == ["t"]


def test_an_agent_is_silent_towards_an_old_service_and_delivers_after_its_upgrade(caplog):
    pair = Pair()
    pair.router.remove("f")
    sent = len(pair.up)
    pair.publish([Message(topics.announcement("f"), b'{"v":1,"settings":{},"origin_s":0.0,"owner":9}', True)])
    values = noise(600)
    pair.read(*values[:300])
    pair.reboot()
    pair.connect()
    pair.read(*values[300:])
    assert len(pair.up) == sent
    assert "the service is of release 0.1, and must be upgraded" in caplog.text
    pair.serve("f")
    pair.read(1.0)
    pair.stop()
    assert pair.stored[T] == by_second([*values, 1.0])


def test_an_old_agent_is_told_to_upgrade_and_enrols_nothing():
    pair = Pair()
    pair.exchange([Message(topics.presence("f", "pi"), b'{"v":1,"token":5,"sensors":["old"],"owner":1}')])
    answer = json.loads(pair.down[-1].payload)
    assert (answer["v"], "token" in answer) == (1, False)
    assert "upgrade the agent" in answer["error"]
    assert list(pair.fleet.roster.members) == ["t"]


payloads = st.one_of(
    st.binary(max_size=60),
    mutations(frames.encode_frame(Frame(1, 1, 500, [frames.part_of(0, 0, Run(2, last=7), cause=True)]))),
    mutations(frames.encode_ack(Ack(1, 0, [(0, 9)], [Decision(0.5)]))),
    mutations(HELLO.encode()),
)
modes = st.sampled_from(["events", "sums"])


def is_heard(pair):
    pair.connect()
    pair.now += 100
    before = pair.fleet.counters["readings"]
    pair.read(*noise(20))
    return pair.fleet.counters["readings"] > before


@settings(max_examples=150)
@given(
    modes,
    st.lists(
        st.tuples(
            st.sampled_from(["@1/u/pi/f", "f/v/x/y", "f/u/x/y", "f/s/0", "f/s/zz", "f/u/$/y"]), payloads
        ),
        max_size=8,
    ),
)
def test_the_service_counts_any_packet_and_carries_on(mode, packets):
    pair = Pair(mode=mode)
    before = pair.fleet.counters["messages"]
    for topic, payload in packets:
        pair.router.receive(topics.parse_uplink(f"hw/{topic}"), payload, 0)
    assert pair.fleet.counters["messages"] == pytest.approx(before + len(packets))
    assert is_heard(pair)


@settings(max_examples=150)
@given(modes, st.lists(st.tuples(st.sampled_from(["c", "b", "n/pi", "a/pi"]), payloads), max_size=8))
def test_the_agent_survives_any_packet(mode, packets):
    pair = Pair(mode=mode)
    for topic, payload in packets:
        pair.agent.receive(Message(f"hw/f/{topic}", payload), 0)
    assert is_heard(pair)
