"""Slots as ISO 8601 times."""

from collections.abc import Sequence
from typing import Annotated, Final

import numpy as np
from pydantic import Field

from hushwire.settings import Schedule

Time = Annotated[str, Field(examples=["2027-01-02T09:30:00Z"], json_schema_extra={"format": "date-time"})]

_LAST_S = 253_402_300_799  # the end of the year 9999
_UNITS: Final = (("s", 1), ("ms", 1000), ("us", 1_000_000))


def iso_times(schedule: Schedule, slots: Sequence[int]) -> list[Time]:
    """In UTC. All of a fleet's times have the digits that its period needs, so they sort as text."""
    period_s = schedule.settings.period_s
    unit, per_s = next((choice for choice in _UNITS if period_s * choice[1] % 1 == 0), _UNITS[-1])
    seconds = np.clip(schedule.origin_s + np.array(slots, dtype=float) * period_s, 0, _LAST_S)
    ticks = np.rint(seconds * per_s).astype(np.int64).view(f"datetime64[{unit}]")
    times: list[str] = np.datetime_as_string(ticks, timezone="UTC").tolist()
    return times


def iso_time(schedule: Schedule, slot: int) -> Time:
    return iso_times(schedule, [slot])[0]
