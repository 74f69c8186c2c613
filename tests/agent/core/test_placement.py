from contextlib import closing
from random import Random

from hushwire.protocol.control import Announcement
from hushwire.settings import FleetSettings
from hushwire_agent.core.agent import Agent, Setup, Writes
from hushwire_agent.core.membership import Membership
from hushwire_agent.core.outbox import Channel, Outbox
from hushwire_agent.core.placement import set_clock
from hushwire_agent.core.slot_clock import SlotClock
from hushwire_agent.runtime.journal import Journal

CHANNEL = Channel("f", "s", 10.0)


def test_a_guess_that_may_have_been_sent_is_never_moved_again(tmp_path):
    def boot(*, read_slot=None, true_s=None):
        with closing(Journal(tmp_path / "f+a.db")) as journal:
            outbox = Outbox(journal.entries())
            outbox.limits["f"] = 100
            if read_slot:
                outbox.add(CHANNEL, read_slot, [1.0], unplaced=True)
            if true_s:
                set_clock(SlotClock(true_s, 0), {}, outbox, time_s=true_s, clock_id=1, asked_at=0, now=0)
            journal.record(Writes(outbox.drain(), {}))
            return [(entry.last_slot, entry.unplaced) for entry in journal.entries()]

    boot(read_slot=500)
    assert boot(true_s=1000) == [(100, True)]
    boot(read_slot=900)
    assert boot(true_s=2000) == [(100, True), (200, True)]


def test_an_earlier_boots_right_guess_stays_where_it_is():
    earlier = Outbox()
    earlier.limits["f"] = 100
    earlier.add(CHANNEL, 100, [1.0], unplaced=True)
    earlier.add_stop(CHANNEL, 101, unplaced=True)
    outbox = Outbox(earlier.entries.values())
    set_clock(SlotClock(1002, 0), {}, outbox, time_s=1002, clock_id=1, asked_at=0, now=0)
    assert [entry.last_slot for entry in outbox.entries.values()] == [100, 101]


def test_readings_at_an_old_period_are_not_moved_onto_those_at_the_new_one():
    outbox, fleet = Outbox(), Membership("f", ["s"])
    outbox.limits["f"] = 100
    outbox.add(CHANNEL, 100, [1.0], unplaced=True)
    fleet.adopt(Announcement(settings=FleetSettings(period_s=2), origin_s=0, owner=1), 1000.0)
    set_clock(SlotClock(1000, 0), {"f": fleet}, outbox, time_s=1001, clock_id=1, asked_at=0, now=0)
    (entry,) = outbox.entries.values()
    assert entry.last_slot * 10 == 1000 < fleet.first_slot * 2


def test_readings_that_a_step_moves_into_a_new_period_become_a_guess():
    outbox, fleet, clock = Outbox(), Membership("f", ["s"]), SlotClock(1000, 0)
    set_clock(clock, {}, outbox, time_s=1000, clock_id=1, asked_at=0, now=0)
    outbox.limits["f"] = 100
    outbox.add(CHANNEL, 100, [1.0], unplaced=False)
    fleet.adopt(Announcement(settings=FleetSettings(period_s=2), origin_s=0, owner=1), 1000.0)
    set_clock(clock, {"f": fleet}, outbox, time_s=1028, clock_id=2, asked_at=0, now=0)
    (entry,) = outbox.entries.values()
    assert entry.last_slot * 10 == fleet.first_slot * 2
    assert entry.unplaced


def test_steps_that_cancel_leave_a_waiting_reading_in_its_slot():
    outbox, clock = Outbox(), SlotClock(1000, 0)
    set_clock(clock, {}, outbox, time_s=1000, clock_id=1, asked_at=0, now=0)
    outbox.limits["f"] = 100
    outbox.add(CHANNEL, 100, [1.0], unplaced=False)
    for clock_id, time_s in (2, 1104), (3, 1208), (1, 1000):
        set_clock(clock, {}, outbox, time_s=time_s, clock_id=clock_id, asked_at=0, now=0)
    assert [(entry.last_slot, entry.unplaced) for entry in outbox.entries.values()] == [(100, False)]


def test_a_step_back_that_the_service_may_not_doubt_repeats_no_slot():
    fleet, clock = Membership("f", ["s"]), SlotClock(1000, 0)
    set_clock(clock, {}, Outbox(), time_s=1000, clock_id=1, asked_at=0, now=0)
    fleet.adopt(Announcement(settings=FleetSettings(period_s=10), origin_s=0, owner=1), 990.0)
    fleet.events["s"].observe(100, 1.0)
    set_clock(clock, {"f": fleet}, Outbox(), time_s=989, clock_id=2, asked_at=0, now=0)
    assert not fleet.events["s"].observe(100, 2.0)


def test_a_slot_that_a_fast_clock_read_early_is_not_read_again_after_a_restart():
    announcement = Announcement(settings=FleetSettings(period_s=60), origin_s=0, owner=1)
    fleet = Membership("f", ["s"])
    fleet.adopt(announcement, 5900.0)
    fleet.events["s"].observe(100, 1.0)
    restarted = Agent(Setup("a", {"f": ["s"]}), Random(0), 5990.0, 0, saved={"f": fleet.state()})
    assert [restarted.fleets["f"].slot_at(time_s) for time_s in (6000, 6060)] == [None, 101]


def test_an_unacknowledged_stop_does_not_put_the_next_boots_clock_ahead():
    outbox = Outbox()
    outbox.add_stop(CHANNEL, 101, unplaced=False)
    agent = Agent(Setup("a", {"f": ["s"]}), Random(0), 1002.0, 0, list(outbox.entries.values()))
    assert agent.clock.time_s(0) == 1002
