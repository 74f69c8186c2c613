"""Whole fleets and devices, through the real agent and service cores."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hushwire.settings import FleetSettings, Schedule
from hushwire.tables import read_recording
from hushwire_agent.core.agent import Setup
from hushwire_agent.core.data_plan import Allowance
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.records import FleetRecord, Saved
from hushwire_testbed import rivals, signals
from hushwire_testbed.playback import Link, play_events
from hushwire_testbed.stage import Stage
from hushwire_testbed.study.mixtures import NORMAL

AWKWARD = signals.awkward(np.random.default_rng(1), 2500, 2)
INPUTS = Path(__file__).with_name("pacing_inputs")

pytestmark = pytest.mark.slow


def mse(estimates, values):
    return np.nanmean((estimates - values) ** 2)


def walks(seed, slots, sensors):
    return np.random.default_rng(seed).normal(size=(slots, sensors)).cumsum(axis=0).round(2)


def assert_bounded(run, values):
    known = ~np.isnan(values)
    assert (np.abs(run.history - values) <= run.history_bound)[known].all()
    assert np.isnan(run.history[~known]).all()
    assert not (np.abs(run.live - values) > run.bound).any()


def kept_promises(values, **options):
    settings = FleetSettings(**options)
    run = play_events(values, settings)
    assert run.messages <= 1.1 * settings.budget * run.readings + 50 * values.shape[1]
    assert not np.isnan(run.live[~np.isnan(values)]).any()
    assert_bounded(run, values)
    return run


def made_up(name, **options):
    values = read_recording(INPUTS / f"{name}.csv").values
    return values, play_events(values, FleetSettings(**options))


@pytest.mark.parametrize("name", [name for name in AWKWARD if name != "walk, then 30 times faster"])
def test_budget_and_bound_are_kept_on_awkward_signals(name):
    kept_promises(AWKWARD[name])


def test_a_fleet_that_turns_thirty_times_busier_overspends_for_a_while_and_then_repays():
    steps = np.random.default_rng(8).normal(size=(9000, 1))
    steps[1000:] *= 30
    sent = kept_promises(steps.cumsum(axis=0).round(1)).sent[:, 0]
    assert sent[1000:2000].mean() > 0.1 > sent[5000:].mean()


def test_a_fleet_that_keeps_getting_busier_stays_on_budget():
    steps = np.random.default_rng(8).normal(size=(8000, 1)) * np.linspace(1, 3, 8000)[:, None]
    run = kept_promises(steps.cumsum(axis=0).round(2), budget=0.5)
    assert 0.8 <= run.messages / (0.5 * run.readings) <= 1.05


def test_what_can_be_forecast_beats_the_deadband():
    run = play_events(values := AWKWARD["cycle"], FleetSettings())
    assert rivals.fleet_cost(values, run.live, run.messages) < 0.5


@pytest.mark.parametrize("name", ["intel-temp", "room-temp", "telosb-temp"])
def test_real_fleets_have_exact_history_and_cost_less_than_a_deadband(recordings, name):
    values = read_recording(recordings / "fleets" / f"{name}.csv").values[:, :4]
    run = kept_promises(values)
    np.testing.assert_array_equal(run.history, values)
    assert rivals.fleet_cost(values, run.live, run.messages) < 1


def test_the_bound_is_a_threshold_that_a_round_gave():
    run = play_events(walks(0, 1000, 3), FleetSettings())
    assert set(run.bound.ravel()) <= {0, *(round_.threshold for round_ in run.rounds)}


@pytest.mark.parametrize("digits", [2, 17])
def test_the_largest_error_wins_over_the_budget_live_and_in_history(digits):
    values = np.random.default_rng(1).normal(size=(1000, 2)).cumsum(axis=0).round(digits)
    run = play_events(values, FleetSettings(max_error=0.5))
    assert_bounded(run, values)
    assert max(run.bound.max(), run.history_bound.max()) == 0.5
    assert run.messages > 0.2 * run.readings


@pytest.mark.parametrize("start", [600, 2000])
def test_a_violent_swing_keeps_the_fleets_own_bound(start):
    values = walks(3, start + 400, 6)
    values[start : start + 200, 0] += (300 * np.sin(np.arange(200) / 4)).round(2)
    bound = kept_promises(values).bound[:, 0]
    assert bound[start:].max() <= 4 * np.median(bound[start - 300 : start])


def test_lasting_noise_on_one_of_nine_spares_the_others_and_is_reported():
    values = walks(2, 4000, 9)
    loud = signals.with_wild_sensor(np.random.default_rng(2), values, 1000)
    calm, run = play_events(values, FleetSettings()), kept_promises(loud)
    others = np.s_[2000:, 1:]
    assert mse(run.live[others], values[others]) < 2 * mse(calm.live[others], values[others])
    assert {round_.wild for round_ in run.rounds} == {(), ("sensor0",)}


def test_a_sensor_that_has_calmed_down_gets_the_fleets_threshold_again():
    values = walks(4, 2500, 3)
    values[:1200, 0] += np.random.default_rng(4).normal(0, 1000, 1200).round()
    bound = play_events(values, FleetSettings()).bound
    assert bound[1100:1200, 0].max() > 500
    assert bound[-300:, 0].max() < 1.5 * bound[-300:, 1].max()


def test_a_sensor_that_reads_a_marker_for_no_value_gives_nothing_beyond_it():
    values = 20 + walks(5, 3000, 5) / 100
    values[np.random.default_rng(5).random(3000) < 0.2, 0] = -999
    live = kept_promises(values.round(3)).live[:, 0]
    assert -999 <= live.min() <= live.max() <= values[:, 0].max() + 0.001


def test_a_sensor_in_other_units_costs_its_fleet_only_its_own_reserve():
    values = walks(6, 6000, 9)
    scaled = values * [1000, *[1] * 8]
    calm, run, others = (
        play_events(values, FleetSettings()),
        play_events(scaled, FleetSettings()),
        np.s_[3000:, 1:],
    )
    assert mse(run.live[others], values[others]) < 2 * mse(calm.live[others], values[others])


def test_failing_reads_are_gaps_and_do_not_break_the_budget():
    values, run = made_up("flaky-sensor")
    assert run.messages <= 1.3 * 0.1 * run.readings
    np.testing.assert_array_equal(run.history, values)


def test_changes_that_fit_the_budget_are_all_sent():
    values, run = made_up("whole-degrees")
    np.testing.assert_array_equal(run.live, values)
    assert run.messages <= 80


@pytest.mark.parametrize("options", [{"kind": "angle"}, {"unit": "°"}])
def test_a_north_wind_is_never_shown_as_south(options):
    values, run = made_up("wind-north", **options)
    assert ((run.live >= 0) & (run.live <= 90) | (run.live >= 270) & (run.live <= 360)).all()
    assert (np.abs((run.live - values + 180) % 360 - 180) <= run.bound).all()
    assert run.bound.max() < 90


@pytest.mark.parametrize("forecast", ["learned", "constant"])
def test_live_values_are_possible_values(forecast):
    assert (np.diff(made_up("meter-total", forecast=forecast)[1].live, axis=0) >= 0).all()
    assert set(made_up("motion-0-1", forecast=forecast)[1].live.ravel()) == {0, 1}
    _, rain = made_up("rain-per-minute", forecast=forecast)
    assert rain.live.min() == 0
    assert rain.history.sum() == pytest.approx(33.6)


@pytest.mark.parametrize(("sensors", "capacity"), [(2, 1), (10, 1), (20, 3)])
def test_the_collision_channel_costs_what_the_best_threshold_would(sensors, capacity):
    density = replace(NORMAL, sensors=sensors, capacity=capacity)
    values = density.sample(np.random.default_rng(4), (2500, sensors)).round(3)
    speaks = np.abs(values) >= density.best_threshold
    best = np.where(speaks & (speaks.sum(axis=1, keepdims=True) <= capacity), values, 0)
    run = play_events(values, FleetSettings(channel="collision", capacity=capacity))
    assert mse(run.live[100:], values[100:]) == pytest.approx(mse(best[100:], values[100:]), rel=0.03)


def test_pooling_keeps_the_budget_that_the_papers_average_misses():
    values = np.random.default_rng(5).normal(size=(2000, 4)) * [1, 1, 1, 10]
    kept_promises(values, forecast="constant")
    average = play_events(values, FleetSettings(forecast="constant", rule="average"))
    assert average.messages > 0.13 * average.readings


def test_the_centre_of_a_skewed_density_is_learned():
    values = signals.SKEWED.sample(np.random.default_rng(6), (12_000, 1)).round(3)
    run = kept_promises(values, budget=0.5, forecast="constant")
    silent = run.live[6000:][~run.sent[6000:]]
    assert np.median(silent) == pytest.approx(1.30975, abs=0.15)


def device(values, plan, period_s=60):
    settings = [FleetSettings(period_s=period_s)] * values.shape[1]
    return play_events(values, settings, link=Link(Allowance.parse(plan)))


def busiest_span(run, slots):
    spent = np.concatenate([[0], run.slot_bytes.cumsum()])
    return (spent[slots:] - spent[:-slots]).max()


def test_no_day_passes_the_plan_through_a_burst_and_a_failing_probe_and_most_of_it_is_used():
    values, rng = walks(7, 5 * 1440, 3), np.random.default_rng(7)
    values[2000:3500] += rng.normal(0, 500, (1500, 3)).round()
    values[4000:, 0][rng.random(len(values) - 4000) < 0.5] = np.nan
    run = device(values, "30 kB/day")
    assert 0.5 * 30_000 < run.slot_bytes.sum() / 5 < busiest_span(run, 1440) <= 30_000
    assert_bounded(run, values)


def test_a_month_is_spent_evenly_and_little_of_it_on_the_downlink():
    run = device(values := walks(8, 8000, 5), "1 MB/month")
    share = 1e6 * len(values) / (31 * 1440)
    assert 0.75 * share < run.slot_bytes.sum() <= share + 100_000
    assert run.downlink_bytes <= 0.15 * share
    np.testing.assert_array_equal(run.history, values.round(2))


def test_a_plan_in_messages_wins_over_the_largest_error():
    values = walks(9, 3 * 1440, 2)
    run = play_events(
        values,
        [FleetSettings(period_s=60, max_error=0.1)] * 2,
        link=Link(Allowance.parse("100 messages/day")),
    )
    assert 150 < run.messages <= 300
    np.testing.assert_array_equal(run.history, values)
    assert_bounded(run, values)


def test_a_plan_that_cannot_carry_exact_history_coarsens_it_and_says_so():
    run = device(values := walks(10, 15_000, 2), "1 MB/month", period_s=1)
    assert run.slot_bytes.sum() <= 1e6 * len(values) / (31 * 86_400) + 100_000
    assert run.history_bound.max() > 0
    assert_bounded(run, values)


def test_a_heartbeat_that_the_plan_has_stretched_past_the_buffer_loses_no_reading():
    values = np.full((3000, 1), 21.5)
    fleet = EventsFleet(
        FleetRecord(1, "f", Schedule(settings=FleetSettings(period_s=0.01), origin_s=0)), Saved()
    )
    setup = Setup("pi", {"f": ["t"]}, buffer_events=10, data_plan=Allowance.parse("2 MB/month"))
    stage = Stage([fleet], [setup], lambda *_: None)
    (agent,) = stage.agents
    for slot, (value,) in enumerate(values.tolist(), 1):
        agent.observe("f", "t", slot, value, now := (slot + 0.1) / 100)
        stage.exchange(stage.tick(agent, now), now)
    assert agent.outbox.dropped == 0
    assert fleet.counters["readings"] > 2000


def test_the_smallest_plan_pays_for_a_hello_of_long_names():
    names = [f"{number:064}" for number in range(1000)]
    plan = Allowance.parse("1 MB/month")
    assert Setup("pi", {"f": names}).prices(plan).connection > sum(map(len, names))
