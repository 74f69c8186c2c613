import numpy as np
import pytest

from hushwire_agent.forecasters import season


def test_a_cycle_is_found_through_noise_and_trend_and_not_in_noise_alone():
    rng, slots = np.random.default_rng(0), np.arange(2001)
    shape, noise = rng.normal(size=24), rng.normal(size=2001)
    readings = shape[slots % 24] + 0.5 * noise + 0.1 * slots
    assert (season.find_period(readings), season.find_period(noise)) == (24, 0)
    assert season.fold(readings, 24) == pytest.approx(np.roll(shape, -2000) - shape.mean(), abs=0.4)
