"""Single windows of sums: the longest, and those of a small fleet."""

from pathlib import Path

import numpy as np

from benchmarks.measure import on_processor_time, table
from hushwire_fusion.records import Job
from hushwire_fusion.sums.estimator import estimate
from hushwire_fusion.weights import design

WINDOWS = ((2000, 12, 30, 0, 200), (2000, 12, 30, 0.1, 200), (12, 4, 18, 0, 1200))
"""Sensors, slots, SNR in dB, the share of packets lost, and runs."""


def single(sensors, slots, snr_db, lost, runs):
    rng = np.random.default_rng([runs, round(100 * lost)])
    A = design(sensors, slots)
    rows, counts = np.unique(A, axis=0, return_counts=True)
    off = []
    for window in range(runs):
        x = rng.standard_normal(slots)
        readings = x + np.sqrt(np.mean(x**2)) * 10 ** (-snr_db / 20) * rng.standard_normal(A.shape)
        sums = rng.permutation((A * readings).sum(axis=1)[rng.random(sensors) >= lost])
        result = estimate(Job(window, sums.astype("<f4").tobytes(), rows, counts, np.empty(0)))
        if result.trusted:
            off.append(float(np.linalg.norm(result.values - x) / np.linalg.norm(result.stderr)))
    return sensors, slots, snr_db, f"{lost:.0%}", 100 * len(off) / runs, max(off, default="–")


@on_processor_time()
def main(data: Path | None) -> None:
    header = ["Sensors", "Slots", "dB", "Lost", "Trusted, %", "Furthest"]
    table("Single windows, each given a second", header, (single(*case) for case in WINDOWS))
