"""The threshold for a set of samples, solved afresh."""

import math
import sys
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushwire.arrays import Floats
from hushwire.errors import InputError
from hushwire.threshold import kde
from hushwire.threshold.channels import Budget, Channel, Collision, channel_for

Method = Literal["default", "paper", "erm"]

LOG_SMALLEST = math.log(sys.float_info.min)
LOG_LARGEST = math.log(sys.float_info.max / 2)
_TOLERANCE = 1e-9


def learn(
    samples: ArrayLike,
    *,
    sensors: int = 2,
    capacity: int = 1,
    budget: float | None = None,
    method: Method = "default",
) -> float:
    """The threshold for zero-centred `samples`, of which those with |x| ≥ threshold and x ≠ 0 are sent.

    It minimises the mean squared error of `sensors` sensors on a channel that takes `capacity` packets a
    slot or, if `budget` is given, sends that share of the readings. It is zero when all can be sent.

    `method` says how the density is estimated: "paper" is the symmetric KDE of Vasconcelos and Mitra with
    their bandwidth, "default" is the same with `kde.relative_bandwidth`, and "erm" uses the bare samples.
    """
    channel = channel_for(sensors, capacity, budget)
    check_method(method)
    signed = _vector("samples", samples)
    magnitudes = np.abs(signed)
    if not magnitudes.any():
        return 0.0
    if method == "erm":
        return _erm(magnitudes, channel)
    bandwidth = kde.paper_bandwidth(signed) if method == "paper" else None
    distinct, counts = np.unique(magnitudes, return_counts=True)
    return _smoothed(distinct, counts.astype(float), channel, bandwidth)


def learn_binned(
    magnitudes: ArrayLike,
    counts: ArrayLike,
    *,
    sensors: int = 2,
    capacity: int = 1,
    budget: float | None = None,
) -> float:
    """What `learn` gives when each of `magnitudes` occurs `counts` times, as in pooled summaries.

    Counts may be fractions. Their sum sets the bandwidth, so it should be the number of samples behind them.
    """
    channel = channel_for(sensors, capacity, budget)
    sizes, weights = np.abs(_vector("magnitudes", magnitudes)), _vector("counts", counts)
    if sizes.shape != weights.shape or weights.min() < 0 or not 0 < weights.sum() < math.inf:
        raise InputError("counts must be one for each magnitude, none negative and not all zero")
    sizes, weights = sizes[weights > 0], weights[weights > 0]
    return _smoothed(sizes, weights, channel, None) if sizes.any() else 0.0


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise InputError(f"method must be one of {', '.join(get_args(Method))}, not {method!r}")


def _vector(name: str, values: ArrayLike) -> Floats:
    try:
        vector = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if vector.ndim != 1 or not vector.size:
        raise InputError(f"{name} must be a flat list of at least one number, not of shape {vector.shape}")
    if not (finite := np.isfinite(vector)).all():
        raise InputError(f"{name} must be finite, but item {finite.argmin()} is {vector[finite.argmin()]}")
    return vector


def _smoothed(magnitudes: Floats, counts: Floats, channel: Channel, bandwidth: float | None) -> float:
    """Where the channel's pressure vanishes under the KDE; with no `bandwidth`, the default one."""
    total = float(counts.sum())
    weights = counts / total
    relative = kde.relative_bandwidth(total, channel.smoothing)

    def pressure(log_threshold: float) -> float:
        threshold = math.exp(log_threshold)
        width = min(max(bandwidth / threshold, 1 / kde.MAX_RATIO), kde.MAX_RATIO) if bandwidth else relative
        share, energy = kde.tails(np.minimum(magnitudes, kde.MAX_RATIO * threshold) / threshold, width)
        return channel.pressure(float(weights @ share), float(weights @ energy))

    logs = np.log(magnitudes[magnitudes > 0])
    low = max(float(logs.min()) - math.log(kde.MAX_RATIO), LOG_SMALLEST)
    high = min(float(logs.max()) + math.log(100), LOG_LARGEST)
    return math.exp(_falling_root(pressure, low, high))


def _falling_root(f: Callable[[float], float], low: float, high: float) -> float:
    """Where `f` falls through zero, or −∞ if it starts no higher: bisection, then the Illinois rule."""
    above, below = f(low), f(high)
    if above <= 0:
        return -math.inf
    if below > 0:
        return high
    moved_low = None
    while high - low > _TOLERANCE:
        close = high - low < 0.5
        step = (high - low) * (above / (above - below) if close else 0.5)
        x = min(max(low + step, low + _TOLERANCE / 2), high - _TOLERANCE / 2)
        value = f(x)
        damping = 0.5 if close and moved_low == (value > 0) else 1.0
        moved_low = value > 0
        if moved_low:
            low, above, below = x, value, below * damping
        else:
            high, above, below = x, above * damping, value
    return (low + high) / 2


def _erm(magnitudes: Floats, channel: Channel) -> float:
    """The best of the thresholds that part the samples differently, each taken in the middle of its gap."""
    distinct = np.unique(magnitudes[magnitudes > 0])
    beyond = math.nextafter(distinct[-1], math.inf)
    candidates = np.concatenate([[0.0], distinct[:-1] + np.diff(distinct) / 2, [beyond]])
    if isinstance(channel, Budget):
        shares = _sent(magnitudes, candidates) / magnitudes.size
        return float(candidates[np.argmax(shares <= channel.budget)])
    costs = split_cost(magnitudes / distinct[-1], candidates / distinct[-1], channel)
    return float(candidates[costs.argmin()])


def split_cost(samples: Floats, thresholds: Floats, channel: Collision) -> Floats:
    """The paper's empirical J at each threshold.

    J holds a product of two expectations, so to keep it unbiased one half of the samples estimates the
    energy that is sent and the other half the chance of delivery. A lone sample serves as both.
    """
    magnitudes = np.abs(samples)
    first, second = magnitudes[: max(magnitudes.size // 2, 1)], magnitudes[magnitudes.size // 2 :]
    energies = np.concatenate([[0.0], np.cumsum(np.sort(first)[::-1] ** 2)]) / first.size
    counts, index = np.unique(_sent(second, thresholds), return_inverse=True)
    delivery = np.array([channel.delivery(count / second.size) for count in counts.tolist()])
    costs: Floats = np.mean(magnitudes**2) - energies[_sent(first, thresholds)] * delivery[index]
    return costs


def _sent(magnitudes: Floats, thresholds: Floats) -> NDArray[np.intp]:
    """How many of `magnitudes` each threshold sends."""
    events = np.sort(magnitudes[magnitudes > 0])
    return events.size - np.searchsorted(events, thresholds)
