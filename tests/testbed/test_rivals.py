import numpy as np
import pytest

from hushwire_testbed import deadband, rivals


def walks():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 3)).cumsum(axis=0)
    values[rng.random(values.shape) < 0.05] = np.nan
    return values


def test_a_deadband_costs_what_a_deadband_costs():
    held = deadband.estimates(walks(), 2.0)
    assert rivals.fleet_cost(walks(), held, deadband.changes(held).sum()) == pytest.approx(1, rel=0.03)


def test_a_fleets_rival_is_interpolated_between_the_nearest_widths():
    ramp = np.arange(12.0)[:, None]  # six messages err by 1/2, and four by 5/3
    assert rivals.fleet_cost(ramp, ramp + np.sqrt((1 / 2 + 5 / 3) / 2), 10) == pytest.approx(10 / 5)


def test_each_sensor_of_a_device_gets_its_own_width_and_a_slot_shares_a_message():
    values = np.column_stack([np.arange(12.0), 1000 * np.arange(12.0), np.full(12, np.nan)])
    live = values + [0.75, 1300, 0]  # noqa: RUF005  # matched by every second reading, and every third
    assert rivals.device_cost(values, live, 8 * 144 + (6 + 4) * 5) == 1


def test_no_error_is_matched_by_sending_every_change():
    values = np.array([[1.0], [1], [np.nan], [1], [2], [2]])
    assert rivals.fleet_cost(values, values, 4) == 2
    assert rivals.device_cost(values, values, 2 * 149) == 1


def test_angles_are_measured_round_the_circle():
    turning = 10 * walks()
    live = deadband.estimates(turning, 20.0)
    straight = rivals.fleet_cost(turning, live, 500)
    assert rivals.fleet_cost(turning % 360, live % 360, 500, True) == pytest.approx(straight, rel=0.03)
    assert deadband.estimates(np.array([[359.0], [1], [9]]), 5, True).ravel().tolist() == [359, 359, 9]
