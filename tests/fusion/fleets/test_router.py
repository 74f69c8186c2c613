"""Hellos, frames and plain numbers, from their bytes to the store."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hushwire.protocol import frames, topics
from hushwire.protocol.control import GOODBYE
from hushwire.protocol.frames import MOST_FRAME_BYTES, MOST_FRAME_SLOTS, Frame, Message
from hushwire.protocol.rounds import RUNGS, Summary
from hushwire.protocol.runs import MOST_SLOTS, Run
from tests.support.instance import Instance, Speaker, acknowledged, rest
from tests.support.rows import stored
from tests.support.scripted import run_of

alone = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


def counters(store, fleet):
    return store.reader.progress(fleet).counters


def plain(fleet, payload, retain=False):
    return Message(topics.plain(fleet.name, "plug", "power"), payload, retain)


def test_a_frame_is_dealt_out_to_fleets_of_different_periods(store):
    quick, slow = store.fleet(period_s=1), store.fleet(period_s=60)
    with Instance(store) as instance:
        speaker = Speaker(quick, slow).join(instance)
        answers = instance.step(speaker.frame(5, [1, None, 3], [7.5], now=300), now=300)
    assert acknowledged(answers) == {quick.name: [(0, 1)]}
    assert (stored(store.reader, quick), stored(store.reader, slow)) == ({3: 1, 4: None, 5: 3}, {300: 7.5})
    assert [counters(store, fleet)["readings"] for fleet in (quick, slow)] == [2, 1]


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(spans=st.lists(st.tuples(st.integers(20, 50), st.integers(1, 12)), min_size=1, max_size=12))
def test_overlapping_frames_of_one_tick_are_all_kept_and_count_each_reading_once(store, spans):
    fleet, sent = store.fleet(), {}
    with Instance(store) as instance:
        speaker, messages = Speaker(fleet).join(instance), []
        for last, slots in spans:
            values = {slot: slot / 4 if slot % 7 else None for slot in range(last - slots + 1, last + 1)}
            messages.append(speaker.frame(last, list(values.values()), now=60))
            sent |= values
        instance.step(*messages, *messages, now=60)
    assert stored(store.reader, fleet) == sent
    assert counters(store, fleet)["readings"] == sum(value is not None for value in sent.values())
    store.catalogue.retire(fleet)


@alone
def test_a_new_owner_takes_frames_without_a_hello_and_counts_no_repeat(store):
    fleet = store.fleet()
    with Instance(store) as first:
        speaker = Speaker(fleet).join(first)
        first.step(speaker.frame(3, [1, 2, 3]), now=3)
    with Instance(store, now=5) as second:
        assert acknowledged(second.step(speaker.frame(5, [2, 3, 4, 5]), now=5))
    assert counters(store, fleet)["readings"] == 5


def test_a_malformed_or_oversized_frame_is_counted_and_stores_nothing(store):
    fleet, now = store.fleet(), 10**6
    with Instance(store) as instance:
        speaker = Speaker(fleet).join(instance)
        instance.step(Message(topics.presence(fleet.name, "pi"), GOODBYE))
        sound, part = speaker.frame(now, [1, 2.5]), frames.part_of(0, 0, run_of(1))
        spoilt_parts = (
            [part._replace(channel=1)],
            [part._replace(age=now + 1)],
            [part._replace(age=-(2**60))],
            [part._replace(payload=b"no old event", run=None)],
            [frames.part_of(0, 0, Run(MOST_SLOTS + 1))],
            [frames.part_of(0, 0, Run(MOST_SLOTS))] * (MOST_FRAME_SLOTS // MOST_SLOTS + 1),
            [frames.part_of(0, 0, Run(1, exponent=400, last=1))],
        )
        messages = [
            speaker.message(Frame(speaker.welcome.enrolment, 0, 100 * now, [part, *parts], wants_ack=True))
            for parts in spoilt_parts
        ]
        payloads = [sound.payload[:size] for size in range(len(sound.payload))]
        payloads += [sound.payload + bytes(size) for size in (1, MOST_FRAME_BYTES)]
        messages += [sound._replace(payload=payload) for payload in payloads]
        assert acknowledged(instance.step(*messages, now=now)) == {}
    assert counters(store, fleet)["malformed"] == len(messages)
    assert (stored(store.reader, fleet), store.reader.progress(fleet).online) == ({}, 0)


def test_a_plain_number_stands_within_its_deadband_until_it_is_stale(store):
    fleet = store.fleet("shed", heartbeat_slots=1)
    with Instance(store) as instance:
        instance.step(plain(fleet, b"20"), plain(fleet, b"21.5 0.25"), plain(fleet, b"on"), now=1.5)
        instance.step(plain(fleet, b"22\n"), now=6.5)
        instance.step(plain(fleet, b"99", retain=True), now=7.5)
    points = rest(store, 7.5)("/shed/sensors/power/history")["points"]
    assert [(point["value"], point["bound"], point["state"]) for point in points] == [
        (None, None, "offline"),
        (21.5, 0, "measured"),
        *[(21.5, 0.25, "inferred")] * 2,
        *[(None, None, "stale")] * 2,
        (22, 0, "measured"),
        (22, None, "inferred"),
    ]
    assert (counters(store, fleet)["readings"], counters(store, fleet)["malformed"]) == (2, 1)


@alone
@pytest.mark.parametrize("channel", ["budget", "collision"])
def test_junk_plain_numbers_and_repeats_move_no_threshold(store, channel):
    def decisions(is_disturbed):
        fleet = store.fleet(channel=channel)
        with Instance(store) as instance:
            speaker = Speaker(fleet, sensors=("a", "b", "c")).join(instance)
            for slot in range(10, 200, 10):
                demand = [10, *(round(10 / (1 + 2 ** (rung / 4))) for rung in RUNGS)]
                summaries = [(k, Summary(10, slot % 7 + k, demand)) for k in range(3)]
                frame = speaker.frame(slot, *[[1.0] * 10] * 3, summaries=summaries)
                noise = frame, frame._replace(payload=b"junk"), plain(fleet, b"1"), plain(fleet, b"2 1")
                instance.step(frame, *noise * 5 * is_disturbed, now=slot)
        return [(round_.closed_slot, round_.threshold) for round_ in store.reader.rounds(fleet, limit=99)]

    quiet = decisions(is_disturbed=False)
    assert len({threshold for _, threshold in quiet}) > 2
    assert decisions(is_disturbed=True) == quiet


@alone
def test_an_agent_of_release_0_1_is_told_to_upgrade_and_nothing_is_acknowledged(store):
    fleet = store.fleet("shed")
    with Instance(store) as instance:
        hello = Message("hw/shed/u/pi", b'{"v":1,"token":9,"sensors":["t"]}')
        answers = instance.step(hello, Message("hw/shed/u/pi/t", b"\x28" + bytes(12) + b"1 1"))
    assert [(m.topic, b"upgrade the agent" in m.payload) for m in answers] == [("hw/shed/n/pi", True)] * 2
    assert counters(store, fleet)["outdated"] == 2
