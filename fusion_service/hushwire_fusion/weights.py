"""The weights that the service hands out: a few distinct rows, each shared by a group of sensors.

Every row is 1/n plus a part that sums to zero. A sum is therefore the window's mean plus a projection of its
shape: a common level or a sensor's offset moves every row alike, and says nothing about the row. The zero-sum
parts cancel over the fleet, so the mean of the sums is the window's mean whatever their order.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import InputError

MAX_SENSORS = 1_000_000
MAX_WINDOW = 12

SHAPE_GAIN = 0.7
"""The size of the zero-sum parts, where 1 weighs level and shape alike.

At 0.7 the error with every sender known is within 5% of its least. Movement that sensors do not share leaks
into the mean of the sums, and raises a plain average's error by at most √(1 + 0.7²) = 1.22 times.
"""
SMALL_FLEET_GAIN = 0.3
"""The same for a fleet that is not large. It cannot remove its offsets, so most real windows give only their
mean, whose error this keeps within √(1 + 0.3²) = 1.044 times that of plain averages."""
LARGE_FLEET_PER_SLOT = 6
"""A large fleet has at least so many sensors for each slot of its window: three a row."""


def design(sensors: int, window: int, seed: int = 0) -> NDArray[np.float64]:
    """The (sensors, window) matrix that a new fleet is given. Large fleets agree on their first rows."""
    if not 1 <= sensors <= MAX_SENSORS:
        raise InputError(f"sensors must be from 1 to {MAX_SENSORS:,}, not {sensors}")
    rows, shares = table(window, seed), shares_for(sensors, window)
    return rows[turns(shares, np.zeros(len(shares), np.intp), sensors)]


def table(window: int, seed: int = 0) -> NDArray[np.float64]:
    """Every designed row: a large fleet's, then the plain average, then a small fleet's."""
    rows, _ = groups(window, seed)
    small = 1 / window + (rows - 1 / window) * (SMALL_FLEET_GAIN / SHAPE_GAIN)
    return np.vstack([rows, np.full(window, 1 / window), small])


def shares_for(sensors: int, window: int) -> NDArray[np.float64]:
    """The share of a fleet that each row of `table` should have. Too small a fleet sends plain averages."""
    _, shares = groups(window)
    none = np.zeros_like(shares)
    if window == 1 or sensors >= LARGE_FLEET_PER_SLOT * window:
        return np.concatenate([shares, [0], none])
    return np.concatenate([none, [0], shares] if sensors >= len(shares) else [none, [1], none])


def gaussian(sensors: int, window: int) -> NDArray[np.float64]:
    """The paper's weights: an independent standard normal row for each sensor. Fleets share a prefix."""
    return np.random.default_rng(window).standard_normal((sensors, window))


def turns(shares: NDArray[np.float64], sizes: NDArray[np.intp], newcomers: int) -> NDArray[np.intp]:
    """The group of each newcomer in turn: a group's k-th member, from zero, is due at k / share."""
    places = np.maximum((shares * (sizes.sum() + newcomers)).astype(np.intp) + 2 - sizes, 0) * (shares > 0)
    group = np.repeat(np.arange(len(shares)), places)
    member = sizes[group] + np.arange(len(group)) - (places.cumsum() - places)[group]
    return group[np.argsort(member / shares[group], kind="stable")[:newcomers]]


@functools.lru_cache(maxsize=32)
def groups(window: int, seed: int = 0) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The 2n distinct rows, and the share of the fleet that each should have.

    Any n rows fix the window and the others check their order. More would only overlap. The shares differ so
    that the size of a cluster of sums hints at its row.
    """
    if not 1 <= window <= MAX_WINDOW:
        raise InputError(f"window must be from 1 to {MAX_WINDOW}, not {window}")
    if window == 1:
        return np.ones((1, 1)), np.ones(1)
    shares = np.geomspace(3, 1, 2 * window)
    shares /= shares.sum()
    frame = _tight_frame(shares, window - 1, np.random.default_rng(seed))
    zero_sum = np.linalg.qr(np.ones((window, 1)), mode="complete").Q[:, 1:]
    return 1 / window + SHAPE_GAIN / np.sqrt(window) * frame @ zero_sum.T, shares


def _tight_frame(shares: NDArray[np.float64], size: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Vectors of equal length that have zero mean and unit covariance under `shares`."""
    if size == 1:
        # Equal lengths would leave two points, which any two clusters of sensors resemble.
        return _whitened(np.array([[1.0], [4.0], [0.0], [6.0]]), shares)
    frame = rng.standard_normal((len(shares), size))
    for _ in range(100):
        frame = _whitened(frame / np.linalg.norm(frame, axis=1, keepdims=True), shares)
    return frame


def _whitened(frame: NDArray[np.float64], shares: NDArray[np.float64]) -> NDArray[np.float64]:
    centred = frame - shares @ frame
    return centred @ np.linalg.inv(np.linalg.cholesky((centred.T * shares) @ centred)).T
