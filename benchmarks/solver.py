"""The solver's speed beside the paper's method on pypolsys."""

import functools
import itertools
import math
import statistics
from pathlib import Path

import numpy as np
import pypolsys

from benchmarks.measure import table, timed
from hushwire_fusion.aiem import Solver, solve

SIZES = ((3, 500, 200), (4, 500, 50), (4, 10_000, 20), (5, 500, 10), (6, 500, 3))  # n, m, problems


def problem(rng, m, n, snr_db=40, weights=None):
    """A, x and the shuffled y. The weights are Gaussian unless a function of (rng, shape) draws them."""
    A = weights(rng, (m, n)) if weights else rng.normal(size=(m, n))
    x = rng.normal(size=n)
    noise = np.sqrt(np.mean((A @ x) ** 2)) * 10 ** (-snr_db / 20)
    return A, x, rng.permutation(A @ x + rng.normal(0, noise, m))


def error(estimate, x):
    return float(np.linalg.norm(estimate - x) / np.linalg.norm(x))


def on_pypolsys(A, y):
    """The paper's method with roots from POLSYS_PLP: coefficients, roots, choice and EM."""
    m, n = A.shape
    coefficients, exponents = [], []
    for degree, (factors, powers, multinomials) in enumerate(_terms(n), start=1):
        coefficients.append(
            np.append(multinomials * A.T[factors].prod(axis=1).mean(axis=1), -np.mean(y**degree))
        )
        exponents.append(np.vstack([powers, np.zeros(n)]))
    pypolsys.polsys.init_poly(
        n,
        np.array([len(row) for row in coefficients], dtype=np.int32),
        np.concatenate(coefficients).astype(complex),
        np.vstack(exponents).astype(np.int32),
    )
    pypolsys.polsys.init_partition(*pypolsys.utils.make_h_part(n))
    pypolsys.polsys.solve(1e-8, 1e-14, 0.0)

    candidates, ascending = pypolsys.polsys.myroots[:n].real.T, np.sort(y)
    x = candidates[np.nanargmin(((np.sort(candidates @ A.T) - ascending) ** 2).sum(axis=1))]
    inverse, matched = np.linalg.pinv(A), np.empty(m)
    for _ in range(1000):
        matched[np.argsort(A @ x)] = ascending
        previous, x = x, inverse @ matched
        if (x == previous).all():
            break
    return x


@functools.cache
def _terms(n):
    terms = []
    for degree in range(1, n + 1):
        factors = np.array(list(itertools.combinations_with_replacement(range(n), degree)))
        powers = (factors[:, :, None] == np.arange(n)).sum(axis=1)
        multinomials = [math.factorial(degree) / math.prod(map(math.factorial, row)) for row in powers]
        terms.append((factors, powers, np.array(multinomials)))
    return terms


def speed(n, m, count):
    """Each method solves every problem once, so no solve profits from having seen its data."""
    rng = np.random.default_rng([n, m])
    problems = [problem(rng, m, n) for _ in range(count)]
    solvers = [Solver(A) for A, _, _ in problems]
    peer = [timed(on_pypolsys, A, y) for A, _, y in problems]
    prepared = [timed(solver.solve, y) for solver, (_, _, y) in zip(solvers, problems, strict=True)]
    unprepared = [timed(solve, A, y) for A, _, y in problems]
    paper = [timed(solve, A, y, method="paper") for A, _, y in problems]
    peer_ms, *ours_ms = (
        1e3 * statistics.median(s for s, _ in runs) for runs in (peer, unprepared, prepared, paper)
    )
    errors = (
        100 * statistics.median(map(error, estimates, (x for _, x, _ in problems)))
        for estimates in ([x for _, x in peer], [solution.x for _, solution in unprepared])
    )
    return n, m, peer_ms, *(peer_ms / ms for ms in ours_ms), *errors


def main(data: Path | None) -> None:
    table(
        "Times faster than the paper's method on pypolsys",
        ["n", "m", "Peer, ms", "Default", "Prepared", "Paper", "Peer's error, %", "Default's"],
        (speed(*size) for size in SIZES),
    )
