import queue
import threading

import pytest

from hushwire_agent.runtime.sampler import MAX_CATCH_UP_SLOTS, POOL_THREADS, Sampler
from hushwire_agent.sources import Feeds, Mqtt, Source
from tests.support.rig import eventually

INSTANT = Source(float)


class Rig:
    """A sampler whose source "slow" blocks until it is given a value."""

    def __init__(self, **others):
        self._values = queue.SimpleQueue()
        self._woken = threading.Semaphore(0)
        self._reading = threading.Event()
        self.sampler = Sampler({"slow": Source(self._read, timeout_s=2.5), **others}, self._woken.release)

    def _read(self, slot):
        self._reading.set()
        return self._values.get()

    def start(self, slot):
        self.sampler.start(slot, now=slot, period_s=1)
        assert self._reading.wait(60)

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
    rig.finish(20)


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


def gather(sampler, count, now=0):
    readings = []
    eventually(lambda: readings.extend(sampler.collect(now)) or len(readings) >= count)
    return readings


def test_only_the_first_read_of_a_pushed_source_waits():
    feeds, wakes, slot = Feeds(), [], 1_800_000_000
    sampler = Sampler({name: Mqtt(topic=name).open(feeds) for name in "ab"}, lambda: wakes.append(1))
    sampler.start(slot, 0, 1)
    assert (sampler.collect(0.5), sampler.due_at) == ([], 5)
    feeds.deliver("a", b"20", retained=False)
    assert (wakes, sampler.collect(0.6)) == ([1], [("a", slot, 20, None)])
    sampler.start(slot + 1, 1, 1)
    silent = [("b", each, None, "no value has arrived") for each in (slot, slot + 1)]
    assert (sampler.collect(1), sampler.due_at) == ([("a", slot + 1, 20, None), *silent], None)


def test_thousands_of_sensors_in_many_samplers_share_a_few_threads():
    feeds, before = Feeds(), threading.active_count()
    samplers = [
        Sampler(
            {f"told{n}": Mqtt(topic="t").open(feeds) for n in range(200)}
            | {f"asked{n}": Source(float, timeout_s=9) for n in range(200)},
            lambda: None,
        )
        for _ in range(10)
    ]
    feeds.deliver("t", b"7", retained=False)
    for sampler in samplers:
        sampler.start(7, 0, 1)
    assert [reading.value for sampler in samplers for reading in gather(sampler, 400)] == [7] * 4000
    assert threading.active_count() - before <= 2 * POOL_THREADS


def test_a_stuck_bus_holds_one_thread_and_its_queue_says_so():
    stuck = threading.Event()
    sources = {f"meter{n}": Source(lambda slot: stuck.wait(), timeout_s=1, bus="rs485") for n in range(200)}
    sampler = Sampler(sources | {"well": Source(float, timeout_s=1)}, lambda: None)
    sampler.start(3, 0, 1)
    assert gather(sampler, 1) == [("well", 3, 3, None)]
    assert sum("waiting behind" in reading.error for reading in sampler.collect(1)) >= 199
    stuck.set()


def test_sources_found_slow_leave_the_quick_ones_their_threads(monkeypatch):
    stuck = threading.Event()
    dead = {f"dead{n}": Source(lambda slot: slot and stuck.wait(), timeout_s=9) for n in range(100)}
    monkeypatch.setattr("hushwire_agent.runtime.sampler.SLOW_S", -1)
    slow = Sampler(dead, lambda: None)
    slow.start(0, 0, 1)
    gather(slow, 100)
    slow.start(1, 1, 1)
    quick = Sampler({"well": Source(float, timeout_s=9)}, lambda: None)
    quick.start(1, 1, 1)
    assert gather(quick, 1) == [("well", 1, 1, None)]
    stuck.set()


def test_the_log_gives_a_second_cause(caplog):
    feeds = Feeds()
    sampler = Sampler({"late": Mqtt(topic="t").open(feeds)}, lambda: None)
    for slot, payload in enumerate([None, None, b"<html>", b"<body>", b"1"]):
        if payload:
            feeds.deliver("t", payload, retained=False)
        sampler.start(slot, slot, 1)
        sampler.collect(slot)
    causes = ["no value has arrived", "'<html>' is not a number", "reading again"]
    assert caplog.messages == [f"sensor late: {cause}" for cause in causes]
