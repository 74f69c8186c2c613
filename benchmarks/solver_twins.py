"""Whether a trusted answer is right when the weights are near a symmetry, which gives every answer a twin."""

from pathlib import Path

import numpy as np

from benchmarks.measure import on_processor_time, table
from hushwire_fusion.aiem import solve
from tests.support.shuffled import SYMMETRIES, nearly_symmetric, shuffled, stderrs_off

DISTANCES = (1e-4, 1e-3, 0.01, 0.1)
RUNS = 1000
SENSORS = 200
SEED = 740_213


def trial(rng, distance):
    """The standard errors off, or NaN if untrusted. One problem in five loses a tenth of its packets."""
    n, snr_db = rng.integers(2, 7), rng.choice([40, 40, 50, 60, 80])
    symmetry = list(SYMMETRIES.values())[rng.integers(len(SYMMETRIES))](n)
    order = len(nearly_symmetric(rng, rng.normal(size=(1, n)), symmetry, 0))
    A = nearly_symmetric(rng, rng.normal(size=(SENSORS // order, n)), symmetry, distance)
    x = rng.normal(size=n)
    y = shuffled(rng, A, x, np.linalg.norm(x) * 10 ** (-snr_db / 20))
    solution = solve(A, y[len(y) // 10 :] if rng.random() < 0.2 else y)
    return stderrs_off(solution, x) if solution.trusted else np.nan


def twins(distance):
    rng = np.random.default_rng([SEED, DISTANCES.index(distance)])
    off = np.array([trial(rng, distance) for _ in range(RUNS)])
    off = off[np.isfinite(off)]
    return distance, 100 * len(off) / RUNS, off.max(initial=0)


@on_processor_time()
def main(data: Path | None) -> None:
    table(
        f"Weights near a swap, a sign flip or a rotation: m = {SENSORS}, n = 2 to 6, 40 to 80 dB",
        ["Distance", "Trusted, %", "Furthest"],
        map(twins, DISTANCES),
    )
