import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire.errors import InputError
from hushwire.threshold import Learner, Ring, learn

CHANNELS = [{}, {"sensors": 100, "capacity": 10}, {"budget": 0.1}]
SIGNALS = {
    "normal": lambda rng: rng.normal(size=1500),
    "cauchy": lambda rng: rng.standard_cauchy(1500),
    "quantised": lambda rng: np.round(rng.normal(0, 0.35, 1500)) / 16,
    "spikes": lambda rng: rng.normal(size=1500) * np.where(rng.random(1500) < 0.1, 1e4, 1),
    "regimes": lambda rng: rng.normal(size=1500) * np.repeat([1e9, 1e-6, 0, 1, 1e30], 300),
    "decay": lambda rng: 0.9 ** np.arange(1500),
}


def close_to(threshold):
    return pytest.approx(threshold, rel=0.0075, abs=1e-300)


@pytest.mark.parametrize("options", CHANNELS)
@pytest.mark.parametrize("signal", SIGNALS)
def test_it_follows_learn_on_the_same_buffer(signal, options):
    samples = SIGNALS[signal](np.random.default_rng(1))
    learner = Learner(200, **options)
    for count, x in enumerate(samples, 1):
        threshold = learner.update(x)
        if count < 10 or count % 17 == 0:
            assert threshold == close_to(learn(samples[max(count - 200, 0) : count], **options))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=12),
    st.integers(1, 10),
    st.sampled_from(CHANNELS),
)
@pytest.mark.filterwarnings("error")
def test_it_follows_learn_on_any_finite_samples(samples, size, options):
    learner = Learner(size, **options)
    thresholds = [learner.update(x) for x in samples]
    assert thresholds[-1] == close_to(learn(samples[-size:], **options))


def test_it_settles_a_tie_across_a_gap_as_learn_does():
    samples, learner = [1e-9, 1e-9, 1, 1e9], Learner(4, budget=0.25)
    assert [learner.update(x) for x in samples][-1] == close_to(learn(samples, budget=0.25))


@pytest.mark.parametrize("method", ["paper", "erm"])
def test_the_papers_methods_use_the_same_ring(method):
    samples = np.random.default_rng(2).normal(size=30)
    learner = Learner(20, sensors=5, method=method)
    assert [learner.update(x) for x in samples][-1] == learn(samples[-20:], sensors=5, method=method)


@pytest.mark.parametrize("bad", [math.nan, math.inf, None, "1", 10**400])
def test_a_refused_sample_changes_nothing(bad):
    learner = Learner(3)
    learner.update(1)
    with pytest.raises(InputError, match="finite number"):
        learner.update(bad)
    assert learner.update(2) == close_to(learn([1, 2]))


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"size": 2.5}, {"size": 10**9}, {"method": "kde"}, {"budget": 2}]
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Learner(**{"size": 10, **options})


def test_a_ring_keeps_the_latest_samples_oldest_first():
    ring = Ring(3)
    assert ring.values().tolist() == []
    assert [ring.add(x) for x in range(5)] == [None, None, None, 0, 1]
    assert (len(ring), ring.values().tolist()) == (3, [2, 3, 4])


def test_it_needs_no_scipy():
    check = (
        "import sys; from hushwire.threshold import learn; learn([1, 2]); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_its_bins_take_room_only_for_the_range_of_its_samples():
    """A data plan gives each of up to 10,000 sensors a learner, and a 32-bit Pi can address 3 GB."""
    samples = np.random.default_rng(3).normal(size=1000).tolist()
    tracemalloc.start()
    learner = Learner(1000)
    for x in samples:
        learner.add(x)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 100_000
