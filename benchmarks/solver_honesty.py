"""Whether `trusted` and `stderr` tell the truth, over weights and noise levels."""

import itertools
from pathlib import Path

import numpy as np

from benchmarks.measure import on_processor_time, table
from benchmarks.solver import problem
from hushwire_fusion.aiem import solve
from tests.support.shuffled import stderrs_off

WEIGHTS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "uniform, ±1": lambda rng, shape: rng.uniform(-1, 1, shape),
    "uniform, 0 to 1": lambda rng, shape: rng.uniform(0, 1, shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "Student's t, 3": lambda rng, shape: rng.standard_t(3, shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}
RUNS = {10: 30, 20: 40, 30: 90, 40: 300, 60: 300}
"""Problems for each SNR in dB. Noisy ones take the longest."""


def trusted_errors(name, snr_db):
    """How many standard errors each trusted result is from the truth."""
    rng = np.random.default_rng([list(WEIGHTS).index(name), snr_db])
    for run in range(RUNS[snr_db]):
        A, x, y = problem(rng, 500, 3 + run % 3, snr_db, WEIGHTS[name])
        if (solution := solve(A, y)).trusted:
            yield stderrs_off(solution, x)


def honesty(name):
    off = {snr_db: list(trusted_errors(name, snr_db)) for snr_db in RUNS}
    shares = (100 * len(off[snr_db]) / runs for snr_db, runs in RUNS.items())
    return name, *shares, max(itertools.chain(*off.values()))


@on_processor_time()
def main(data: Path | None) -> None:
    table(
        "Trusted results in percent, at m = 500 with n = 3, 4 and 5 in turn",
        ["Weights", *(f"{snr_db} dB" for snr_db in RUNS), "Furthest"],
        map(honesty, WEIGHTS),
    )
