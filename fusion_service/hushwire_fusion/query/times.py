"""Times as ISO 8601 text."""

import functools
from collections.abc import Sequence
from typing import Annotated, Final

import numpy as np
from pydantic import Field

from hushwire.arrays import Floats
from hushwire_fusion.query.grid import Piece
from hushwire_fusion.series import LAST_US

Time = Annotated[str, Field(examples=["2027-01-02T09:30:00Z"], json_schema_extra={"format": "date-time"})]

_UNITS: Final = (("s", 1), ("ms", 1000), ("us", 1_000_000))


def iso_times(times_s: Sequence[float] | Floats, period_s: float) -> list[Time]:
    """In UTC, with the digits that the period needs, so that a fleet's times sort as text."""
    unit, per_s = next((choice for choice in _UNITS if period_s * choice[1] % 1 == 0), _UNITS[-1])
    ticks = np.rint(np.clip(times_s, 0, LAST_US / 1e6) * per_s).astype(np.int64).view(f"datetime64[{unit}]")
    times: list[str] = np.datetime_as_string(ticks, timezone="UTC").tolist()
    return times


@functools.lru_cache(maxsize=4096)  # a fleet's estimates all name slots of its last few heartbeats
def iso_time(time_s: float, period_s: float) -> Time:
    return iso_times([time_s], period_s)[0]


def piece_times(piece: Piece) -> list[Time]:
    clock, slots = piece
    return iso_times(
        clock.origin_s + np.arange(slots.start, slots.stop, slots.step) * clock.period_s, clock.period_s
    )
