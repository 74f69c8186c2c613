"""Instant sources, for trials and the demo: a recording and a made-up signal."""

import functools
import hashlib
import math
import random
import struct
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hushwire.errors import InputError
from hushwire_agent.sources.errors import ReadError
from hushwire_agent.sources.feeds import Feeds
from hushwire_agent.sources.source import Calibrated, Reader

if TYPE_CHECKING:
    from hushwire.tables import Recording

# Cycles in one `period_slots`, and size. The ratios are irrational, so the signal never repeats.
_WAVES = ((1.0, 0.7), (1 / math.pi, 0.4), (math.e, 0.2), (math.e**2, 0.06), (math.e**3, 0.015))

_ADVICE = {
    "missing": "Correct it, or if it means no reading, list it in missing",
    "period_s": "Set a longer period_s",
    "decimal": 'Set decimal to "." or ","',
    "dates": 'Set dates to "dmy", "mdy" or "ymd"',
}


class Csv(Calibrated):
    """One column of a recording: a row a slot from the first read on, and round again at the end."""

    kind: Literal["csv"] = "csv"
    path: Path
    column: str | None = None
    missing: tuple[float | str, ...] = ()
    period_s: float | None = Field(default=None, gt=0)
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None

    def reader(self, feeds: Feeds) -> Reader:
        values = self._values()
        first_slot: int | None = None

        def read(slot: int) -> float:
            nonlocal first_slot
            if first_slot is None:
                first_slot = slot
            value = float(values[(slot - first_slot) % len(values)])
            if math.isnan(value):
                raise ReadError("the recording has no value here")
            return value

        return read

    def _values(self) -> NDArray[np.float64]:
        # These need the files extra, which an agent on real sensors does without.
        from hushwire.tables import Doubt, read_recording

        options = {key: getattr(self, key) for key in ("missing", "period_s", "decimal", "dates")}
        fleet = _fleet_in(self.path, **options)
        if fleet is not None and self.column in fleet.names:
            return fleet.values[:, fleet.names.index(self.column)]
        columns = None if self.column is None else [self.column]
        try:
            own = read_recording(self.path, columns=columns, **options)
        except Doubt as doubt:
            raise InputError(doubt.advising(_ADVICE[doubt.option])) from doubt
        if len(own.names) > 1:
            raise InputError(f"{self.path}: set column to one of {', '.join(own.names)}")
        return own.values[:, 0]


@functools.lru_cache(maxsize=4)
def _fleet_in(path: Path, **options: Any) -> "Recording | None":
    """The whole file, parsed once for all its sensors. None if it can only be read a column at a time."""
    from hushwire.tables import read_recording

    try:
        return read_recording(path, **options)
    except InputError:
        return None


class Synthetic(Calibrated):
    """A smooth signal that sensors with one `seed` share, plus each one's own offset and noise."""

    kind: Literal["synthetic"] = "synthetic"
    seed: int = 0
    sensor_seed: int | None = None
    level: float = 20.0
    amplitude: float = Field(default=3.0, ge=0)
    period_slots: float = Field(default=600.0, ge=1)
    spread: float = Field(default=0.5, ge=0)
    noise: float = Field(default=0.02, ge=0)

    def reader(self, feeds: Feeds) -> Reader:
        shared = random.Random(self.seed)
        waves = [
            (math.tau * cycles / self.period_slots, shared.uniform(0, math.tau), self.amplitude * size)
            for cycles, size in _WAVES
        ]
        sensor_seed = random.SystemRandom().getrandbits(64) if self.sensor_seed is None else self.sensor_seed
        own = f"{self.seed} {sensor_seed}"
        level = self.level + self.spread * _normal_for(own)

        def read(slot: int) -> float:
            signal = sum(size * math.sin(rate * slot + phase) for rate, phase, size in waves)
            return level + signal + self.noise * _normal_for(f"{own} {slot}")

        return read


def _normal_for(key: str) -> float:
    """A standard normal draw (Box–Muller) that depends on `key` alone, so slots can be read in any order."""
    radius, angle = struct.unpack("<II", hashlib.blake2s(key.encode(), digest_size=8).digest())
    return math.sqrt(-2 * math.log((radius + 1) / 2**32)) * math.cos(math.tau * angle / 2**32)
