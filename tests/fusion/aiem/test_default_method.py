import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire_fusion.aiem import Solver, solve
from tests.support.shuffled import error, gaussian_problem, shuffled, stderrs_off

seeds = st.integers(0, 2**32)


@pytest.mark.parametrize(("n", "m"), [*((n, 500) for n in range(1, 11)), (3, 12), (4, 20_000)])
def test_x_is_recovered(n, m):
    A, x, y = gaussian_problem(n, m, n)
    solution = solve(A, y)
    assert solution.trusted
    assert solution.reason is None
    assert error(solution, x) < 0.02
    assert solution.residual == pytest.approx(np.sqrt(np.mean((np.sort(A @ solution.x) - np.sort(y)) ** 2)))


@settings(max_examples=40)
@given(seeds, st.integers(1, 5), st.integers(30, 200))
def test_without_noise_the_answer_is_exact(seed, n, m):
    A, x, _ = gaussian_problem(seed, m, n)
    solution = solve(A, A @ x)
    assert solution.trusted
    assert error(solution, x) < 1e-12


@pytest.mark.parametrize("seed", range(10))
def test_a_tiny_problem_agrees_with_trying_every_permutation(seed):
    A, _, y = gaussian_problem(seed, 7, 2, snr_db=60)
    fits, squares, *_ = np.linalg.lstsq(A, np.array(list(itertools.permutations(y))).T)
    np.testing.assert_allclose(solve(A, y).x, fits[:, squares.argmin()], atol=1e-3)


@settings(max_examples=15)
@given(seeds, st.integers(1, 5), st.sampled_from([100, 90]))
def test_neither_order_nor_preparation_nor_history_changes_the_result(seed, n, received):
    A, _, y = gaussian_problem(seed, 100, n)
    solver = Solver(A)
    solver.solve(2 * y[:received])
    assert solver.solve(y[:received][::-1]).as_dict() == solve(A, y[:received]).as_dict()


@settings(max_examples=30)
@given(seeds, st.lists(st.integers(-100, 100), min_size=5, max_size=5))
def test_the_scales_of_the_columns_and_of_y_do_not_matter(seed, exponents):
    A, x, y = gaussian_problem(seed, 200, 4)
    *columns, unit = 10.0 ** np.array(exponents)
    solution = solve(A * columns, y * unit)
    assert solution.trusted
    assert np.linalg.norm(solution.x * columns / unit - x) < 5 * np.linalg.norm(
        solution.stderr * columns / unit
    )
    assert np.linalg.norm(solution.stderr * columns / unit) < 0.01 * np.linalg.norm(x)


AWKWARD = {
    "constant column": lambda A, x: (np.insert(A[:, 1:], 2, 3.0, axis=1), x),
    "constant column with a large level": lambda A, x: (
        np.insert(A[:, 1:], 0, 1.0, axis=1),
        x + np.eye(4)[0] * 1e10,
    ),
    "large level in x": lambda A, x: (A, x + 1e6),
    "large level in A": lambda A, x: (A + 1e7, x),
    "rows that sum to one, large level": lambda A, x: (A - A.mean(axis=1, keepdims=True) + 0.25, x + 1e4),
    "centred columns": lambda A, x: (A - A.mean(axis=0), x),
    "every row twice": lambda A, x: (np.tile(A[:150], (2, 1)), x),
    "thirty rows ten times": lambda A, x: (np.tile(A[:30], (10, 1)), x),
    "ten rows thirty times": lambda A, x: (np.tile(A[:10], (30, 1)), x),
    "mostly zero rows": lambda A, x: (A * (np.arange(300) < 70)[:, None], x),
    "integers": lambda A, x: (np.round(2 * A), x),
    "zeros in x": lambda A, x: (A, x * [1, 0, 0, 0]),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_problems(case):
    rng = np.random.default_rng(0)
    A, x = AWKWARD[case](rng.normal(size=(300, 4)), np.array([1.0, -0.7, 0.4, 1.3]))
    solution = solve(A, shuffled(rng, A, x, 0.01))
    assert solution.trusted
    assert np.abs(solution.x - x).max() < 0.01
    assert stderrs_off(solution, x) < 5


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("n", [1, 3, 5])
def test_x_equal_to_zero(method, n):
    A, _, _ = gaussian_problem(0, 50, n)
    solution = solve(A, np.zeros(50), method=method)
    assert solution.trusted
    assert not solution.x.any()


def test_a_level_alone_is_the_mean():
    y = np.random.default_rng(0).normal(5, 0.1, 400)
    solution = solve(np.ones((400, 1)), y, method="paper")
    assert solution.trusted
    assert solution.x[0] == pytest.approx(y.mean())
    assert solution.stderr[0] == pytest.approx(0.1 / 20, rel=0.1)


def test_the_default_is_more_accurate_than_the_paper_in_noise():
    problems = [gaussian_problem(seed, 500, 4, snr_db=20) for seed in range(20)]
    default = np.mean([error(solve(A, y), x) for A, x, y in problems])
    paper = np.mean([error(solve(A, y, method="paper"), x) for A, x, y in problems])
    assert default < paper / 2
