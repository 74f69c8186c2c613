"""From the times in a query to the times that an answer covers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Query

from hushwire.errors import InputError
from hushwire_fusion.api.backend import TheBackend
from hushwire_fusion.query.grid import Clock, Grid


@dataclass(frozen=True)
class TimeRange:
    """In Unix seconds, with both ends included. `start_s` is None if the query has no start."""

    start_s: float | None
    end_s: float
    now: float

    def grid(
        self, clocks: Callable[[float, float], Sequence[Clock]], step_s: float | None, count: int
    ) -> Grid:
        """Times a step apart, on the `clocks` of a range.

        With no start, the `count` that lead up to the end.
        """
        last = [clock for clock in clocks(self.end_s, self.end_s) if clock.start_s <= self.end_s][-1:]
        if not last:
            return Grid([])
        # The slack that lets a printed time name its slot must not reach into the next one to come.
        last_slot = min(last[0].last_slot(self.end_s), int((self.now - last[0].origin_s) // last[0].period_s))
        end_s, start_s = last[0].time_s(last_slot), self.start_s
        if start_s is None:
            start_s = last[0].time_s(last_slot - (count - 1) * last[0].stride(step_s))
        grid = Grid.over(clocks(max(start_s, 0), end_s), start_s, end_s, step_s)
        return grid.split(max(len(grid) - count, 0))[1] if self.start_s is None else grid


async def _time_range(
    backend: TheBackend,
    start: Annotated[datetime | None, Query(description="ISO 8601, included. UTC if it has no zone.")] = None,
    end: Annotated[datetime | None, Query(description="Likewise. Now, by default and at the latest.")] = None,
) -> TimeRange:
    if start and end and _seconds(start) > _seconds(end):
        raise InputError("start is after end")
    now = backend.clock()
    return TimeRange(_seconds(start) if start else None, min(_seconds(end), now) if end else now, now)


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


TheTimeRange = Annotated[TimeRange, Depends(_time_range)]
