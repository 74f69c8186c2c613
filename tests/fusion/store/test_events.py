import math
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from hushwire.protocol.frames import FAULT, READING, STOP
from hushwire_fusion.query import history
from hushwire_fusion.records import Changes, Member, Round, WindowEstimate
from hushwire_fusion.store import intake, schema
from tests.support.rows import changes, event

DIRECT, WAITING = 0, intake.DIRECT_SENSORS
"""Two sensors whose events SQLite stores in different ways."""


def rows(store, table):
    with store.engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


@pytest.mark.parametrize("sensor", [DIRECT, WAITING])
def test_repeats_are_stored_once(store, sensor):
    fleet, sent = store.fleet(), [event(slot) for slot in range(2500)]
    store.write(fleet, changes({sensor: sent[:1500] + sent[:10]}))
    store.write(fleet, changes({sensor: [e._replace(urgent=True) for e in sent[1400:1410]]}))
    assert len(store.reader.events(fleet, sensor, 0, 5000)) == 1500
    store.write(fleet, changes({sensor: sent[1000:]}))
    assert store.reader.events(fleet, sensor, 0, 5000) == sent
    assert rows(store, schema.events) + rows(store, schema.recent) == len(sent)


def test_nothing_shows_before_the_commit_or_after_a_rollback(store):
    fleet = store.fleet()
    store.writer.write(fleet.id, changes({0: [event(1)]}))
    assert store.reader.sensors(fleet, 9) == []
    store.writer.rollback()
    store.writer.commit()
    assert store.reader.events(fleet, 0, 0, 9) == []


def test_a_stop_sorts_before_a_new_boots_reading_in_its_slot(store):
    fleet, stop, reading = store.fleet(), event(7, kind=STOP, boot=0xFFFF), event(7, boot=0)
    store.write(fleet, changes({0: [reading, stop]}))
    assert store.reader.events(fleet, 0, 0, 9) == [stop, reading]
    assert store.reader.sensors(fleet, 7)[0].latest == reading


def test_slots_keep_their_place_beyond_32_bits(store):
    fleet, sent = store.fleet(), [event(-5), event(2**33 + 1)]
    store.write(fleet, changes({0: sent}))
    assert store.reader.sensors(fleet, 2**33)[0].latest == sent[0]
    assert store.reader.events_around(fleet, 0, range(2**31, 2**33, 2**31)) == sent


EVENTS = st.lists(
    st.builds(
        event,
        st.integers(-5, 40),
        kind=st.sampled_from([READING, READING, FAULT, STOP]),
        boot=st.integers(0, 2),
        seq=st.integers(0, 10**6),
        span=st.integers(0, 3),
    ),
    min_size=0,
    max_size=60,
    unique_by=lambda e: (e.boot, e.seq),
)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    sent=EVENTS,
    cut=st.integers(0, 60),
    start=st.integers(-8, 45),
    count=st.integers(0, 8),
    step=st.integers(1, 12),
)
def test_queries_equal_brute_force(store, monkeypatch, sent, cut, start, count, step):
    fleet, slots = store.fleet(), range(start, start + count * step, step)
    for direct_sensors, part in ((2, sent[: cut + 2]), (0, sent[cut:])):  # two are in both of SQLite's tables
        monkeypatch.setattr(intake, "DIRECT_SENSORS", direct_sensors)
        store.write(fleet, changes({0: [event(3), event(20)], 1: part}))
    ordered = sorted(sent, key=lambda e: (e.slot, e.kind != STOP, e.boot, e.seq))

    around = store.reader.events_around(fleet, 1, slots)
    assert around == [e for e in ordered if e in around]
    for slot in slots:
        assert [e for e in around if e.slot <= slot][-1:] == [e for e in ordered if e.slot <= slot][-1:]
        assert [e for e in around if e.slot > slot][:1] == [e for e in ordered if e.slot > slot][:1]
    assert list(history.history(around, slots, 5)) == list(history.history(ordered, slots, 5))
    assert store.reader.events(fleet, 1, start, count) == [e for e in ordered if e.slot >= start][:count]
    assert (
        store.reader.sensors(fleet, start)[1].latest == [None, *(e for e in ordered if e.slot <= start)][-1]
    )


def test_a_sparse_page_does_not_read_the_events_between_its_slots(store):
    fleet = store.fleet()
    store.write(fleet, changes({0: [event(slot) for slot in range(5000)]}))
    found = store.reader.events_around(fleet, 0, range(0, 5000, 1000))
    assert [e.slot for e in found] == [0, 1, 1000, 1001, 2000, 2001, 3000, 3001, 4000, 4001]


def test_a_large_fleets_events_move_on_and_none_is_lost(store):
    fleet, numbers, slots = store.fleet(), range(WAITING + 700), range(30)
    for slot in slots:
        store.write(fleet, changes({number: [event(slot)] for number in numbers}))
        assert rows(store, schema.recent) <= intake.EVENTS_PER_MOVE * 700
    assert rows(store, schema.events) + rows(store, schema.recent) == len(numbers) * len(slots)
    assert {sensor.latest for sensor in store.reader.sensors(fleet, 99)} == {event(slots[-1])}
    for number in numbers[::50]:
        assert store.reader.events_around(fleet, number, slots) == [event(slot) for slot in slots]


def test_sensors_are_paged_in_the_order_of_their_bytes(store):
    fleet, names = store.fleet(), ["B", "_a", "a", "a-b", "a.b", "a_b", "ab", "b"]
    members = {n: Member(n, name, "pi") for n, name in enumerate(reversed(names))}
    store.write(fleet, Changes(members=members | {99: Member(99, "aa", "pi", False, retired=True)}))

    def page(**options):
        return [sensor.name for sensor in store.reader.sensors(fleet, 0, **options)]

    assert page() == names
    assert page(after="_a", limit=2) == ["a", "a-b"]
    assert page(prefix="a", after="a.b") == ["a_b", "ab"]
    assert page(prefix="a_") == ["a_b"]


def test_an_owner_finds_what_the_last_one_saved(store):
    fleet, other = store.fleet(), store.fleet()
    members = {n: Member(n, f"s{n}", f"a{n % 7}", online=n % 2 == 0) for n in range(10_050)}
    store.write(fleet, Changes(members=members, counters=Counter(messages=3), state={"widest": math.inf}))
    members[5].retired = True
    store.write(fleet, Changes(members={5: members[5]}))
    assert store.writer.saved(fleet.id) == (list(members.values()), {"messages": 3}, {"widest": math.inf})
    assert store.writer.saved(other.id) == ([], {}, None)
    assert store.reader.progress(fleet)[:2] == (10_049, 5025)


def test_a_round_keeps_its_latest_state_and_a_window_its_first_answer(store):
    fleet, opened, closed = store.fleet(), Round(1, 0, 9), Round(1, 0, 9, 8, 0.5, wild=("s1",))
    first = WindowEstimate(4, (1.0,), (math.inf,), False, "why", 1, 2)
    store.write(fleet, Changes(rounds=[opened], windows=[first]))
    store.write(fleet, Changes(rounds=[opened, closed], windows=[WindowEstimate(4, (), (), False, "", 0, 0)]))
    assert store.reader.rounds(fleet, limit=5) == [closed]
    assert store.reader.windows(fleet, [3, 4]) == {4: first}
