import numpy as np
import pytest

from hushwire_fusion.aiem import solve
from tests.support.shuffled import error, gaussian_problem, shuffled, stderrs_off


@pytest.mark.parametrize(
    ("n", "m", "received"),
    [
        (1, 100, 70),
        (2, 100, 70),
        (3, 100, 80),
        (3, 100, 50),
        (4, 500, 499),
        (6, 500, 475),
        (4, 10_000, 8_000),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_lost_packets(n, m, received, seed):
    A, x, y = gaussian_problem(seed, m, n, snr_db=45)
    solution = solve(A, y[:received])
    assert solution.trusted
    assert error(solution, x) < 0.01
    assert stderrs_off(solution, x) < 5


def test_lost_packets_without_noise_leave_the_answer_exact():
    A, x, _ = gaussian_problem(0, 200, 4)
    assert error(solve(A, (A @ x)[:160]), x) < 1e-12


def test_lost_packets_from_repeated_rows_with_a_large_level():
    rng = np.random.default_rng(0)
    A, x = np.tile(np.insert(rng.normal(size=(40, 2)), 0, 1.0, axis=1), (10, 1)), np.array([1e6, 1.0, -2.0])
    solution = solve(A, shuffled(rng, A, x, 0.02)[:320])
    assert solution.trusted
    np.testing.assert_allclose(solution.x, x, rtol=0, atol=0.02)


@pytest.mark.parametrize("wild", [100.0, 1e6, 1e308])
def test_extra_wild_values_change_nothing(wild):
    A, _, y = gaussian_problem(0, 200, 4)
    assert solve(A, [wild, *y, -wild, wild]).as_dict() == solve(A, y).as_dict()


@pytest.mark.parametrize("deviations", [0.5, 2, 4, 6, 1e6])
@pytest.mark.parametrize("replaced", [0, 3])
def test_strays_do_not_move_the_answer(deviations, replaced):
    A, x, y = gaussian_problem(1, 500, 4)
    solution = solve(A, np.append(y[replaced:], y.std() * deviations * np.array([1, 0.9, -1])))
    assert solution.trusted
    assert error(solution, x) < 0.006


def test_repeated_packets():
    A, x, y = gaussian_problem(2, 200, 3)
    assert error(solve(A, np.append(y, y[:20])), x) < 0.01
