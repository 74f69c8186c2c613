import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire_testbed import deadband
from hushwire_testbed.replay import baselines
from hushwire_testbed.replay.batcher import batcher


def walks(slots=1500, sensors=3):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(slots, sensors)).cumsum(axis=0)
    values[rng.random(values.shape) < 0.05] = np.nan
    return values


@pytest.mark.parametrize("scheme", [baselines.periodic, baselines.send_on_delta, baselines.swinging_door])
def test_each_scheme_spends_the_messages_and_estimates_every_reading(scheme):
    values = np.column_stack([walks(), np.full(1500, np.nan)])
    baseline = scheme(values, 450)
    assert baseline.messages == pytest.approx(450, rel=0.02)
    assert (np.isnan(baseline.estimates) == np.isnan(values)).all()
    assert (baseline.estimates == values).sum() == baseline.messages


@pytest.mark.parametrize("device", [False, True])
def test_the_batcher_spends_the_bytes_and_holds_its_last_reading(device):
    ramp = np.tile(np.arange(1001.0)[:, None], 2)
    live, wire_bytes, interval_slots = batcher(ramp, [None, None], 30_000, device=device)
    assert wire_bytes == pytest.approx(30_000, rel=0.02)
    assert 144 < wire_bytes / live.messages < 180
    assert (ramp - live.estimates).min() == 0
    assert (ramp - live.estimates).max() == np.ceil(interval_slots) - 1


def test_periodic_sampling_holds_the_last_sample():
    assert baselines.periodic(np.arange(6.0)[:, None], 2).estimates.ravel().tolist() == [0, 0, 0, 3, 3, 3]


def test_cutting_a_recording_into_lanes_hardly_changes_the_deadband(monkeypatch):
    values = walks()
    monkeypatch.setattr(baselines, "_LANE_SLOTS", 400)
    error = baselines.send_on_delta(values, 450).estimates - values
    assert np.nanmean(error**2) == pytest.approx(deadband.mse_at(values, 450), rel=0.1)


def test_a_deadband_on_coarse_readings_is_also_scored_between_its_steps():
    values = (walks() / 4).round()
    every_change = baselines.send_on_delta(values, values.size).messages
    baseline = baselines.send_on_delta(values, every_change * 9 // 10)
    assert baseline.messages == every_change
    assert np.nanmax(abs(baseline.estimates - values)) == 0 < baseline.interpolated_rmse


def test_the_door_keeps_only_the_corners_of_straight_lines():
    assert baselines.door_points(list(range(7)), [0, 1, 2, 3, 2, 1, 0], 0.1) == [0, 3, 6]


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=40), st.floats(0, 50))
def test_the_door_errs_by_at_most_twice_its_width(readings, width):
    slots = [slot * slot for slot in range(len(readings))]
    kept = baselines.door_points(slots, readings, width)
    joined = np.interp(slots, kept, [readings[slots.index(slot)] for slot in kept])
    assert abs(joined - readings).max() <= 2 * width + 1e-9


@pytest.mark.parametrize(
    ("sensors", "expected"), [(8, [0, 1, 2, 3, 4, 5, 6, 7]), (2, [0, 0, 2, 2, 4, 4, 6, 6])]
)
def test_the_rivals_of_sums_send_one_message_a_sensor_and_window(sensors, expected):
    values = np.tile(np.arange(8.0)[:, None], sensors)
    turns, means = baselines.taking_turns(values, 4), baselines.window_means(values, 4)
    assert turns.messages == means.messages == 2 * sensors
    assert turns.estimates.tolist() == expected
    assert means.estimates.tolist() == [1.5] * 4 + [5.5] * 4
