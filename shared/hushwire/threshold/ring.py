"""The latest samples of one sensor."""

import math
from array import array

import numpy as np

from hushwire.arrays import Floats
from hushwire.errors import InputError

MAX_SIZE = 10_000_000


class Ring:
    """Keeps the last `size` finite numbers, at eight bytes each."""

    __slots__ = ("_oldest", "_samples", "size")

    def __init__(self, size: int) -> None:
        if not isinstance(size, int | np.integer) or not 1 <= size <= MAX_SIZE:
            raise InputError(f"size must be a whole number from 1 to {MAX_SIZE:,}, not {size!r}")
        self.size = int(size)
        self._samples = array("d")
        self._oldest = 0

    def __len__(self) -> int:
        return len(self._samples)

    def add(self, x: float) -> float | None:
        """Store `x`, and return the sample that it pushed out, if any. A refused `x` changes nothing."""
        try:
            finite = math.isfinite(x)
        except (TypeError, OverflowError):
            finite = False
        if not finite:
            raise InputError(f"a sample must be a finite number, not {x!r}")
        samples, oldest = self._samples, self._oldest
        if len(samples) < self.size:
            samples.append(x)
            return None
        dropped, samples[oldest] = samples[oldest], x
        self._oldest = (oldest + 1) % self.size
        return dropped

    def values(self) -> Floats:
        """A copy of the samples, oldest first."""
        return np.frombuffer(self._samples[self._oldest :] + self._samples[: self._oldest])
