"""Cores, locks and the solver's backlog together, on a real store with no broker."""

from contextlib import closing

import pytest
from sqlalchemy.exc import SQLAlchemyError

from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire.protocol.sums import encode_sum
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.ingest import owned_fleets
from hushwire_fusion.ingest.outage_buffer import OutageBuffer
from hushwire_fusion.ingest.solve_queue import SolveQueue
from hushwire_fusion.store.schema import backlog, progress
from tests.support.fatal import fatal_on_window_2
from tests.support.instance import Instance, Speaker, acknowledged
from tests.support.rig import eventually
from tests.support.rows import stored

shared = pytest.mark.parametrize("location", ["postgresql"], indirect=True)
alone = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


def sum_in(fleet, window):
    """A packet, and a time at which it is welcome. These fleets have windows of one slot."""
    return Message(topics.sums(fleet.name, window), encode_sum(float(window))), window + 1.0


def send_sums(instance, fleet, windows):
    for message, now in (sum_in(fleet, window) for window in windows):
        instance.step(message, now=now)


@shared
def test_a_fleet_is_handed_over_with_its_backlog_and_open_windows(store):
    kept, handed = store.fleet(), store.fleet(mode="sums", window=1)
    with Instance(store) as first:
        send_sums(first, handed, range(8))
        assert 0 < store.reader.progress(handed).backlog < 8
        with closing(SolveQueue(lambda: None)) as solving, Instance(store, solving) as second:
            eventually(
                lambda: (
                    [each.step(now=8.0) for each in (first, second)]
                    and not store.reader.progress(handed).backlog
                )
            )
            assert (list(first.ownership.fleets), list(second.ownership.fleets)) == (
                [kept.name],
                [handed.name],
            )
    solved = store.reader.windows(handed, list(range(8)))
    assert [solved[window].values for window in range(8)] == [(window,) for window in range(8)]


def test_a_leaving_owner_acknowledges_all_that_it_stored(store):
    fleet = store.fleet()
    with Instance(store) as instance:
        speaker = Speaker(fleet).join(instance)
        assert acknowledged(instance.step(speaker.frame(1, 1.0, wants_ack=False))) == {}
        instance.ownership.leave()
        assert acknowledged(instance.ownership.commit(0.0)) == {fleet.name: [(0, 1)]}


@shared
def test_a_retired_fleet_is_withdrawn_before_its_successor_is_announced(store):
    def announcements(instance):
        return [bool(m.payload) for m in instance.step() if m.topic == topics.announcement("barn")]

    fleet = store.fleet("barn")
    with Instance(store) as first, Instance(store) as second:
        store.catalogue.retire(fleet)
        assert announcements(second) + announcements(first) == []
        assert announcements(second) == [False]
        store.fleet("barn", mode="sums")
        assert announcements(first) == []
        assert announcements(second) == [True]


def test_windows_outlast_a_failed_commit_and_the_outage_after_it(store):
    fleet, outage_buffer = store.fleet(mode="sums", window=1), OutageBuffer()

    def rename(old, new):
        with store.engine.begin() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    with Instance(store) as instance:
        send_sums(instance, fleet, [0])
        rename("backlog", "gone")
        with pytest.raises(SQLAlchemyError):
            instance.step(now=5.0)
        instance.ownership.hand_to(outage_buffer)
    for message, now in (sum_in(fleet, window) for window in range(5, 12)):
        outage_buffer.receive([message], now)
    rename("gone", "backlog")
    with Instance(store, outage_buffer=outage_buffer) as instance:
        eventually(lambda: [instance.step()] and instance.ownership.fleets)
    assert list(store.writer.jobs(fleet.id, 99)) == [0, *range(5, 12)]
    assert not outage_buffer.fleets


@alone
def test_an_outage_keeps_the_newest_windows_that_fit_and_says_what_is_dropped(store, caplog):
    fleet, outage_buffer = store.fleet(mode="sums", window=1), OutageBuffer(most_bytes=5000)
    with Instance(store) as instance:
        instance.ownership.hand_to(outage_buffer)
    for message, now in (sum_in(fleet, window) for window in range(20)):
        outage_buffer.receive([message], now)
    assert [job.window for job in outage_buffer.jobs(fleet.name)[1]] == [16, 17, 18, 19]
    outage_buffer.abandon()
    assert "dropping the oldest" in caplog.text
    assert "dropped 4 windows" in caplog.text


def test_a_fleet_that_cannot_be_loaded_is_set_aside_alone_until_it_can(store, monkeypatch):
    monkeypatch.setattr(owned_fleets, "SET_ASIDE_S", (0.05, 0.2))
    spoilt, sound = store.fleet(), store.fleet()

    def save(state):
        with store.engine.begin() as connection:
            connection.execute(progress.update().where(progress.c.fleet == spoilt.id).values(state=state))

    save({"not": "a state"})
    with Instance(store) as instance:
        assert list(instance.ownership.fleets) == [sound.name]
        assert acknowledged(instance.step(Speaker(sound).join(instance).frame(1, 1.0)))
        assert "set aside" in store.reader.progress(spoilt).state["warning"]
        save(None)
        eventually(lambda: [instance.step()] and spoilt.name in instance.ownership.fleets)
        assert acknowledged(instance.step(Speaker(spoilt).join(instance).frame(1, 1.0)))
        assert "warning" not in store.reader.progress(spoilt).state


def test_a_row_that_the_database_refuses_holds_up_no_other_fleet_and_is_not_acknowledged(store):
    before, refused, after = fleets = store.fleet(), store.fleet(), store.fleet()
    with store.engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE UNIQUE INDEX one ON sensors (fleet) WHERE fleet = {refused.id}")
    with Instance(store) as instance:
        speakers = [Speaker(fleet).join(instance) for fleet in fleets]
        second_sensor = Speaker(refused, name="other", sensors=("s1",)).hello
        answers = instance.step(*(speaker.frame(1, 1.0) for speaker in speakers), second_sensor)
        assert refused.name not in acknowledged(answers)
        assert [len(stored(store.reader, fleet)) for fleet in fleets] == [1, 0, 1]
        answers = instance.step(*(speaker.frame(2, 1.0) for speaker in speakers[::2]))
    assert list(acknowledged(answers)) == [before.name, after.name]


@shared
def test_fleets_that_share_an_agent_come_to_one_owner_while_others_still_spread(store):
    fleets = {name: store.fleet(name) for name in "abcd"}
    with Instance(store) as first, Instance(store) as second:

        def settles_on(*expected):
            first.step()
            second.step()
            return sorted("".join(sorted(each.ownership.fleets)) for each in (first, second)) == [*expected]

        eventually(lambda: settles_on("ab", "cd"))
        speaker = Speaker(fleets["c"], fleets["a"]).join(second)
        assert acknowledged(second.step(speaker.frame(1, 1.0, 2.0))) == {}
        assert stored(store.reader, fleets["c"]) == {}
        eventually(lambda: settles_on("abc", "d"))
        assert acknowledged(first.step(speaker.join(first).frame(1, 1.0, 2.0)))
    assert [stored(store.reader, fleets[name]) for name in "ca"] == [{1: 1}, {1: 2}]


@alone
def test_a_packet_that_breaks_a_core_is_counted_and_the_next_is_taken(store, monkeypatch):
    fleet = store.fleet()
    with Instance(store) as instance:
        speaker = Speaker(fleet).join(instance)
        with monkeypatch.context() as broken:
            broken.setattr(EventsFleet, "take_part", None)
            assert acknowledged(instance.step(speaker.frame(1, 1.0))) == {}
        assert acknowledged(instance.step(speaker.frame(2, 1.0))) == {fleet.name: [(1, 1)]}
    assert store.reader.progress(fleet).counters["failed"] == 1


@alone
def test_windows_that_break_or_kill_the_solver_are_given_up_alone(store, monkeypatch):
    monkeypatch.setattr("hushwire_fusion.ingest.solve_queue.MOST_CRASHES", 1)
    fleet = store.fleet(mode="sums", window=1)
    with Instance(store) as instance:
        send_sums(instance, fleet, range(4))
        instance.step(now=99.0)
    with store.engine.begin() as connection:
        connection.execute(backlog.update().where(backlog.c.number == 1).values(job=b"?"))
    with (
        closing(SolveQueue(lambda: None, fatal_on_window_2)) as solving,
        Instance(store, solving) as instance,
    ):
        eventually(lambda: [instance.step()] and not store.reader.progress(fleet).backlog)
    solved = store.reader.windows(fleet, [0, 1, 2, 3])
    assert [solved[window].values for window in range(4)] == [(0,), (), (), (3,)]
    assert solved[1].reason.startswith("the solver failed: error")
    assert solved[2].reason == "the solver failed: its process died"


class Unloadable:
    def __reduce__(self):
        return int, ("the worker dies as it loads this",)


@alone
def test_no_window_is_given_up_while_the_solver_cannot_start_at_all(store, monkeypatch, caplog):
    monkeypatch.setattr("hushwire_fusion.ingest.solve_queue.MOST_CRASHES", 0)
    fleet = store.fleet(mode="sums", window=1)
    with closing(SolveQueue(lambda: None, Unloadable())) as solving, Instance(store, solving) as instance:
        send_sums(instance, fleet, [0])
        eventually(lambda: [instance.step(now=99.0)] and "cannot start" in caplog.text)
    assert store.reader.progress(fleet).backlog == 1
