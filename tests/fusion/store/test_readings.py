import math
from collections import Counter

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from hushwire.protocol.forecast import Forecast, Limit
from hushwire.protocol.runs import runs_of
from hushwire_fusion.records import Changes, Member, Round, WindowEstimate
from hushwire_fusion.series import NEVER_US, slot_us
from hushwire_fusion.store import blocks, packer, schema
from tests.support.rows import changes, reading, row, settle, stored
from tests.support.scripted import run_of

VALUES = st.one_of(
    st.just(math.nan),
    st.integers(-(2**53), 2**53).map(float),
    st.builds(
        lambda digits, power: float(f"{digits}e{power}"), st.integers(-(10**9), 10**9), st.integers(-40, 40)
    ),
    st.integers(0, 500).map(lambda hundredths: hundredths / 100),
)


def count(store, table):
    with store.engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    truth=st.lists(VALUES, min_size=60, max_size=60),
    arrivals=st.lists(
        st.tuples(st.integers(0, 59), st.integers(1, 15), st.booleans()), min_size=1, max_size=20
    ),
    period_s=st.sampled_from([0.01, 1 / 3, 1, 60]),
    asked=st.sets(st.integers(0, 70), min_size=1),
)
def test_every_reading_comes_back_exactly_in_any_order_with_repeats_and_overlaps(
    store, monkeypatch, truth, arrivals, period_s, asked
):
    monkeypatch.setattr(blocks, "MOST_ENTRIES", 4)
    monkeypatch.setattr(packer, "MOST_ENTRIES", 4)
    monkeypatch.setattr(packer, "MOST_RUNS", 3)
    fleet, base, sent = store.fleet(), int(1.8e9 / period_s), {}
    for first, slots, settles in arrivals:
        values, rows, slot = truth[first : first + slots], [], base + first - 1
        for run in runs_of(values):
            rows.append(row(slot := slot + run.slots, run, period_s=period_s))
        store.write(fleet, changes({0: rows, 1: [reading(first)]}))
        sent |= {slot_us(base + first + k, period_s): None if v != v else v for k, v in enumerate(values)}
        if settles:
            settle(store.writer, fleet)
    assert stored(store.reader, fleet) == {time_us / 1e6: value for time_us, value in sent.items()}
    times_us = [slot_us(base + slot, period_s) for slot in sorted(asked)]
    readings = store.reader.readings(fleet, 0)
    found = readings.at(np.array(times_us))
    assert found.time_us.tolist() == [max((t for t in sent if t <= at), default=NEVER_US) for at in times_us]
    assert not found.bound[found.time_us > NEVER_US].any()
    within = [t for part in readings.between(times_us[0], times_us[-1]) for t in part.time_us.tolist()]
    assert within == sorted(t for t in sent if times_us[0] <= t <= times_us[-1])


def test_nothing_shows_before_the_commit_or_after_a_rollback(store):
    fleet = store.fleet()
    store.writer.write(fleet.id, changes({0: [reading(1)]}))
    assert store.reader.sensors(fleet, 9) == []
    store.writer.rollback()
    store.writer.commit()
    assert stored(store.reader, fleet) == {}


def test_runs_settle_by_themselves_into_few_blocks_and_the_latest_stays(store):
    fleet, slots = store.fleet(), range(2000)
    for start in slots[::50]:
        store.write(fleet, changes({0: map(reading, slots[start : start + 50])}))
        store.writer.packer.work([fleet.id], 1e9, math.inf)
        store.writer.commit()
    assert count(store, schema.runs) == 1
    assert count(store, schema.blocks) <= 5
    assert stored(store.reader, fleet) == {slot: slot / 4 for slot in slots}
    assert store.reader.latest(fleet, 0, 1e9).run.last_reading == slots[-1] / 4


def test_a_late_run_from_long_ago_rewrites_no_block_that_it_misses(store, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ENTRIES", 10)
    monkeypatch.setattr(packer, "MOST_ENTRIES", 10)
    fleet, unpacked = store.fleet(), []
    store.write(fleet, changes({0: map(reading, range(1, 102))}))
    settle(store.writer, fleet)
    monkeypatch.setattr(packer, "unpack", lambda block: unpacked.append(block) or blocks.unpack(block))
    store.write(fleet, changes({0: [reading(0), reading(55), reading(102)]}))
    settle(store.writer, fleet)
    assert len(unpacked) == 1
    assert stored(store.reader, fleet) == {slot: slot / 4 for slot in range(103)}


def test_a_flood_of_plain_numbers_in_one_slot_settles_as_its_last(store):
    fleet, held, flood = store.fleet(), Forecast(None, Limit.DEADBAND), range(packer.MOST_RUNS + 9)
    rows = [row(1, run_of(k / 7, forecast=held), sent_us=k) for k in flood]
    store.write(fleet, changes({0: [*rows, reading(2)]}))
    settle(store.writer, fleet)
    assert count(store, schema.runs) == 1
    assert stored(store.reader, fleet) == {1: run_of(flood[-1] / 7).last_reading, 2: 0.5}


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
    assert store.writer.saved(fleet.id, 0)[:3] == (
        list(members.values()),
        {"messages": 3},
        {"widest": math.inf},
    )
    assert store.writer.saved(other.id, 0)[:3] == ([], {}, None)
    assert store.reader.progress(fleet)[:2] == (10_049, 5025)


def test_a_round_keeps_its_latest_state_and_a_window_its_first_answer(store):
    fleet, opened, closed = store.fleet(), Round(1, 0, 9), Round(1, 0, 9, 8, 0.5, wild=("s1",))
    first = WindowEstimate(4, (1.0,), (math.inf,), False, "why", 1, 2)
    store.write(fleet, Changes(rounds=[opened], windows=[first]))
    store.write(fleet, Changes(rounds=[opened, closed], windows=[WindowEstimate(4, (), (), False, "", 0, 0)]))
    assert store.reader.rounds(fleet, limit=5) == [closed]
    assert store.reader.windows(fleet, [3, 4]) == {4: first}


def test_runs_of_two_clocks_are_both_kept_though_their_times_are_the_same(store):
    fleet = store.fleet()
    for clock in (1, 2, 2):
        store.write(fleet, changes({0: [reading(5)._replace(clock=clock)]}))
    assert count(store, schema.runs) == 2
