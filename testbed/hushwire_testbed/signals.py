"""Synthetic fleets that are awkward for a forecast or for a budget."""

import numpy as np

from hushwire.arrays import Floats
from hushwire_testbed.study.mixtures import Mixture

SKEWED = Mixture((0.2, 0.2, 0.1, 0.3, 0.2), (-2, -1, 0, 1, 2), (0.2, 0.075, 0.1, 0.1, 0.1))
"""Not symmetric, so only for sampling."""
SKEWED_OPTIMUM = 0.157495
"""The least mean squared error of a constant forecast that sends half the readings."""


def awkward(rng: np.random.Generator, slots: int, sensors: int) -> dict[str, Floats]:
    """Recordings by name, with a row for each slot and a column for each sensor."""
    shape, slot = (slots, sensors), np.arange(slots, dtype=float)[:, None]
    noise, rare = rng.normal(size=shape), rng.random(shape) < 0.005
    walk, later = noise.cumsum(axis=0), slot >= slots / 2
    return {
        "noise with rare spikes": 5 + 0.1 * noise + rare * rng.uniform(5, 50, shape),
        "steps": (10 * rare * noise).cumsum(axis=0),
        "constant": np.full(shape, 21.3),
        "counter": slot * np.arange(1, sensors + 1),
        "cycle": np.sin(slot / 20 + np.arange(sensors)) + 0.02 * noise,
        "walk in units of 1e-6": 1e-6 * walk,
        "walk in units of 1e9": 1e9 * walk,
        "walk, then 30 times faster": (noise * np.where(later, 30, 1)).cumsum(axis=0),
        "noise, then 30 times quieter": noise * np.where(later, 1, 30),
        "walks, of which half fail": np.where(later & (np.arange(sensors) % 2 == 1), np.nan, walk),
    }


def with_wild_sensor(rng: np.random.Generator, values: Floats, noise: float) -> Floats:
    """A copy in which the first sensor gains noise of this standard deviation, from half way on."""
    wild, half = values.copy(), len(values) // 2
    wild[half:, 0] += rng.normal(0, noise, len(values) - half)
    return wild
