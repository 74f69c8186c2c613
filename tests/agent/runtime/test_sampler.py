import queue
import threading

import pytest

from hushwire_agent.runtime.sampler import MAX_CATCH_UP_SLOTS, Sampler
from hushwire_agent.sources import Source

INSTANT = Source(float)


class Rig:
    """A sampler whose source "slow" blocks until it is given a value."""

    def __init__(self, **others):
        self._values = queue.SimpleQueue()
        self._woken = threading.Semaphore(0)
        slow = Source(lambda slot: self._values.get(), timeout_s=2.5)
        self.sampler = Sampler({"slow": slow, **others}, self._woken.release)

    def start(self, slot):
        self.sampler.start(slot, now=slot, period_s=1)

    def finish(self, value):
        self._values.put(value)
        self.wait()

    def wait(self):
        assert self._woken.acquire(timeout=60)

    def collect(self, now):
        return [reading[:3] for reading in self.sampler.collect(now)]


def test_a_slow_source_delays_no_other():
    rig = Rig(instant=INSTANT, quick=Source(float, timeout_s=9))
    rig.start(7)
    rig.wait()
    assert rig.collect(7.1) == [("instant", 7, 7), ("quick", 7, 7)]
    assert rig.sampler.due_at == 9.5
    rig.finish(20)
    assert rig.collect(7.8) == [("slow", 7, 20)]
    assert rig.sampler.due_at is None


def test_slots_that_a_slow_read_holds_up_follow_it_in_order():
    rig = Rig()
    rig.start(0)
    rig.start(1)
    assert rig.collect(1) == []
    rig.finish(20)
    rig.start(2)
    assert rig.collect(2) == [("slow", 0, 20), ("slow", 1, None)]


def test_a_stuck_read_times_out_and_its_late_value_is_dropped():
    rig = Rig()
    rig.start(0)
    rig.start(1)
    assert [(reading.slot, reading.error) for reading in rig.sampler.collect(2.5)] == [
        (0, "no value within timeout_s = 2.5"),
        (1, "an earlier read has not returned, and the period is 1 s"),
    ]
    assert rig.sampler.due_at is None
    rig.start(3)
    assert rig.collect(3) == [("slow", 3, None)]
    rig.finish(20)
    rig.start(4)
    rig.finish(21)
    assert rig.collect(4) == [("slow", 4, 21)]


def test_a_read_begun_before_the_slots_step_back_is_forgotten():
    rig = Rig()
    rig.start(100)
    rig.sampler.start(5, now=100.5, period_s=1)
    rig.finish(20)
    assert rig.collect(101) == [("slow", 5, None)]


@pytest.mark.parametrize("failure", [lambda: float("nan"), lambda: 1 / 0], ids=["fault", "bug"])
def test_one_failed_read_does_not_end_the_polling(failure):
    rig = Rig(flaky=Source(lambda slot: 0.0 if slot else failure(), timeout_s=9))
    for slot in (0, 1):
        rig.start(slot)
        rig.wait()
    assert rig.collect(1) == [("flaky", 0, None), ("flaky", 1, 0)]


@pytest.mark.parametrize(
    ("slot", "read"),
    [(10, []), (13, [11, 12, 13]), (4, [4]), (11 + MAX_CATCH_UP_SLOTS, [11 + MAX_CATCH_UP_SLOTS])],
)
def test_instant_sources_make_up_missed_slots(slot, read):
    sampler = Sampler({"a": INSTANT, "b": INSTANT}, wake=lambda: None)
    sampler.start(10, 0, 1)
    sampler.collect(0)
    sampler.start(slot, 1, 1)
    assert sampler.collect(1) == [(sensor, each, each, None) for each in read for sensor in "ab"]
