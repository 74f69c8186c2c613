import pytest

from hushwire_agent.core.slot_clock import SlotClock


def clock_for(period_s):
    clock = SlotClock(time_s=0.0, now=0.0)
    clock.shortest_period_s = period_s
    return clock


def test_a_quick_answer_sets_the_clock_to_the_middle_of_the_round_trip():
    clock = clock_for(1.0)
    assert clock.synchronise(500.0, asked_at=10.0, now=10.2) == pytest.approx(489.9)
    assert clock.agrees(600.0, now=110.2)
    assert not clock.agrees(601.0, now=110.2)


def test_a_slow_first_answer_leaves_a_right_guess_alone_and_is_checked_again():
    clock = clock_for(0.1)
    assert clock.synchronise(10.0, asked_at=10.0, now=16.0) == 0
    assert not clock.agrees(20.0, now=20.0)
    clock.synchronise(30.0, asked_at=29.99, now=30.01)
    assert clock.agrees(40.0, now=40.0)


def test_a_slow_answer_does_not_undo_a_quick_one():
    clock = clock_for(1.0)
    clock.synchronise(10.0, asked_at=10.0, now=10.0)
    assert clock.synchronise(20.0, asked_at=20.0, now=28.0) == 0
