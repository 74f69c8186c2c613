"""Sums mode: its accuracy beside labelled packets, and on recorded fleets beside plain averages."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.measure import on_processor_time, table
from benchmarks.recordings import recordings
from hushwire.settings import FleetSettings
from hushwire_fusion.aiem import Solver
from hushwire_fusion.weights import design
from hushwire_testbed.playback import play_sums
from hushwire_testbed.replay.baselines import mean_of_known, window_means

WINDOW = 4
RUNS = 300
CASES = (240, 4, 30, 0.1), (2000, 4, 30, 0.3), (2000, 4, 20, 0), (2000, 8, 30, 0.1)
"""Sensors, slots, SNR in dB, and the share of packets lost."""
FEWEST_SENSORS = 9
RECORDED_SLOTS = 2000


@on_processor_time()
def main(data: Path | None) -> None:
    header = ["Sensors", "Slots", "dB", "Lost", "Error / labelled", "Failed, %"]
    table(f"Sums beside labelled packets, {RUNS} runs", header, (accuracy(*case) for case in CASES))
    if data:
        header = ["Signals", "Error / averages", "Worst", "Within 3 stderr, %"]
        table("Real signals, against the fleet's mean", header, real_signals(recordings(data, "fleets")))


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def accuracy(m, n, snr_db, lost):
    rng = np.random.default_rng([m, n, snr_db])
    A = design(m, n)
    solver, errors = Solver(A), []
    for _ in range(RUNS):
        x = rng.standard_normal(n)
        readings = x + rms(x) * 10 ** (-snr_db / 20) * rng.standard_normal((m, n))
        arrived = rng.random(m) >= lost
        gaussian = rng.standard_normal((m, n))
        labelled = np.linalg.lstsq(gaussian[arrived], (gaussian * readings).sum(axis=1)[arrived])[0]
        y = rng.permutation((A * readings).sum(axis=1)[arrived].astype(np.float32))
        errors.append([rms(answer - x) / rms(x) for answer in (solver.solve(y).x, labelled)])
    median, baseline = np.median(errors, axis=0)
    return m, n, snr_db, f"{lost:.0%}", median / baseline, 100 * np.mean(np.array(errors)[:, 0] > 0.1)


def real_signals(sets):
    for label, fleets in sets.items():
        large = [values for values in fleets.values() if values.shape[1] >= FEWEST_SENSORS]
        yield f"{len(large)} {label} fleets", *summary(large)
    signal, rng = sets["guiding"]["ims-vibration-4ch"][:RECORDED_SLOTS, :1], np.random.default_rng(0)
    errors = rng.standard_normal(240) + 10**-1.5 * rng.standard_normal((len(signal), 240))
    yield "vibration, guiding", *summary([20 + signal + signal.std() * errors])


def summary(fleets):
    ratios, covered = zip(*map(played, fleets), strict=True)
    return statistics.geometric_mean(ratios), max(ratios), 100 * min(covered)


def played(values):
    """The error over that of plain averages, and the share of slots within three standard errors."""
    values = values[: min(RECORDED_SLOTS, len(values) // WINDOW * WINDOW)]
    run, truth = play_sums(values, FleetSettings(mode="sums")), mean_of_known(values)
    averages = window_means(values, WINDOW).estimates
    errors = run.value - truth
    return rms(errors) / rms(averages - truth), np.mean(
        (np.abs(errors) <= 3 * run.stderr)[np.isfinite(truth)]
    )
