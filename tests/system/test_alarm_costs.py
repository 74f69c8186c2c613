"""What alarms cost between the two cores, under a budget and under a data plan."""

import numpy as np

from hushwire.settings import FleetSettings
from hushwire_agent.core.agent import Setup
from hushwire_agent.core.data_plan import Allowance
from hushwire_testbed.playback import Link, play_events
from tests.support.pair import Pair


def test_sensors_that_hover_at_a_limit_on_one_device_do_not_set_each_other_off():
    values = np.random.default_rng(0).normal(size=(1000, 3)).round(2)
    watched, plain = (
        play_events(values, [FleetSettings(period_s=60, alarm_above=limit)] * 3) for limit in (0, None)
    )
    assert (watched.live[values > 0] > 0).all()
    assert (abs(watched.live - values) <= watched.bound).all()
    assert watched.wire_bytes < 1.2 * plain.wire_bytes


def test_a_crossing_passes_a_plans_wide_threshold_and_its_coarse_history():
    values = np.random.default_rng(0).normal(size=(5000, 1)).clip(max=1.5).round(6)
    values[700::2000] = 1.500001
    link = Link(Allowance.parse("60 kB/day"))
    played = play_events(values, FleetSettings(period_s=2, alarm_above=1.5), link=link)
    assert np.nanmax(played.history_bound) > 0.01
    assert (played.live[700::2000] > 1.5).all()
    assert ((played.history > 1.5) == (values > 1.5)).all()


def test_a_storm_of_alarms_keeps_to_the_plan_and_withdraws_what_it_cannot_keep_true():
    plan = Allowance.parse("100 messages/hour")
    played = play_events(
        values := np.tile([[2.0], [-2.0]], (180, 1)),
        FleetSettings(period_s=10, alarm_above=1, alarm_below=-1),
        link=Link(plan),
    )
    shown = np.isfinite(played.live)
    assert played.messages <= plan.amount
    assert 0 < shown.sum() < len(values)
    assert (played.live[shown] == values[shown]).all()


def test_a_crossing_wakes_an_agent_that_has_run_dry_sooner():
    def slept_s(value):
        setup = Setup("pi", {"f": ["t"]}, data_plan=Allowance.parse("300 messages/hour"))
        pair = Pair(setup, alarm_above=1, alarm_below=-1)
        pair.read(0, 0)
        while not pair.agent.paused:
            pair.agent.meter.sent += 1
            pair.read(pair.now % 2 / 10)
        began = pair.now
        while pair.agent.paused:
            pair.read(value)
        return pair.now - began

    assert slept_s(2) < slept_s(0) / 1.5
