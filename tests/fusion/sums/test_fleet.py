"""The fleet's core with its roster and clock, and the recordings played through it."""

import numpy as np
import pytest

from hushwire.protocol import topics
from hushwire.protocol.control import Group
from hushwire.protocol.sums import encode_sum
from hushwire.settings import FleetSettings, Schedule
from hushwire.tables import read_recording
from hushwire_fusion.records import Enrolment, FleetRecord, Member, Saved, Stint
from hushwire_fusion.sums.fleet import SumsFleet
from hushwire_testbed.playback import play_sums

SETTINGS = FleetSettings(mode="sums")
RECORD = FleetRecord(0, "f", Schedule(settings=SETTINGS, origin_s=0))


def test_packets_queued_during_a_stall_are_kept():
    fleet = SumsFleet(RECORD, Saved([], {}, None))
    fleet.greet("a", Group(fleet="f", sensors=tuple("abcdefghij")), 0, probe=False)
    fleet.tick(0)
    now = 30.0
    for window in np.arange(6).repeat(10).tolist():
        now += 0.01
        fleet.take_sum(topics.SumsTopic("f", window), encode_sum(1), now)
        fleet.tick(now)
    fleet.tick(now + 1)
    assert [(job.window, job.packets) for job in fleet.drain()[0].jobs] == [(w, 10) for w in range(6)]
    fleet.take_sum(topics.SumsTopic("f", 5), encode_sum(1), now + 1)
    assert fleet.counters["late"] == 1


def test_a_sensor_that_the_last_owner_left_unseated_gets_a_row():
    fleet = SumsFleet(RECORD, Saved([Member(0, "s", "a", online=True)], {}, None))
    fleet.tick(0)
    assert fleet.take_notices()[0][1].rows == {"s": (0, [0.25] * 4)}


def stepped(step_s, now, **saved):
    stints = [Stint(0, 1, "boot", 0, 0, now - step_s, True), Stint(1, 2, "boot", step_s, now, now, False)]
    return SumsFleet(RECORD, Saved(stints=stints, **saved))


@pytest.mark.parametrize(
    ("step_s", "window", "arrives_s", "is_kept"),
    [(3, 24, 101, False), (-7, 26, 101, False), (-7, 26, 107, True), (0.5, 25, 103, True)],
)
def test_a_sum_that_the_old_clock_timed_is_dropped_after_a_step(step_s, window, arrives_s, is_kept):
    fleet = stepped(step_s, 101)
    fleet.take_sum(topics.SumsTopic("f", window), encode_sum(1), arrives_s)
    assert bool(fleet.counters["readings"]) == is_kept


def test_an_agent_that_misses_a_step_is_asked_for_a_hello():
    enrolments = [Enrolment(home="f", agent=agent, number=1, groups=(), clock=1) for agent in "ab"]
    fleet = stepped(60, 100, members=[Member(0, "s", "a"), Member(1, "t", "b")], enrolments=enrolments)
    fleet.announce(1, 100)
    fleet.greet("a", Group(fleet="f", sensors=("s",)), 0, probe=False)
    assert (fleet.take_recalls(101), fleet.take_recalls(104)) == ([], ["b"])


def test_an_agent_that_may_hold_an_old_row_is_asked_for_a_hello():
    fleet, group = SumsFleet(RECORD, Saved()), Group(fleet="f", sensors=("s",))
    recalls = []
    for now in (0, 10):
        fleet.greet("a", group, 0, probe=False)
        fleet.tick(now)
        recalls.append(fleet.take_recalls(now))
        fleet.roster.leave("a")
        fleet.tick(now + 1)
    assert recalls == [[], ["a"]]


@pytest.mark.parametrize("period_s", [0.01, 3600])
def test_playback_does_not_depend_on_the_period(period_s):
    signal = np.random.default_rng(0).standard_normal(12)
    run = play_sums(np.tile(signal[:, None], 30), FleetSettings(mode="sums", period_s=period_s))
    np.testing.assert_allclose(run.value, signal, atol=1e-5)


def assert_beats_plain_averages(readings, factor):
    run, truth = play_sums(readings, SETTINGS), np.nanmean(readings, axis=1)
    plain = np.nanmean(readings.reshape(-1, 4 * readings.shape[1]), axis=1).repeat(4)
    rmse = np.sqrt(np.mean((run.value - truth) ** 2))
    assert rmse <= factor * np.sqrt(np.mean((plain - truth) ** 2))
    assert np.mean(np.abs(run.value - truth) <= 3 * run.stderr) >= 0.95
    assert np.sqrt(np.mean(run.stderr**2)) <= 4 * rmse


@pytest.mark.parametrize("name", ["intel-temp", "appliances-temp", "beijing-pm25", "homes-power"])
def test_a_real_fleet_is_about_as_good_as_plain_averages(recordings, name):
    assert_beats_plain_averages(read_recording(recordings / "fleets" / f"{name}.csv").values[:400], 1.05)


def test_one_real_signal_behind_offsets_is_far_better_than_plain_averages(recordings):
    signal = read_recording(recordings / "fleets" / "ims-vibration-4ch.csv").values[:400, :1]
    rng = np.random.default_rng(0)
    errors = rng.standard_normal(240) + 10**-1.5 * rng.standard_normal((400, 240))
    assert_beats_plain_averages(20 + signal + signal.std() * errors, 0.25)
