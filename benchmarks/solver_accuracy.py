"""The solver's accuracy beside the paper's method, and with packets lost or stray."""

from pathlib import Path

import numpy as np

from benchmarks.measure import on_processor_time, table
from benchmarks.solver import error
from hushwire_fusion.aiem import METHODS, solve


def small_problems(count):
    """The authors' test: n = 3, m = 100 and noise 0.01."""
    rng = np.random.default_rng(count)
    for _ in range(count):
        A, x = rng.normal(size=(100, 3)), rng.normal(size=3)
        yield rng, A, x, rng.permutation(A @ x + rng.normal(0, 0.01, 100))


def failures(name, count, spoil, methods=("default",)):
    def failed(method):
        results = ((solve(A, spoil(rng, y), method=method), x) for rng, A, x, y in small_problems(count))
        return sum(error(solution.x, x) > 0.1 for solution, x in results)

    return name, count, *(failed(method) if method in methods else "" for method in METHODS)


def with_strays(low, high):
    """Replace three packets by values between `low` and `high` standard deviations from zero."""
    return lambda rng, y: np.append(y[3:], y.std() * rng.uniform(low, high, 3) * rng.choice([-1, 1], 3))


@on_processor_time()
def main(data: Path | None) -> None:
    cases = [
        ("all arrive", 5000, lambda rng, y: y, METHODS),
        ("a fifth lost", 400, lambda rng, y: y[:80]),
        ("half lost", 400, lambda rng, y: y[:50]),
        ("three wild", 100, with_strays(10, 1e6), METHODS),
        ("three false but plausible", 100, with_strays(0, 5)),
    ]
    table(
        "Errors above 10% at n = 3, m = 100 and noise 0.01",
        ["Packets", "Problems", "Default fails", "Paper fails"],
        (failures(*case) for case in cases),
    )
