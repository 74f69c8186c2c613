"""How many unknowns the default solver recovers within its limit of processor time."""

import statistics
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import on_processor_time, table
from benchmarks.solver import error, problem
from hushwire_fusion.aiem import solve

PROBLEMS = {8: 100, 10: 40, 12: 12, 14: 6}
"""For each number of unknowns."""


def reach(n, count):
    rng = np.random.default_rng(n)
    times_s, solved, wrong = [], 0, 0
    for _ in range(count):
        A, x, y = problem(rng, 500, n)
        began_s = time.process_time()
        solution = solve(A, y)
        times_s.append(time.process_time() - began_s)
        solved += solution.trusted and error(solution.x, x) < 0.02
        wrong += solution.trusted and error(solution.x, x) >= 0.02
    return n, count, solved, wrong, statistics.median(times_s)


@on_processor_time()
def main(data: Path | None) -> None:
    table(
        "Reach at m = 500 and 40 dB",
        ["n", "Problems", "Solved", "Trusted wrongly", "Median CPU s"],
        (reach(*size) for size in PROBLEMS.items()),
    )
