import numpy as np
import pytest

from hushwire_fusion.aiem import solve
from tests.support.shuffled import SYMMETRIES, gaussian_problem, nearly_symmetric, shuffled, stderrs_off

WEIGHTS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(3, shape),
}


def trusted_errors(weights, snr_db, runs):
    """How many standard errors each trusted result is from the truth."""
    rng = np.random.default_rng(snr_db)
    draw = (WEIGHTS | {"Cauchy": lambda rng, shape: rng.standard_cauchy(shape)})[weights]
    errors = []
    for _ in range(runs):
        A, x = draw(rng, (200, 3)), rng.normal(size=3)
        solution = solve(A, shuffled(rng, A, x, np.sqrt(np.mean((A @ x) ** 2)) * 10 ** (-snr_db / 20)))
        if solution.trusted:
            errors.append(stderrs_off(solution, x))
    return np.array(errors)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("snr_db", [40, 60])
def test_quiet_results_are_trusted_and_their_errors_are_as_stated(weights, snr_db):
    errors = trusted_errors(weights, snr_db, runs=100)
    assert len(errors) >= 95
    assert np.mean(errors > 5) <= 0.01
    assert 0.5 < np.median(errors) < 1.5


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("snr_db", [5, 20])
def test_noisy_results_are_right_or_untrusted(weights, snr_db):
    assert (trusted_errors(weights, snr_db, runs=6) < 5).all()


def test_cauchy_weights_are_mostly_trusted_and_then_right():
    errors = trusted_errors("Cauchy", 40, runs=40)
    assert len(errors) >= 36
    assert errors.max() < 10


@pytest.mark.parametrize("symmetry", SYMMETRIES)
@pytest.mark.parametrize("lost", [0, 10])
def test_a_twin_is_never_trusted_and_a_clear_lead_over_it_is(symmetry, lost):
    rng = np.random.default_rng([list(SYMMETRIES).index(symmetry), lost])
    for n, distance, noise in [(3, 0.01, 0.001), (4, 1e-3, 1e-5), (5, 0.01, 0.001), (4, 0.01, 0.02)][
        : 4 - lost // 5
    ]:
        A, x = (
            nearly_symmetric(rng, rng.normal(size=(50, n)), SYMMETRIES[symmetry](n), distance),
            rng.normal(size=n),
        )
        solution = solve(A, shuffled(rng, A, x, noise)[lost:])
        assert solution.trusted or noise > distance
        assert not solution.trusted or stderrs_off(solution, x) < 10


def test_a_twin_close_to_the_truth_widens_the_errors():
    rng = np.random.default_rng(0)
    A, x = nearly_symmetric(rng, rng.normal(size=(100, 4)), SYMMETRIES["swap"](4), 1e-5), [1.0, 1.06, -2, 0.5]
    solution = solve(A, shuffled(rng, A, x, 0.005))
    for answer in (x, [1.06, 1.0, -2, 0.5]):
        assert stderrs_off(solution, answer) < 6


@pytest.mark.parametrize("gap", [0.003, 0.01, 0.03])
def test_an_answer_beside_a_mirror_is_told_from_its_image(gap):
    rng = np.random.default_rng(1)
    for _ in range(6):
        A = nearly_symmetric(rng, rng.normal(size=(100, 3)), SYMMETRIES["one sign"](3), gap / 10)
        x = np.append(gap, rng.normal(size=2))
        assert stderrs_off(solve(A, shuffled(rng, A, x, gap / 100)), x) < 10


def test_pure_noise_is_untrusted():
    A, _, _ = gaussian_problem(0, 200, 4)
    solution = solve(A, np.random.default_rng(1).normal(0, 0.01, 200))
    assert not solution.trusted
    assert stderrs_off(solution, np.zeros(4)) < 5


@pytest.mark.parametrize("n", [2, 3, 4, 7])
@pytest.mark.parametrize("twin", [np.negative, np.fliplr])
def test_symmetric_weights_are_untrusted(n, twin):
    half, x, _ = gaussian_problem(n, 100, n)
    A = np.vstack([half, twin(half)])
    solution = solve(A, A @ x)
    assert not solution.trusted
    assert "symmetric" in solution.reason


@pytest.mark.parametrize("n", [3, 4, 5])
@pytest.mark.parametrize("twin", [np.negative, np.fliplr])
def test_weights_symmetric_to_within_the_noise_are_untrusted(n, twin):
    rng = np.random.default_rng(n)
    half = rng.normal(size=(100, n))
    A = np.vstack([half, twin(half)]) + rng.normal(0, 1e-4, (200, n))
    solution = solve(A, shuffled(rng, A, np.linspace(-1, 2, n), 0.01))
    assert not solution.trusted
    assert "equally well" in solution.reason


@pytest.mark.parametrize(("m", "received"), [(3, 3), (4, 4), (30, 1), (30, 3), (30, 5)])
def test_too_few_packets_are_untrusted(m, received):
    A, _, y = gaussian_problem(0, m, 3)
    solution = solve(A, y[:received])
    assert not solution.trusted
    assert "too few" in solution.reason
    assert np.isfinite(solution.x).all()


def test_equal_packets_that_no_x_explains_are_untrusted():
    A, _, _ = gaussian_problem(0, 50, 3)
    assert "all equal" in solve(A, np.ones(50)).reason


@pytest.mark.parametrize(
    ("n", "received", "method"),
    [(3, 500, "default"), (16, 500, "default"), (16, 400, "default"), (6, 500, "paper")],
)
def test_running_out_of_time_is_untrusted(n, received, method):
    A, x, y = gaussian_problem(0, 500, n)
    solution = solve(A, y[:received], method=method, time_limit_s=0)
    assert not solution.trusted
    assert "time limit" in solution.reason
    assert stderrs_off(solution, x) < 5
