"""Cutting time into the intervals of a report, by the clock and calendar of a time zone.

Times are whole seconds of Unix time, and an interval includes its start but not its end.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import count

EVERY_PATTERN = r"^[1-9][0-9]{0,7}(s|m|h|d|w|mo)$"

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "mo": 31 * 86_400}
_HOUR_S, _DAY_S = _UNITS_S["h"], _UNITS_S["d"]
LONGEST_S = 12 * _UNITS_S["mo"]


class Intervals:
    """`every` matches `EVERY_PATTERN`. Multiples count from the local start of 1970, or its first Monday."""

    def __init__(self, every: str, zone: tzinfo) -> None:
        self._unit, self._zone = every.lstrip("0123456789"), zone
        self._count = int(every.removesuffix(self._unit))
        self.length_s = self._count * _UNITS_S[self._unit]

    def edges(self, time_s: int) -> Iterator[int]:
        """The start of the interval that holds this time, and of all that follow."""
        found = self._by_calendar(time_s) if self._unit in ("d", "w", "mo") else self._by_clock(time_s)
        last_s = next(found)
        for edge_s in found:
            if edge_s > max(time_s, last_s):  # a day that a zone skipped has no length
                yield last_s
            last_s = edge_s

    def text(self, time_s: int) -> str:
        return datetime.fromtimestamp(time_s, self._zone).isoformat().replace("+00:00", "Z")

    def _by_calendar(self, time_s: int) -> Iterator[int]:
        today = datetime.fromtimestamp(time_s, self._zone).date()
        if self._unit == "mo":
            month = 12 * (today.year - 1970) + today.month - 1
            months = count(month - month % self._count, self._count)
            days = (date(1970 + each // 12, each % 12 + 1, 1) for each in months)
        else:
            first, step = date(1970, 1, 5 if self._unit == "w" else 1), self.length_s // _DAY_S
            days = (first + timedelta(each) for each in count((today - first).days // step * step, step))
        return (int(datetime.combine(day, time(), self._zone).timestamp()) for day in days)

    def _by_clock(self, time_s: int) -> Iterator[int]:
        """From one interval earlier, and from before any change of the clocks that may have stretched it."""
        step_s = self.length_s
        time_s -= step_s
        if self._offset_s(time_s - 2 * _HOUR_S) != self._offset_s(time_s + step_s):
            time_s -= 2 * _HOUR_S
        while True:
            offset_s = self._offset_s(time_s)
            next_s = time_s + step_s - (time_s + offset_s) % step_s
            if self._offset_s(next_s) != offset_s:
                next_s = self._change_s(time_s, next_s)
                number, within_s = divmod(next_s + self._offset_s(next_s), step_s)
                # An hour that comes twice is two intervals, but only makes a longer interval longer.
                if number == (time_s + offset_s) // step_s and (within_s or step_s > _HOUR_S):
                    time_s = next_s
                    continue
            yield (time_s := next_s)

    def _change_s(self, after_s: int, up_to_s: int) -> int:
        """The first second with another offset from UTC."""
        seconds, offset_s = range(after_s, up_to_s), self._offset_s(after_s)
        return after_s + bisect_left(seconds, True, key=lambda second: self._offset_s(second) != offset_s)

    def _offset_s(self, time_s: int) -> int:
        offset = datetime.fromtimestamp(time_s, self._zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0
