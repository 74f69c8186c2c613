"""The threshold over a ring buffer, at a cost per sample that does not grow with the buffer.

The default kernel sees a sample only as a multiple of the threshold. With magnitudes counted in bins of
equal ratio, and thresholds on the same grid, the tails at any threshold are therefore one product of the
counts with a fixed table. The counts are exact, so no rounding builds up, and the last answer is nearly
always still right.

Binning moves each sample by at most 0.25%, hence the threshold too, and the root is held between grid points
0.5% apart. Together they keep the answer within 0.75% of `learn`, whatever the samples.
"""

import functools
import math

import numpy as np

from hushwire.arrays import Floats
from hushwire.threshold import kde
from hushwire.threshold.batch import LOG_LARGEST, LOG_SMALLEST, Method, check_method, learn
from hushwire.threshold.channels import Channel, channel_for
from hushwire.threshold.ring import Ring

_STEP = 0.005
_FAR_BINS = math.ceil(math.log(kde.MAX_RATIO) / _STEP)
_NEAR_BINS = math.ceil(math.log(50) / _STEP)
# Bin b holds magnitudes near exp(_ORIGIN + b · _STEP), with room for the kernel below the smallest float.
_ORIGIN = math.log(math.ulp(0)) - _NEAR_BINS * _STEP
_LOWEST = round((LOG_SMALLEST - _ORIGIN) / _STEP)
_HIGHEST = round((LOG_LARGEST - _ORIGIN) / _STEP)


class Learner:
    """`learn` over the last `size` samples, with the same options.

    The default method takes a few microseconds a sample at any size. "paper" and "erm" are solved afresh
    each time, as the paper does.
    """

    def __init__(
        self,
        size: int,
        *,
        sensors: int = 2,
        capacity: int = 1,
        budget: float | None = None,
        method: Method = "default",
    ) -> None:
        check_method(method)
        self.ring = Ring(size)
        self._method = method
        self._channel = channel_for(sensors, capacity, budget)
        self._options = sensors, capacity, budget
        self._counts, self._first = np.zeros(0), 0
        """The bins from `_first` on. They grow to span the samples: every float's would take 2 MB."""
        self._held = self._nonzero = 0
        self._top = self._cell = _LOWEST
        self._kernel_for = 0, 0.0

    def update(self, x: float) -> float:
        """Add a sample, drop the oldest if the buffer is full, and return the threshold."""
        self.add(x)
        return self._solve(self._channel, *self._options)

    def add(self, x: float) -> None:
        """Add a sample, and drop the oldest if the buffer is full."""
        dropped = self.ring.add(x)
        if x:
            self._count(x)
        if dropped is None:
            self._held += 1
        elif dropped:
            self._forget(dropped)

    def threshold(self, *, sensors: int = 2, capacity: int = 1, budget: float | None = None) -> float:
        """The threshold of the same samples under other options. It is zero while there are none."""
        return self._solve(channel_for(sensors, capacity, budget), sensors, capacity, budget)

    def _solve(self, channel: Channel, sensors: int, capacity: int, budget: float | None) -> float:
        if not self._held:
            return 0.0
        if self._method != "default":
            samples = self.ring.values()
            return learn(samples, sensors=sensors, capacity=capacity, budget=budget, method=self._method)
        self._pressure = channel.pressure
        if self._kernel_for != (wanted := (self._held, channel.smoothing)):
            self._kernel_for = wanted
            self._below, self._kernel = _kernel(kde.relative_bandwidth(*wanted))
        share = self._nonzero / self._held
        if self._pressure(share, share * kde.MAX_RATIO**2) <= 0:
            return 0.0
        narrow, wide = self._pressures(self._cell)
        if not narrow > 0 >= wide:
            narrow, wide = self._move(upward=wide > 0)
        inside = narrow / (narrow - wide) if narrow > 0 >= wide else 0.0
        return math.exp(_ORIGIN + (self._cell + inside) * _STEP)

    def _count(self, x: float) -> None:
        index = _bin(x)
        if not 0 <= index - self._first < len(self._counts):
            self._grow(index)
        self._counts[index - self._first] += 1
        self._nonzero += 1
        if index > self._top:
            self._top = index

    def _forget(self, x: float) -> None:
        index = _bin(x)
        self._counts[place := index - self._first] -= 1
        self._nonzero -= 1
        if index == self._top and not self._counts[place]:
            self._top = self._occupied_below(place)

    def _grow(self, index: int) -> None:
        first = self._first if len(self._counts) else index
        before = max(first - (index - _NEAR_BINS), 0)
        after = max(index + _NEAR_BINS - (first + len(self._counts)), 0)
        self._counts, self._first = np.pad(self._counts, (before, after)), first - before

    def _occupied_below(self, place: int) -> int:
        """The highest bin with a sample, among those before this place in the counts."""
        for start in (max(place - _NEAR_BINS, 0), 0) if self._nonzero else ():
            if (occupied := (self._counts[start:place] > 0).nonzero()[0]).size:
                return self._first + start + int(occupied[-1])
        return _LOWEST

    def _pressures(self, cell: int) -> tuple[float, float]:
        """The channel's pressure at both ends of a cell of the grid."""
        start = cell - self._below - self._first
        start, skipped = (start, 0) if start >= 0 else (0, -start)
        counts = self._counts[start : self._top + 1 - self._first]
        kernel = self._kernel[skipped : skipped + len(counts)]
        sums = counts[: len(kernel)].dot(kernel)
        if len(counts) > len(kernel):
            sums += counts[len(kernel) :].sum() * self._kernel[-1]
        share, energy, next_share, next_energy = sums.tolist()
        held, pressure = self._held, self._pressure
        return pressure(share / held, energy / held), pressure(next_share / held, next_energy / held)

    def _move(self, *, upward: bool) -> tuple[float, float]:
        """Find the root's cell, by strides that double until they pass it and then by halving."""
        low, high = (self._cell + 1, _HIGHEST) if upward else (_LOWEST, self._cell - 1)
        stride = 0
        while True:
            middle = (low + high) // 2
            self._cell = min(low + stride, middle) if upward else max(high - stride, middle, _LOWEST)
            narrow, wide = self._pressures(self._cell)
            if narrow > 0 >= wide or low >= high:
                return narrow, wide
            low, high = (self._cell + 1, high) if wide > 0 else (low, self._cell - 1)
            stride = 2 * stride + 1


def _bin(x: float) -> int:
    return round((math.log(abs(x)) - _ORIGIN) / _STEP)


@functools.lru_cache(maxsize=4)
def _kernel(width: float) -> tuple[int, Floats]:
    """How many bins below a cell matter, and from there up, each bin's tails at the cell's two ends."""
    lowest_ratio = 1 - kde.REACH * width
    below = min(math.ceil(-math.log(lowest_ratio) / _STEP), _NEAR_BINS) if lowest_ratio > 0 else _NEAR_BINS
    ratios = np.minimum(np.exp(np.arange(-below - 1, _FAR_BINS + 2) * _STEP), kde.MAX_RATIO)
    share, energy = kde.tails(ratios, width)
    return below, np.column_stack([share[1:], energy[1:], share[:-1], energy[:-1]])
