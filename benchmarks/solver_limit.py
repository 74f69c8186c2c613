"""How often the default time limit is enough for 14 unknowns. It takes up to a minute for each problem."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.measure import table, timed
from benchmarks.solver import error, problem
from hushwire_fusion.aiem import DEFAULT_TIME_LIMIT_S, solve

UNKNOWNS = 14
PROBLEMS = 10


def main(data: Path | None) -> None:
    rng = np.random.default_rng(UNKNOWNS)
    times_s, solved, wrong = [], 0, 0
    for _ in range(PROBLEMS):
        A, x, y = problem(rng, 500, UNKNOWNS)
        seconds, solution = timed(solve, A, y)
        times_s.append(seconds)
        solved += solution.trusted and error(solution.x, x) < 0.02
        wrong += solution.trusted and error(solution.x, x) >= 0.02
    table(
        f"m = 500 and 40 dB, within {DEFAULT_TIME_LIMIT_S:.0f} s",
        ["n", "problems", "trusted and right", "trusted and wrong", "median, s"],
        [[UNKNOWNS, PROBLEMS, solved, wrong, statistics.median(times_s)]],
    )
