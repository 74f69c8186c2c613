"""Single windows of sums: the longest within its second, and a signal that repeats in each."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.measure import table, timed
from hushwire.settings import FleetSettings
from hushwire_fusion.records import Job
from hushwire_fusion.sums.estimator import estimate
from hushwire_fusion.weights import design
from hushwire_testbed.playback import play_sums

SENSORS = 2000
LONGEST = 12
PATTERN = (1.0, -1.0, 0.5, -0.5)
REPEATS = 60


def longest(lost, runs):
    rng = np.random.default_rng([runs, round(100 * lost)])
    A = design(SENSORS, LONGEST)
    rows, counts = np.unique(A, axis=0, return_counts=True)
    times_s, solved, wrong = [], 0, 0
    for window in range(runs):
        x = rng.standard_normal(LONGEST)
        readings = x + np.sqrt(np.mean(x**2)) * 10**-1.5 * rng.standard_normal(A.shape)
        sums = rng.permutation((A * readings).sum(axis=1)[rng.random(SENSORS) >= lost])
        seconds, result = timed(
            estimate, Job(window, sums.astype("<f4").tobytes(), rows, counts, np.empty(0))
        )
        right = np.linalg.norm(result.values - x) < 10 * np.linalg.norm(result.stderr)
        times_s.append(seconds)
        solved += bool(result.trusted and right)
        wrong += bool(result.trusted and not right)
    return f"{lost:.0%}", runs, 100 * solved / runs, wrong, 1e3 * statistics.median(times_s)


def repeating(sensors, noise, offsets):
    rng = np.random.default_rng(sensors)
    signal = 20 + np.tile(PATTERN, REPEATS)[:, None]
    readings = signal + offsets * rng.standard_normal(sensors) + rng.normal(0, noise, (len(signal), sensors))
    run = play_sums(readings, FleetSettings(mode="sums"))
    within = np.abs(run.value - readings.mean(axis=1)) <= 3 * run.stderr
    return sensors, noise, offsets, 100 * float(np.mean(run.trusted)), 100 * float(within.mean())


def main(data: Path | None) -> None:
    table(
        f"A window of {LONGEST} with {SENSORS:,} sensors at 30 dB, in one second",
        ["lost", "windows", "trusted and right, %", "trusted and wrong", "median, ms"],
        (longest(*case) for case in [(0, 200), (0.1, 30)]),
    )
    table(
        "A signal of size 1 that repeats in every window",
        ["sensors", "noise", "offsets", "trusted, %", "within 3 stderr, %"],
        (
            repeating(*case)
            for case in [(12, 0.2, 0), (12, 0.3, 1), (40, 0.5, 0), (40, 0.3, 3), (200, 1.0, 0)]
        ),
    )
