"""The solver's accuracy beside the paper's method, and with packets lost or stray."""

from pathlib import Path

import numpy as np

from benchmarks.measure import table
from benchmarks.solver import error, problem
from hushwire_fusion.aiem import METHODS, solve


def small_problems(count):
    """The authors' test: n = 3, m = 100 and noise 0.01."""
    rng = np.random.default_rng(count)
    for _ in range(count):
        A, x = rng.normal(size=(100, 3)), rng.normal(size=3)
        yield rng, A, x, rng.permutation(A @ x + rng.normal(0, 0.01, 100))


def failures(name, count, spoil, method="default"):
    errors = np.array(
        [error(solve(A, spoil(rng, y), method=method).x, x) for rng, A, x, y in small_problems(count)]
    )
    return [
        name,
        method,
        count,
        int((errors > 0.1).sum()),
        100 * np.mean(errors <= 0.1),
        100 * np.median(errors),
    ]


def with_strays(low, high):
    """Replace three packets by values between `low` and `high` standard deviations from zero."""
    return lambda rng, y: np.append(y[3:], y.std() * rng.uniform(low, high, 3) * rng.choice([-1, 1], 3))


def mean_errors(snr_db):
    rng = np.random.default_rng(snr_db)
    problems = [problem(rng, 500, 4, snr_db) for _ in range(150)]
    default, paper = (
        100 * np.mean([error(solve(A, y, method=method).x, x) for A, x, y in problems]) for method in METHODS
    )
    return [snr_db, len(problems), default, paper, default / paper]


def main(data: Path | None) -> None:
    cases = [
        ("all arrive", 5000, lambda rng, y: y),
        ("all arrive", 5000, lambda rng, y: y, "paper"),
        ("a fifth lost", 400, lambda rng, y: y[:80]),
        ("half lost", 400, lambda rng, y: y[:50]),
        ("three replaced by wild values", 100, with_strays(10, 1e6)),
        ("three replaced by wild values", 100, with_strays(10, 1e6), "paper"),
        ("three replaced by plausible values", 100, with_strays(0, 5)),
    ]
    table(
        "n = 3, m = 100, noise 0.01",
        ["packets", "method", "runs", "error above 0.1", "succeeded, %", "median error, %"],
        (failures(*case) for case in cases),
    )
    table(
        "Mean error at n = 4, m = 500",
        ["SNR, dB", "runs", "default, %", "paper, %", "ratio"],
        map(mean_errors, (20, 30)),
    )
