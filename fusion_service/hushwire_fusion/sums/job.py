"""A closed window waiting to be solved, and its answer."""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hushwire.protocol.sums import SUM_BYTES

_HEADER = struct.Struct("<qBIBdd")


@dataclass(frozen=True, eq=False)
class Job:
    """All that the estimate of one window depends on."""

    window: int
    payloads: bytes
    """The sums, end to end."""
    rows: NDArray[np.float64]
    """The rows of weights in use, one column a slot."""
    counts: NDArray[np.int64]
    """How many sensors had each row."""
    recent_levels: NDArray[np.float64]
    """The means of the windows just before, oldest first."""
    offset_stderr: float = 0.0
    """The standard error of the level against which sensors measured their offsets."""
    hopeless_spread: float = 0.0
    """Sums that are spread less than this have lately shown no shape, so none is looked for."""

    @property
    def packets(self) -> int:
        return len(self.payloads) // SUM_BYTES

    @property
    def expected(self) -> int:
        return int(self.counts.sum())

    @property
    def gain(self) -> float:
        """What the sums average for a flat signal of 1; zero if the rows differ too much to reveal a mean."""
        if not self.expected:
            return 1.0
        totals = self.rows.sum(axis=1)
        gain = float(self.counts @ totals) / self.expected
        return gain if self.counts @ (totals - gain) ** 2 < self.expected * gain**2 else 0.0

    def to_bytes(self) -> bytes:
        groups, slots = self.rows.shape
        header = _HEADER.pack(
            self.window, slots, groups, len(self.recent_levels), self.offset_stderr, self.hopeless_spread
        )
        numbers = np.concatenate([self.rows.ravel(), self.counts, self.recent_levels])
        return header + numbers.astype("<f8").tobytes() + self.payloads

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        window, slots, groups, levels, *scales = _HEADER.unpack_from(data)
        numbers = np.frombuffer(data, "<f8", groups * (slots + 1) + levels, _HEADER.size).copy()
        rows, counts, recent_levels = np.split(numbers, [groups * slots, groups * (slots + 1)])
        payloads = bytes(data[_HEADER.size + numbers.nbytes :])
        return cls(
            window, payloads, rows.reshape(groups, slots), counts.astype(np.int64), recent_levels, *scales
        )


@dataclass(frozen=True)
class WindowEstimate:
    """The signal at each slot of a window. If not `trusted`, `reason` says why; the errors still hold."""

    window: int
    values: tuple[float, ...]
    stderr: tuple[float, ...]
    trusted: bool
    reason: str
    packets: int
    expected: int
