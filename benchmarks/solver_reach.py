"""How many unknowns the default solver recovers. One unit of time is pypolsys's at n = 5."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.measure import table, timed
from benchmarks.solver import error, on_pypolsys, problem
from hushwire_fusion.aiem import solve


def reach(n, count, unit_s):
    rng = np.random.default_rng(n)
    times_s, solved, wrong = [], 0, 0
    for _ in range(count):
        A, x, y = problem(rng, 500, n)
        seconds, solution = timed(solve, A, y)
        times_s.append(seconds)
        solved += solution.trusted and error(solution.x, x) < 0.02
        wrong += solution.trusted and error(solution.x, x) >= 0.02
    median_s = statistics.median(times_s)
    return [n, count, solved, wrong, median_s, median_s / unit_s, max(times_s)]


def report(sizes):
    """A row for each (n, problems)."""
    rng = np.random.default_rng(5)
    unit_s = statistics.median(timed(on_pypolsys, *problem(rng, 500, 5)[::2])[0] for _ in range(5))
    table(
        f"Reach at m = 500 and 40 dB; a unit is {unit_s:.2f} s",
        ["n", "problems", "trusted, within 2%", "trusted, wrong", "median, s", "median, units", "slowest, s"],
        (reach(n, count, unit_s) for n, count in sizes),
    )


def main(data: Path | None) -> None:
    report([(8, 100), (10, 40), (12, 12)])
