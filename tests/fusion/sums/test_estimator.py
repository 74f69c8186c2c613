"""Summers and the fleet's core joined in memory, over a link that can delay, lose and add packets."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.protocol.sums import encode_sum
from hushwire.settings import FleetSettings
from hushwire_agent.sums import SumsSensor
from hushwire_fusion.aiem.paper.power_sums import PowerSums
from hushwire_fusion.records import Job
from hushwire_fusion.sums.estimator import FLOODED, estimate
from hushwire_fusion.sums.windows import Windows


@dataclass
class Run:
    values: np.ndarray
    stderr: np.ndarray
    trusted: np.ndarray
    bulletins: int

    def rmse(self, truth):
        return np.sqrt(np.mean((self.values - truth) ** 2))

    def coverage(self, truth):
        return np.mean(np.abs(self.values - truth) <= 3 * self.stderr)


def run(readings, link=lambda packets: packets, hears=lambda sensor: True, **options):
    """Windows close after their grace, so results and bulletins lag as they do live."""
    fleet = FleetSettings(mode="sums", **options)
    windows = Windows(fleet)
    summers = [SumsSensor(fleet.window) for _ in readings.T]
    for name, row in windows.assign([str(number) for number in range(len(summers))], 0).items():
        summers[int(name)].assign(*row)
    results, bulletins, jobs = [], 0, deque()
    for slot, row in enumerate(readings.tolist()):
        sums = [summer.observe(slot, value) for summer, value in zip(summers, row, strict=True)]
        if any(sums):
            for payload in link([packet[1] for packet in sums if packet]):
                windows.receive(slot // fleet.window, payload, slot)
        jobs += windows.flush() if slot == len(readings) - 1 else windows.close(slot)
        while jobs:
            results.append(estimate(Job.from_bytes(jobs.popleft().to_bytes())))
            if bulletin := windows.learn(results[-1], slot):
                bulletins += 1
                for sensor, summer in enumerate(summers):
                    if hears(sensor):
                        summer.hear(bulletin)
    values, stderr = (np.concatenate([getattr(r, name) for r in results]) for name in ("values", "stderr"))
    return Run(values, stderr, np.array([result.trusted for result in results]), bulletins)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def shared_signal(rng, slots, sensors, offsets=0.0):
    signal = 20 + rng.standard_normal(slots)
    noise = 0.03 * rng.standard_normal((slots, sensors))
    return signal, signal[:, None] + offsets * rng.standard_normal(sensors) + noise


def test_a_fleet_without_offsets_gets_its_shape_and_no_bulletin(rng):
    signal, readings = shared_signal(rng, 120, 100)
    result = run(readings)
    assert result.rmse(signal) < 0.1
    assert result.coverage(signal) > 0.95
    assert result.bulletins == 0


def test_one_bulletin_removes_lasting_offsets_though_some_sensors_miss_it(rng):
    _, readings = shared_signal(rng, 200, 120, offsets=1)
    result, truth = run(readings, hears=lambda sensor: sensor % 30), readings.mean(axis=1)
    assert result.bulletins == 1
    assert result.trusted[2:].mean() > 0.85
    assert np.median(np.abs(result.values - truth)) < 0.05
    assert result.coverage(truth) > 0.95


def test_bulletins_that_do_not_help_grow_rare(rng):
    readings = rng.standard_normal((480, 30))
    result = run(readings)
    assert 2 <= result.bulletins <= 6
    assert not result.trusted.any()
    assert result.coverage(readings.mean(axis=1)) > 0.95


def test_offsets_are_put_back_when_a_sensor_falls_silent_and_no_shape_shows(rng):
    readings = 20 + 3 * rng.standard_normal(40) + 0.03 * rng.standard_normal((160, 40))
    readings[40:, readings[0].argmax()] = math.nan
    result = run(readings)
    assert np.abs(result.values - np.nanmean(readings, axis=1))[80:].max() < 0.05


@pytest.mark.parametrize("fault", ["repeated", "stray", "wild", "non-finite", "lost", "missed readings"])
@pytest.mark.parametrize("offsets", [0, 1])
def test_the_errors_hold_with_one_bad_packet_in_twenty(rng, fault, offsets):
    signal, readings = shared_signal(rng, 100, 100, offsets)
    truth = readings.mean(axis=1) if offsets else signal
    link = {
        "repeated": lambda packets: packets + packets[:5],
        "stray": lambda packets: packets + [encode_sum(value) for value in rng.uniform(10, 40, 5)],
        "wild": lambda packets: packets[8:] + [encode_sum(value) for value in rng.uniform(0, 1e9, 5)],
        "non-finite": lambda packets: packets[5:] + [encode_sum(math.inf)] * 5,
        "lost": lambda packets: [packet for packet in packets if rng.random() > 0.05],
    }.get(fault, lambda packets: packets)
    if fault == "missed readings":
        readings[rng.random(readings.shape) < 0.05 / 4] = math.nan
    result = run(readings, link)
    assert result.coverage(truth) >= 0.95
    assert np.median(result.stderr) < (0.25 if offsets else 0.02)


@pytest.mark.parametrize("window", [2, 4])
def test_two_clusters_of_sensors_are_not_mistaken_for_a_shape(rng, window):
    drift = np.cumsum(0.02 * rng.standard_normal(80))[:, None]
    readings = drift + np.repeat([20, 25], [7, 4]) + 0.05 * rng.standard_normal(11)
    result = run(readings, window=window)
    assert not result.trusted.any()
    assert result.rmse(readings.mean(axis=1)) < 0.05


def test_a_glitching_sensor_moves_the_fleets_mean(rng):
    readings = np.full((40, 12), 20.0) + rng.standard_normal(12)
    readings[20:24, 3] = 0
    np.testing.assert_allclose(run(readings).values, readings.mean(axis=1), atol=1e-4)


@pytest.mark.parametrize("sensors", [1, 3, 7])
def test_a_small_fleet_gets_each_windows_mean(rng, sensors):
    signal, readings = shared_signal(rng, 200, sensors)
    result = run(readings)
    np.testing.assert_allclose(result.values, readings.reshape(50, -1).mean(axis=1).repeat(4), atol=1e-4)
    assert not result.trusted.any()
    assert result.coverage(signal) > 0.95


def test_a_window_of_one_slot_is_the_fleets_mean(rng):
    signal, readings = shared_signal(rng, 40, 20)
    result = run(readings, window=1)
    np.testing.assert_allclose(result.values, readings.mean(axis=1), atol=1e-4)
    assert result.trusted.all()
    assert result.coverage(signal) > 0.95


def test_the_errors_include_the_rounding_of_a_large_level(rng):
    signal, readings = shared_signal(rng, 80, 100)
    assert run(readings + 1e6).coverage(signal + 1e6) > 0.95


def test_users_own_gaussian_weights_are_solved(rng):
    signal = rng.standard_normal(30)
    readings = signal[:, None] + 0.003 * rng.standard_normal((30, 100))
    result = run(readings, window=3, weights=rng.standard_normal((100, 3)).tolist())
    assert np.median(np.abs(result.values - signal)) < 0.01
    assert result.coverage(signal) > 0.9


@pytest.mark.parametrize("lost", [0, 1])
def test_the_papers_scheme_starts_from_its_roots_unless_a_packet_is_lost(rng, monkeypatch, lost):
    calls, roots = [], PowerSums.roots
    monkeypatch.setattr(PowerSums, "roots", lambda *arguments: calls.append(1) or roots(*arguments))
    signal = rng.standard_normal(24)
    readings = signal[:, None] + 0.001 * rng.standard_normal((24, 100))
    result = run(readings, lambda packets: packets[lost:], method="paper")
    assert len(calls) == (0 if lost else 6)
    assert result.trusted.all()
    assert result.rmse(signal) < 0.002


@pytest.mark.parametrize(
    ("sensors", "noise", "offsets"), [(12, 0.2, 0), (40, 0.5, 0), (100, 1, 0), (40, 0.3, 3)]
)
def test_a_signal_that_repeats_in_every_window_is_within_its_errors(rng, sensors, noise, offsets):
    signal = 20 + np.tile([1, -1, 0.5, -0.5], 14)
    readings = signal[:, None] + offsets * rng.standard_normal(sensors) + rng.normal(0, noise, (56, sensors))
    result = run(readings)
    assert not result.trusted.all()
    assert result.coverage(readings.mean(axis=1)) > 0.9


def test_a_flooded_window_has_no_value_and_does_not_spoil_the_next():
    windows = Windows(FleetSettings(mode="sums"))
    windows.assign([str(number) for number in range(24)], 0)
    for window, values in enumerate([[20.0] * 24, [99.0] * 112 + [20.0] * 24, [20.0] * 24]):
        for value in values:
            windows.receive(window, encode_sum(value), 4 * window + 3)
    _, flooded, after = map(estimate, windows.flush())
    assert (flooded.values, flooded.trusted, flooded.reason) == ((), False, FLOODED)
    np.testing.assert_allclose(after.values, 20)
    assert max(after.stderr) < 0.01


@settings(max_examples=80)
@pytest.mark.filterwarnings("error")
@given(
    sums=st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=40),
    sensors=st.integers(0, 30),
    window=st.integers(1, 4),
)
def test_any_packets_give_finite_answers(sums, sensors, window):
    windows = Windows(FleetSettings(mode="sums", window=window))
    windows.assign([str(number) for number in range(sensors)], 0)
    for number, values in enumerate([sums[:3], sums]):
        for value in values:
            assert windows.receive(number, encode_sum(value), (number + 1) * window - 1) is None
    for result in map(estimate, windows.flush()):
        assert len(result.values) == len(result.stderr) == (0 if result.reason == FLOODED else window)
        assert np.isfinite([result.values, result.stderr]).all()
        assert result.trusted == (not result.reason)
