"""From the times in a query to a range of slots."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Query

from hushwire.errors import InputError
from hushwire.settings import Schedule
from hushwire_fusion.api.backend import TheBackend, TheFleet

_SLACK_SLOTS = 0.01
"""A time that was rounded for printing still names its slot."""


@dataclass(frozen=True)
class TimeRange:
    """Slots from `first` to `last`, both included. `first` is None if the query has no start."""

    schedule: Schedule
    first: int | None
    last: int

    @property
    def dawn(self) -> int:
        """The first slot since 1970, before which nothing is served."""
        return math.ceil(self.schedule.position(0))

    def slots(self, step_s: float | None, earliest: int, count: int) -> range:
        """Those from `earliest` on, a step apart. With no start, the `count` that lead up to the end."""
        step = max(1, round((step_s or 0) / self.schedule.settings.period_s))
        first = self.last - (count - 1) * step if self.first is None else self.first
        skipped_steps = max(0, -((first - max(earliest, self.dawn)) // step))
        return range(first + skipped_steps * step, self.last + 1, step)


async def _time_range(
    fleet: TheFleet,
    backend: TheBackend,
    start: Annotated[datetime | None, Query(description="ISO 8601, included. UTC if it has no zone.")] = None,
    end: Annotated[datetime | None, Query(description="Likewise. Now, by default and at the latest.")] = None,
) -> TimeRange:
    if start and end and _seconds(start) > _seconds(end):
        raise InputError("start is after end")
    position = fleet.schedule.position
    first = math.ceil(position(_seconds(start)) - _SLACK_SLOTS) if start else None
    last = min(position(backend.clock()), position(_seconds(end)) + _SLACK_SLOTS if end else math.inf)
    return TimeRange(fleet.schedule, first, math.floor(last))


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


TheTimeRange = Annotated[TimeRange, Depends(_time_range)]
