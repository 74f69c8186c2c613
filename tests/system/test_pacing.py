"""Whole fleets, through the real agent and service cores."""

from dataclasses import replace

import numpy as np
import pytest

from hushwire.settings import FleetSettings
from hushwire.tables import read_recording
from hushwire_testbed import deadband, signals
from hushwire_testbed.playback import play_events
from hushwire_testbed.study.mixtures import NORMAL

AWKWARD = signals.awkward(np.random.default_rng(1), 4000, 3)


def mse(estimates, values):
    return np.nanmean((estimates - values) ** 2)


def kept_promises(values, **options):
    settings = FleetSettings(**options)
    run = play_events(values, settings)
    spent = run.messages / run.readings / settings.budget
    assert spent <= 1.05
    assert spent >= 0.5 or mse(run.live, values) == 0
    assert (np.abs(run.live - values) <= run.bound)[~np.isnan(values)].all()
    assert run.largest_event_bytes <= 32
    return run


@pytest.mark.parametrize("budget", [0.02, 0.1, 0.3])
@pytest.mark.parametrize("name", AWKWARD)
def test_budget_and_bound_are_kept_on_awkward_signals(name, budget):
    kept_promises(AWKWARD[name], budget=budget)


def spent_so_far(values, budget):
    """At each row, the share of the allowance that a recording ending there would have spent."""
    sent = play_events(values, FleetSettings(budget=budget)).sent.mean(axis=1)
    return (1 + sent.cumsum()) / (budget * np.arange(1, len(values) + 1))  # the one is each agent's hello


@pytest.mark.parametrize("drifts", [False, True])
@pytest.mark.parametrize("budget", [0.02, 0.1, 0.3])
def test_a_steady_fleet_is_within_its_budget_from_fifty_messages_a_sensor(budget, drifts):
    noise = np.random.default_rng(7).normal(size=(int(100 / budget), 4))
    spent = spent_so_far(noise.cumsum(axis=0) if drifts else noise, budget)[int(50 / budget) :]
    assert 0.5 <= spent.min() <= spent.max() <= 1.05


@pytest.mark.parametrize("budget", [0.02, 0.1])
@pytest.mark.parametrize("earned", [5, 30, 150])
def test_a_fleet_that_turns_thirty_times_busier_keeps_its_budget_at_every_row(earned, budget):
    steps = np.random.default_rng(8).normal(size=(int(180 / budget), 3))
    steps[int(earned / budget) :] *= 30
    spent = spent_so_far(steps.cumsum(axis=0), budget)
    assert spent[int(50 / budget) :].max() <= 1.3
    assert spent[int(110 / budget) :].max() <= 1.05


def test_a_generous_budget_borrows_to_stay_lossless_through_a_busy_start():
    changes = np.random.default_rng(9).random((3000, 3)) < np.where(np.arange(3000) < 500, 0.4, 0.05)[:, None]
    run = kept_promises(values := changes.cumsum(axis=0) * 1.0, budget=0.3)
    assert mse(run.live, values) == 0


@pytest.mark.parametrize(
    ("name", "limit"), [("counter", 0.05), ("cycle", 0.2), ("noise with rare spikes", 1)]
)
def test_what_can_be_forecast_beats_the_deadband(name, limit):
    run = play_events(values := AWKWARD[name], FleetSettings())
    assert mse(run.live, values) < limit * deadband.mse_at(values, run.messages)


@pytest.mark.parametrize("name", ["intel-temp", "room-light", "room-temp", "telosb-temp"])
def test_real_fleets_against_the_deadband(recordings, name):
    values = read_recording(recordings / "fleets" / f"{name}.csv").values[:, :6]
    run = kept_promises(values)
    baseline = deadband.mse_at(values, run.messages)
    assert mse(run.live, values) < 1.25 * baseline
    assert mse(run.history, values) < 0.25 * baseline


def test_the_bound_is_a_threshold_that_a_round_gave():
    run = play_events(AWKWARD["cycle"], FleetSettings())
    assert set(run.bound[200:].ravel()) <= {0, *(round_.threshold for round_ in run.rounds)}


def test_the_largest_error_wins_over_the_budget():
    values = AWKWARD["walk in units of 1e-6"]
    run = play_events(values, FleetSettings(max_error=1e-6))
    assert np.abs(run.live - values).max() <= run.bound.max() <= 1e-6
    assert run.messages > 0.2 * run.readings


@pytest.mark.parametrize("loudness", [10, 10_000])
def test_a_wild_sensor_is_reported_spares_the_others_and_rejoins(loudness):
    rng = np.random.default_rng(2)
    values = rng.normal(size=(4000, 4)).cumsum(axis=0)
    wild = signals.with_wild_sensor(rng, values, loudness)
    wild[3200:] = values[3200:]
    calm, run = (play_events(recording, FleetSettings()) for recording in (values, wild))
    others = np.s_[2000:, 1:]
    assert mse(run.live[others], values[others]) < 1.5 * mse(calm.live[others], values[others])
    assert {round_.wild for round_ in run.rounds} == {(), ("0",)}
    assert run.bound[3000:3100, 0].max() > loudness
    assert run.bound[-300:, 0].max() == run.bound[-300:, 1].max()


def test_a_sensor_that_drifts_wildly_is_stopped_though_the_brake_has_hidden_it():
    steps = np.random.default_rng(10).normal(size=(2000, 4))
    calm = play_events(values := steps.cumsum(axis=0), FleetSettings())
    steps[1000:, 0] *= 150
    run, others = kept_promises(steps.cumsum(axis=0)), np.s_[1500:, 1:]
    assert mse(run.live[others], values[others]) < 2 * mse(calm.live[others], values[others])


def test_a_wild_sensor_may_spend_what_the_others_do_not_want():
    kept_promises(signals.with_wild_sensor(np.random.default_rng(3), np.zeros((4000, 4)), 1))


@pytest.mark.parametrize(("sensors", "capacity"), [(2, 1), (10, 1), (30, 3)])
def test_the_collision_channel_costs_what_the_best_threshold_would(sensors, capacity):
    density = replace(NORMAL, sensors=sensors, capacity=capacity)
    values = density.sample(np.random.default_rng(4), (3000, sensors))
    speaks = np.abs(values) >= density.best_threshold
    best = np.where(speaks & (speaks.sum(axis=1, keepdims=True) <= capacity), values, 0)
    run = play_events(values, FleetSettings(channel="collision", capacity=capacity))
    assert mse(run.live, values) == pytest.approx(mse(best, values), rel=0.02)


def test_pooling_keeps_the_budget_that_the_papers_average_misses():
    values = np.random.default_rng(5).normal(size=(2000, 4)) * [1, 1, 1, 10]
    kept_promises(values, forecast="constant")
    average = play_events(values, FleetSettings(forecast="constant", rule="average"))
    assert average.messages > 0.13 * average.readings


def test_the_centre_of_a_skewed_density_is_learned():
    values = signals.SKEWED.sample(np.random.default_rng(6), (15_000, 2))
    run = kept_promises(values, budget=0.5, forecast="constant")
    assert mse(run.live, values) == pytest.approx(signals.SKEWED_OPTIMUM, rel=0.05)


def test_the_deadband_is_interpolated_between_the_nearest_widths():
    ramp = np.arange(12.0)[:, None]
    # Widths in [1, 2) send 6 and err by 0, 1, 0, 1...; those in [2, 3) send 4 and err by 0, 1, 2...
    assert deadband.mse_at(ramp, 5) == pytest.approx((1 / 2 + 5 / 3) / 2)
    assert deadband.mse_at(ramp, 12) == 0
    assert deadband.estimates(np.array([[0.0], [1], [np.nan], [2]]), 1.5).ravel() == pytest.approx(
        [0, 0, np.nan, 2], nan_ok=True
    )
