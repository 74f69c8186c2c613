import numpy as np

from hushwire_agent.forecasters.constant import best_centre


def test_the_best_centre_beats_every_other_on_a_grid():
    samples = np.random.default_rng(0).exponential(size=400) ** 2

    def cost(centre):
        return np.sort((samples - centre) ** 2)[:280].sum()

    assert cost(best_centre(samples, 0.7)) <= min(map(cost, np.linspace(0, 5, 500)))
