"""Whether `trusted` and `stderr` tell the truth, over weights and noise levels."""

from pathlib import Path

import numpy as np

from benchmarks.measure import table
from benchmarks.solver import problem
from hushwire_fusion.aiem import solve

WEIGHTS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "uniform, ±1": lambda rng, shape: rng.uniform(-1, 1, shape),
    "uniform, 0 to 1": lambda rng, shape: rng.uniform(0, 1, shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "Student's t, 3": lambda rng, shape: rng.standard_t(3, shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}
RUNS = {5: 30, 10: 30, 20: 40, 30: 90, 40: 300, 60: 300}


def honesty(name, snr_db):
    rng = np.random.default_rng([list(WEIGHTS).index(name), snr_db])
    ratios = []
    for run in range(RUNS[snr_db]):
        A, x, y = problem(rng, 500, 3 + run % 3, snr_db, WEIGHTS[name])
        solution = solve(A, y)
        if solution.trusted:
            ratios.append(np.linalg.norm(solution.x - x) / np.linalg.norm(solution.stderr))
    beyond, typical = sum(int(ratio > 5) for ratio in ratios), float(np.median(ratios)) if ratios else "–"
    return [name, snr_db, RUNS[snr_db], 100 * len(ratios) / RUNS[snr_db], beyond, typical]


def main(data: Path | None) -> None:
    table(
        "Trusted results at m = 500, with n = 3, 4 and 5 in turn",
        ["weights", "SNR, dB", "runs", "trusted, %", "beyond 5 ‖stderr‖", "median error / ‖stderr‖"],
        (honesty(name, snr_db) for name in WEIGHTS for snr_db in RUNS),
    )
