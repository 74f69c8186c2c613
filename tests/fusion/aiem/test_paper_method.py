import math

import numpy as np
import pytest

from hushwire.errors import InputError
from hushwire_fusion.aiem import Solver, roots, solve
from tests.support.shuffled import error, gaussian_problem, shuffled


def assert_distinct_roots(A, y, found):
    n = A.shape[1]
    assert found.shape == (math.factorial(n), n)
    powers = (found @ A.T)[..., None] ** np.arange(1, n + 1)
    misfit = powers.sum(axis=1) - (y[:, None] ** np.arange(1, n + 1)).sum(axis=0)
    assert (np.abs(misfit) < 1e-9 * np.abs(powers).sum(axis=1)).all()
    distances = np.linalg.norm(found[:, None] - found, axis=2)
    assert np.count_nonzero(distances < 1e-5) == len(found)


@pytest.mark.parametrize("n", range(1, 7))
def test_the_power_sums_have_n_factorial_distinct_roots(n):
    A, _, y = gaussian_problem(n, 60, n)
    assert_distinct_roots(A, y, roots(A, y))


@pytest.mark.parametrize("n", [3, 4, 5])
@pytest.mark.parametrize("weights", ["skewed", "constant column"])
def test_roots_of_uneven_weights(n, weights):
    rng = np.random.default_rng(n)
    A = rng.exponential(size=(80, n))
    if weights == "constant column":
        A[:, 1] = 2.0
    y = shuffled(rng, A, rng.normal(size=n), 0.01)
    assert_distinct_roots(A, y, roots(A, y))


def test_the_roots_of_the_identity_are_the_permutations_of_y():
    found = roots(np.eye(4), [1.0, 2.0, 4.0, 8.0])
    np.testing.assert_allclose(np.sort(found.real), [[1, 2, 4, 8]] * 24, atol=1e-8)
    assert len(np.unique(found.real.round(), axis=0)) == 24


@pytest.mark.parametrize("n", range(1, 7))
def test_the_papers_method_recovers_x(n):
    A, x, y = gaussian_problem(10 + n, 200, n, snr_db=70)
    solution = solve(A, y, method="paper")
    assert solution.trusted
    assert error(solution, x) < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_the_papers_method_is_the_best_real_part_and_then_em(seed):
    A, _, y = gaussian_problem(seed, 100, 4, snr_db=25)
    ascending = np.sort(y)
    x = min(roots(A, y).real, key=lambda x: np.linalg.norm(np.sort(A @ x) - ascending))
    for _ in range(200):
        x = np.linalg.lstsq(A[np.argsort(A @ x)], ascending)[0]
    np.testing.assert_allclose(Solver(A, method="paper").solve(y).x, x, atol=1e-9)


def test_a_wrong_answer_of_the_papers_method_is_not_trusted():
    problems = [gaussian_problem(seed, 500, 4, snr_db=30) for seed in range(60)]
    solutions = [(solve(A, y, method="paper"), x) for A, x, y in problems]
    wrong = [solution for solution, x in solutions if error(solution, x) > 0.2]
    assert wrong
    assert not any(solution.trusted for solution in wrong)


@pytest.mark.parametrize(
    ("A", "y", "cause"),
    [
        (np.eye(7), np.ones(7), "limit is 6 columns"),
        (np.eye(3), np.ones(2), "3 rows and y has 2"),
        ([[1, 0], [0, 1], [-1, -1]], np.ones(3), "sums to zero"),
    ],
)
def test_what_power_sums_cannot_do_is_refused(A, y, cause):
    with pytest.raises(InputError, match=cause):
        roots(A, y)
    with pytest.raises(InputError, match=cause):
        solve(A, y, method="paper")
