import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire_fusion.aiem import Solver
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.starts.orders import OrderStarts
from hushwire_fusion.aiem.verdict import SYMMETRIC, UNEXPLAINED
from hushwire_fusion.weights import design
from tests.support.shuffled import SYMMETRIES, error, nearly_symmetric, shuffled, stderrs_off


def readings(sensors, window, snr_db, rng):
    x = rng.standard_normal(window)
    return x, x + np.sqrt(np.mean(x**2)) * 10 ** (-snr_db / 20) * rng.standard_normal((sensors, window))


def test_only_shared_rows_are_taken():
    rng = np.random.default_rng(0)
    gaussian = rng.standard_normal((200, 4))
    assert Basis(gaussian).groups is None
    assert Basis(np.repeat(gaussian[:100], 2, axis=0)).groups is None
    assert Basis(np.repeat(gaussian[:8], [100] + [1] * 7, axis=0)).groups is None
    assert Basis(np.repeat(gaussian[:8], 20, axis=0)).groups is not None


@pytest.mark.parametrize(
    ("sensors", "window", "snr_db", "lost", "runs"),
    [(240, 4, 30, 0.1, 60), (2000, 4, 30, 0.3, 40), (2000, 4, 20, 0, 40), (2000, 8, 30, 0.1, 15)],
)
def test_it_is_about_as_accurate_as_knowing_every_sender(sensors, window, snr_db, lost, runs):
    rng = np.random.default_rng(1)
    A = design(sensors, window)
    solver = Solver(A)
    errors, labelled, stated = [], [], []
    for _ in range(runs):
        x, seen = readings(sensors, window, snr_db, rng)
        arrived = rng.random(sensors) >= lost
        y = (A * seen).sum(axis=1)[arrived]
        solution = solver.solve(rng.permutation(y))
        errors.append(np.linalg.norm(solution.x - x))
        labelled.append(np.linalg.norm(np.linalg.lstsq(A[arrived], y)[0] - x))
        stated.append(np.linalg.norm(solution.stderr))
    assert np.median(errors) < 1.7 * np.median(labelled)
    assert 0.8 < np.median(stated) / np.median(errors) < 2
    assert np.all(np.array(errors) < 5 * np.array(stated))


@pytest.mark.parametrize("snr_db", [5, 12, 20])
def test_what_it_trusts_in_heavy_noise_is_within_its_errors(snr_db):
    rng = np.random.default_rng(2)
    A = design(200, 4)
    for _ in range(12):
        x, seen = readings(200, 4, snr_db, rng)
        solution = Solver(A).solve((A * seen).sum(axis=1))
        assert solution.trusted == (solution.reason is None)
        assert not solution.trusted or np.linalg.norm(solution.x - x) < 5 * np.linalg.norm(solution.stderr)


@settings(max_examples=40)
@given(window=st.integers(1, 6), seed=st.integers(0, 999), level=st.sampled_from([0, 20, 1e6]))
def test_exact_packets_give_the_exact_answer_despite_wild_ones(window, seed, level):
    x = level + np.random.default_rng(seed).standard_normal(window)
    A = design(120, window)
    solution = Solver(A).solve(np.r_[A[5:] @ x, 1e30, -9999, level + 50])
    assert solution.trusted
    np.testing.assert_allclose(solution.x, x, rtol=1e-12, atol=1e-9)


def test_users_rows_may_be_badly_scaled():
    rng = np.random.default_rng(3)
    scales = np.array([1e-8, 1, 1e8])
    A, x = np.repeat(rng.standard_normal((9, 3)) * scales, 20, axis=0), rng.standard_normal(3) / scales
    np.testing.assert_allclose(Solver(A).solve(A @ x + 1e-3 * rng.standard_normal(180)).x, x, 0.01)


@pytest.mark.parametrize("mirrored", [False, True])
def test_symmetric_rows_are_not_trusted(mirrored):
    rng = np.random.default_rng(4)
    rows = rng.standard_normal((6, 4))
    A = np.repeat(np.vstack([rows, -rows]) if mirrored else np.eye(4), 20, axis=0)
    solution = Solver(A).solve(A @ [1, -2, 0.3, 4] + 0.01 * rng.standard_normal(len(A)))
    assert solution.reason == SYMMETRIC


@pytest.mark.parametrize(
    ("balanced", "snr_db", "lost", "trusted"),
    [(True, 40, 0, False), (False, 5, 0, False), (False, 40, 120, False), (False, 40, 0, True)],
)
def test_random_signs_are_trusted_only_where_their_counts_decide(balanced, snr_db, lost, trusted):
    rng = np.random.default_rng(6)
    for _ in range(4):
        A, x = rng.choice([-1.0, 1.0], (300, 4)), rng.standard_normal(4)
        if balanced:
            A[150:] = -A[:150]
        y = A @ x + np.linalg.norm(x) * 10 ** (-snr_db / 20) * rng.standard_normal(300)
        solution = Solver(A).solve(y[lost:])
        assert solution.trusted == trusted
        assert np.linalg.norm(solution.x - x) < 5 * np.linalg.norm(solution.stderr)


def test_too_few_packets_and_too_little_time_are_named():
    A = design(600, 12)
    y = A @ np.random.default_rng(5).standard_normal(12)
    assert "time limit" in Solver(A).solve(y, time_limit_s=0).reason
    assert "too few packets" in Solver(design(100, 4)).solve(y[:3]).reason


@pytest.mark.parametrize("seed", range(4))
def test_a_window_of_twelve_is_solved(seed):
    A = design(2000, 12)
    x, seen = readings(2000, 12, 30, np.random.default_rng(seed))
    solution = Solver(A).solve((A * seen).sum(axis=1))
    assert solution.trusted
    assert np.linalg.norm(solution.x - x) < 0.01 * np.linalg.norm(x)


def benchmark_window(sensors, window, snr_db, seed, index):
    """One of a series of windows, drawn as the benchmark `sums_windows` draws them."""
    rng, A = np.random.default_rng([seed, 0]), design(sensors, window)
    for _ in range(index + 1):
        x, seen = readings(sensors, window, snr_db, rng)
        y = rng.permutation((A * seen).sum(axis=1)[rng.random(sensors) >= 0])
    return A, x, y.astype(np.float32)


@pytest.mark.parametrize("index", [1535, 2742])
def test_a_lucky_fit_to_a_dozen_noisy_packets_is_untrusted(index):
    A, x, y = benchmark_window(12, 4, 18, 3000, index)
    solution = Solver(A).solve(y)
    assert error(solution, x) > 0.3
    assert not solution.trusted


@pytest.mark.parametrize("index", [139, 147, 167])
def test_overlapping_groups_are_put_in_their_true_order(index):
    A, x, y = benchmark_window(2000, 12, 30, 200, index)
    solution = Solver(A).solve(y)
    assert solution.trusted
    assert stderrs_off(solution, x) < 3


def test_a_wrong_order_of_overlapping_groups_is_refused_though_no_rival_is_found(monkeypatch):
    A, x, y = benchmark_window(2000, 12, 30, 200, 167)
    rounds = OrderStarts.rounds
    monkeypatch.setattr(OrderStarts, "rounds", lambda self: itertools.islice(rounds(self), 5))
    monkeypatch.setattr(OrderStarts, "rivals", lambda *_: [])
    solution = Solver(A).solve(y)
    assert 0.05 < error(solution, x) < 0.3
    assert solution.reason == UNEXPLAINED


def test_rows_near_a_symmetry_give_the_truth_and_not_its_twin():
    rng = np.random.default_rng(7)
    for symmetry in ("swap", "one sign", "cycle of columns"):
        rows = nearly_symmetric(rng, rng.standard_normal((5, 4)), SYMMETRIES[symmetry](4), 0.01)
        A, x = np.repeat(rows, 20, axis=0), rng.standard_normal(4)
        solution = Solver(A).solve(shuffled(rng, A, x, 0.003))
        assert solution.trusted
        assert stderrs_off(solution, x) < 5


def test_a_heap_of_packets_with_a_long_tail_is_no_answer():
    rng, solver = np.random.default_rng(8), Solver(design(30, 4))
    assert not any(solver.solve(rng.exponential(size=30) ** 2).trusted for _ in range(8))


@pytest.mark.parametrize("values", [(0, 1), (-1, 1), (-1, 0, 1)])
@pytest.mark.parametrize("rows", [40, 100])
def test_whole_numbers_under_weights_of_few_values_are_right_or_untrusted(values, rows):
    trusted = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        A, x = rng.choice(values, (rows, 4)), rng.permutation([3, *rng.integers(0, 3, 3)])
        solution = Solver(A).solve(A @ x + 1e-3 * rng.standard_normal(rows))
        assert not solution.trusted or error(solution, x) < 0.01, seed
        trusted += solution.trusted
    assert trusted > 20
