import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from hushwire.errors import InputError
from hushwire.threshold import kde, learn, learn_binned
from hushwire.threshold.channels import Collision
from hushwire_testbed.study.mixtures import HEAVY_TAILED, NORMAL, PAPER

METHODS = ["default", "paper", "erm"]
CHANNELS = [{}, {"sensors": 100, "capacity": 10}, {"budget": 0.1}]
REFERENCES = [
    (PAPER, 4.711907, 10.250380),
    (NORMAL, 1.049116, 0.451592),
    (replace(NORMAL, sensors=10), 1.823397, 0.817801),
    (replace(NORMAL, sensors=100, capacity=10), 1.834334, 0.703060),
    (replace(NORMAL, sensors=1000, capacity=100), 1.736050, 0.621278),
]


@pytest.mark.parametrize(("truth", "threshold", "cost"), REFERENCES)
def test_the_whole_density_gives_the_reference_threshold(truth, threshold, cost):
    grid = (np.arange(24_000) + 0.5) / 2000
    learned = learn_binned(grid, 1e6 * truth.density(grid), sensors=truth.sensors, capacity=truth.capacity)
    assert learned == pytest.approx(threshold, abs=1e-5)
    assert truth.best_threshold == pytest.approx(threshold, abs=1e-6)
    assert truth.cost(learned) == pytest.approx(cost, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("truth", "threshold", "cost"), REFERENCES)
def test_many_samples_approach_the_reference(truth, threshold, cost, method):
    samples = truth.sample(np.random.default_rng(1), 20_000)
    learned = learn(samples, sensors=truth.sensors, capacity=truth.capacity, method=method)
    assert learned == pytest.approx(threshold, rel=0.1 if method == "erm" else 0.02)
    assert truth.cost(learned) < 1.01 * cost


def quadrature(samples, bandwidth, threshold):
    """P(|X| ≥ δ) and E[X²; |X| ≥ δ], from the definition of the symmetric KDE."""
    x = np.linspace(threshold, np.abs(samples).max() + 10 * bandwidth, 2001)
    density = stats.norm.pdf(x[:, None], np.concatenate([samples, -samples]), bandwidth).mean(axis=1)
    return 2 * integrate.simpson(density, x=x), 2 * integrate.simpson(x * x * density, x=x)


@given(st.floats(0, 5), st.floats(0.05, 3))
def test_a_kernels_tails_match_quadrature(ratio, width):
    share, energy = kde.tails(np.array([ratio]), width)
    if ratio + 10 * width > 1:
        assert (share[0], energy[0]) == pytest.approx(
            quadrature(np.array([ratio]), width, 1), rel=1e-6, abs=1e-8
        )
    else:
        assert share[0] + energy[0] < 1e-12


@pytest.mark.parametrize(("sensors", "capacity"), [(2, 1), (10, 3)])
def test_the_papers_threshold_minimises_the_cost_under_its_kde(sensors, capacity):
    samples = PAPER.sample(np.random.default_rng(2), 60)
    bandwidth = 1.06 * 60**-0.2 * min(math.sqrt(samples @ samples / 59), stats.iqr(samples) / 1.34)

    def cost(threshold):
        share, energy = quadrature(samples, bandwidth, threshold)
        return -energy * stats.binom.cdf(capacity - 1, sensors - 1, share)

    best = optimize.minimize_scalar(cost, bounds=(2, 9), options={"xatol": 1e-7}).x
    assert learn(samples, sensors=sensors, capacity=capacity, method="paper") == pytest.approx(best, rel=1e-5)


def test_the_default_solves_the_papers_equation_with_its_own_bandwidth():
    samples = PAPER.sample(np.random.default_rng(3), 60)
    threshold = learn(samples)
    bandwidth = threshold * kde.relative_bandwidth(60, Collision.smoothing)
    share, energy = quadrature(samples, bandwidth, threshold)
    assert energy == pytest.approx(threshold**2 * (1 - share), rel=1e-6)


def test_erm_minimises_the_split_estimate():
    samples = np.abs(PAPER.sample(np.random.default_rng(4), 40))

    def gain(threshold):
        return np.mean(samples[:20] ** 2 * (samples[:20] >= threshold)) * np.mean(samples[20:] < threshold)

    assert gain(learn(samples, method="erm")) == max(map(gain, samples))


@given(st.integers(2, 5000), st.floats(0, 0.999), st.floats(0, 1, allow_subnormal=False))
def test_delivery_is_the_binomial_cdf(sensors, room, share):
    capacity = 1 + int(room * (sensors - 1))
    expected = stats.binom.cdf(capacity - 1, sensors - 1, share)
    assert Collision(sensors, capacity).delivery(share) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("truth", "limit"), [(PAPER, 0.5), (NORMAL, 0.65), (HEAVY_TAILED, 1.25)])
def test_regret_against_the_papers_bandwidth(truth, limit):
    runs = truth.sample(np.random.default_rng(5), (200, 100))
    ours, papers = ([learn(run, method=method) for run in runs] for method in ("default", "paper"))
    assert truth.regret(ours).mean() < limit * truth.regret(papers).mean()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [0.02, 0.1, 0.5])
def test_a_budget_is_spent(method, budget):
    samples = np.random.default_rng(6).laplace(size=20_000)
    sent = np.abs(samples) >= learn(samples, budget=budget, method=method)
    assert sent.mean() == pytest.approx(budget, rel=0.04)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", CHANNELS)
@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1e9, 1e200])
def test_the_unit_does_not_matter(method, options, unit):
    samples = np.random.default_rng(7).normal(size=200)
    expected = learn(samples, method=method, **options)
    assert learn(samples * unit, method=method, **options) / unit == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_nothing_is_held_back_without_need(method):
    assert learn([0.0] * 5, method=method) == 0
    assert learn([1, -2, 3], budget=1, method=method) == 0
    assert learn([1, -2, 3], sensors=3, capacity=3, method=method) == 0


@pytest.mark.parametrize("method", METHODS)
def test_a_quantised_sensor_with_no_interquartile_range(method):
    steps = np.random.default_rng(8).choice([0, 0.0625, -0.0625], 1000, p=[0.9, 0.05, 0.05])
    assert 0 <= learn(steps, method=method) < 0.0625
    assert 0.0625 < learn(steps, budget=0.02, method=method) < 0.125


def test_rare_steps_are_all_sent():
    assert learn([0] * 95 + [1] * 5, budget=0.1) == 0


def test_a_gap_in_the_samples_gives_the_narrowest_threshold_that_keeps_the_budget():
    assert 1 < learn([1] * 900 + [1e6] * 100, budget=0.1) < 1.5


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=12),
    st.sampled_from(METHODS),
    st.sampled_from(CHANNELS),
)
@pytest.mark.filterwarnings("error")
def test_any_finite_samples_give_a_finite_threshold(samples, method, options):
    threshold = learn(samples, method=method, **options)
    assert type(threshold) is float
    assert 0 <= threshold < math.inf


@given(st.lists(st.tuples(st.floats(0, 1e3), st.integers(0, 9)), max_size=8), st.sampled_from(CHANNELS))
def test_counts_stand_for_repeated_samples(bins, options):
    magnitudes, counts = zip((1.0, 1), *bins, strict=True)
    expected = learn(np.repeat(magnitudes, counts), **options)
    assert learn_binned(magnitudes, counts, **options) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        ([], {}, "at least one number"),
        ([[1, 2]], {}, "flat list"),
        (["warm"], {}, "must be numbers"),
        ([1, math.nan], {}, "item 1 is nan"),
        ([math.inf], {}, "item 0 is inf"),
        ([1], {"sensors": 0}, "sensors"),
        ([1], {"capacity": 1.5}, "capacity"),
        ([1], {"budget": 0}, "budget"),
        ([1], {"budget": 10}, "budget"),
        ([1], {"budget": math.nan}, "budget"),
        ([1], {"method": "kde"}, "one of default, paper, erm"),
    ],
)
def test_bad_input_names_its_cause(samples, options, cause):
    with pytest.raises(InputError, match=cause):
        learn(samples, **options)


@pytest.mark.parametrize("counts", [[1], [0, 0], [2, -1]])
def test_bad_counts_are_refused(counts):
    with pytest.raises(InputError, match="counts"):
        learn_binned([1, 2], counts)
