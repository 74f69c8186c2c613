"""Single windows of sums: the longest, those of a small fleet, and a signal that repeats in each."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.measure import table, timed
from hushwire.settings import FleetSettings
from hushwire_fusion.records import Job
from hushwire_fusion.sums.estimator import estimate
from hushwire_fusion.weights import design
from hushwire_testbed.playback import play_sums

WINDOWS = ((2000, 12, 30, 0, 200), (2000, 12, 30, 0.1, 30), (12, 4, 18, 0, 1200))
PATTERN = (1.0, -1.0, 0.5, -0.5)
REPEATS = 60


def single(sensors, slots, snr_db, lost, runs):
    rng = np.random.default_rng([runs, round(100 * lost)])
    A = design(sensors, slots)
    rows, counts = np.unique(A, axis=0, return_counts=True)
    times_s, off = [], []
    for window in range(runs):
        x = rng.standard_normal(slots)
        readings = x + np.sqrt(np.mean(x**2)) * 10 ** (-snr_db / 20) * rng.standard_normal(A.shape)
        sums = rng.permutation((A * readings).sum(axis=1)[rng.random(sensors) >= lost])
        seconds, result = timed(
            estimate, Job(window, sums.astype("<f4").tobytes(), rows, counts, np.empty(0))
        )
        times_s.append(seconds)
        if result.trusted:
            off.append(float(np.linalg.norm(result.values - x) / np.linalg.norm(result.stderr)))
    verdicts = 100 * len(off) / runs, sum(each > 10 for each in off), max(off, default="–")
    return sensors, slots, snr_db, f"{lost:.0%}", runs, *verdicts, 1e3 * statistics.median(times_s)


def repeating(sensors, noise, offsets):
    rng = np.random.default_rng(sensors)
    signal = 20 + np.tile(PATTERN, REPEATS)[:, None]
    readings = signal + offsets * rng.standard_normal(sensors) + rng.normal(0, noise, (len(signal), sensors))
    run = play_sums(readings, FleetSettings(mode="sums"))
    within = np.abs(run.value - readings.mean(axis=1)) <= 3 * run.stderr
    return sensors, noise, offsets, 100 * float(np.mean(run.trusted)), 100 * float(within.mean())


def main(data: Path | None) -> None:
    table(
        "Single windows, each given a second",
        [
            *("sensors", "slots", "SNR, dB", "lost", "windows"),
            *("trusted, %", "beyond 10 ‖stderr‖", "furthest, ‖stderr‖", "median, ms"),
        ],
        (single(*case) for case in WINDOWS),
    )
    table(
        "A signal of size 1 that repeats in every window",
        ["sensors", "noise", "offsets", "trusted, %", "within 3 stderr, %"],
        (
            repeating(*case)
            for case in [(12, 0.2, 0), (12, 0.3, 1), (40, 0.5, 0), (40, 0.3, 3), (200, 1.0, 0)]
        ),
    )
