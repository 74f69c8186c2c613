"""From the times in a query to the times that an answer covers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Annotated

from fastapi import Depends, Query
from pydantic import BeforeValidator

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
        self, clocks: Callable[[float, float], Sequence[Clock]], step_s: float | None, count: int | None
    ) -> Grid:
        """Times a step apart, on the `clocks` of a range.

        With no start, the `count` that lead up to the end, or else all of them.
        """
        last = [clock for clock in clocks(self.end_s, self.end_s) if clock.start_s <= self.end_s][-1:]
        if not last:
            return Grid([])
        # The slack that lets a printed time name its slot must not reach into the next one to come.
        last_slot = min(last[0].last_slot(self.end_s), int((self.now - last[0].origin_s) // last[0].period_s))
        end_s, start_s = last[0].time_s(last_slot), self.start_s
        if start_s is not None or count is None:
            return Grid.over(clocks(max(start_s or 0, 0), end_s), start_s or 0, end_s, step_s)
        start_s = last[0].time_s(last_slot - (count - 1) * last[0].stride(step_s))
        grid = Grid.over(clocks(max(start_s, 0), end_s), start_s, end_s, step_s)
        return grid.split(max(len(grid) - count, 0))[1]


def _unambiguous(text: str) -> str | datetime:
    """pydantic reads any number as Unix time, even 20270103, and knows only ISO 8601's extended form."""
    if re.fullmatch(r"\d{8}(T.*)?", text):
        return datetime.fromisoformat(text)
    if re.fullmatch(r"[-+.\deE]+", text) and not re.fullmatch(r"0|(\d{10}|\d{13})(\.\d+)?|\d+-\d+-\d+", text):
        raise ValueError("give a time in ISO 8601, such as 2027-01-03 or 2027-01-03T09:30:00Z")
    return text


Moment = Annotated[datetime, BeforeValidator(_unambiguous)]


def time_range(start: datetime | None, end: datetime | None, now: float, zone: tzinfo = UTC) -> TimeRange:
    """A time that names no zone is in `zone`."""
    start_s, end_s = (t.replace(tzinfo=t.tzinfo or zone).timestamp() if t else None for t in (start, end))
    if start_s is not None and end_s is not None and start_s > end_s:
        raise InputError("start is after end")
    return TimeRange(start_s, now if end_s is None else min(end_s, now), now)


async def _time_range(
    backend: TheBackend,
    start: Annotated[Moment | None, Query(description="ISO 8601, included. UTC if it has no zone.")] = None,
    end: Annotated[Moment | None, Query(description="Likewise. Now, by default and at the latest.")] = None,
) -> TimeRange:
    return time_range(start, end, backend.clock())


TheTimeRange = Annotated[TimeRange, Depends(_time_range)]
