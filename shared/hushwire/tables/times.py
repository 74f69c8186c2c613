"""Cells as moments, in seconds since 1970. A time without a zone counts as UTC."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hushwire.tables import names
from hushwire.tables.doubt import Doubt

DateOrder = Literal["dmy", "mdy"]
Seconds = NDArray[np.float64]

DAY_S = 86_400
LONGEST_TIME = 64

_CLOCK = re.compile(
    r"(?:^|[T\s,_]+)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([AaPp])\.?[Mm]\.?)?"
    r" ?(?:[A-Z]{1,5})? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: [A-Z]{3,5})?$"
)
_DATE = re.compile(
    r"(?:[A-Za-z]{3,9},? )?(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\1(?:\d\d){1,2}|\d{8}T\d{4,6}Z?"
    r"|\d\d?\.?[- /]?[A-Za-z]{3,9}\.?[- /,]*(?:\d\d){1,2}|[A-Za-z]{3,9}\.? \d\d?,? \d{4})|\d{4}-\d\d"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "micros"), 1e-6),
    "ns": 1e-9,
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
    **dict.fromkeys(("day", "days"), float(DAY_S)),
}
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_2100 = 73_051


def parts(cell: str) -> tuple[bool, bool]:
    """Whether the cell holds a date, and whether a time of day; neither if it holds anything else."""
    if len(cell) > LONGEST_TIME:
        return False, False
    clock = _CLOCK.search(cell)
    date = cell[: clock.start()] if clock else cell
    if date and not _DATE.fullmatch(date):
        return False, False
    return bool(date), bool(clock)


def read_times(cells: Sequence[str], order: DateOrder | None, notes: list[str]) -> Seconds:
    """Dates, times of day or both; NaN where a cell is none of these.

    01/02/2024 is read in the stated `order`, or else in the one that fits every cell. If both fit and give
    the same step between rows, the one with the shorter span is taken and noted; otherwise we ask.
    """
    try:
        return np.fromiter(map(_iso_s, cells), np.float64, len(cells))
    except ValueError:
        pass
    dates: dict[str, int] = {}
    day, clock_s = np.empty(len(cells), np.intp), np.empty(len(cells))
    for row, cell in enumerate(cells):
        date, clock_s[row] = _date_and_clock(cell)
        day[row] = dates.setdefault(date, len(dates))
    known = ~np.isnan(clock_s)
    if set(dates) == {""}:
        clock_s[known] = np.unwrap(clock_s[known], period=DAY_S)
        return clock_s
    if order is None and all("." in date for date in dates if date):
        order = "dmy"  # nobody writes the month first with points
    orders: list[DateOrder] = [order] if order else ["dmy", "mdy"]
    readings: list[Seconds] = [
        np.array([_midnight_s(date, each) for date in dates])[day] + clock_s for each in orders
    ]
    unread = [np.isnan(reading).sum() for reading in readings]
    if order or unread[0] != unread[1] or np.array_equal(readings[0], readings[1], equal_nan=True):
        return readings[int(np.argmin(unread))]
    doubtful = cells[int(np.nanargmax(abs(readings[0] - readings[1])))]
    if step_s(np.unique(readings[0])) != step_s(np.unique(readings[1])):
        raise Doubt(
            f"{doubtful!r} may have the day or the month first", "dates", "Say which: --dates dmy or mdy"
        )
    month_first = bool(np.ptp(readings[1][known]) < np.ptp(readings[0][known]))
    notes.append(
        f"Took {doubtful!r} to have the {'month' if month_first else 'day'} first; --dates settles it."
    )
    return readings[month_first]


def numeric_times(values: Seconds, name: str, notes: list[str]) -> tuple[Seconds, bool]:
    """A column of numbers as seconds, and whether they count from 1970.

    The unit is the one that the name gives. Otherwise the size tells Unix seconds, milli-, micro- and
    nanoseconds and a spreadsheet's day numbers apart, and anything else is seconds.
    """
    known = values[~np.isnan(values)]
    words = names.words(name).split()
    stated = next((_UNITS_S[word] for word in reversed(words) if word in _UNITS_S), None)
    for unit_s in [stated] if stated else (1.0, 1e-3, 1e-6, 1e-9):
        if known.min() * unit_s > 1e8 and known.max() * unit_s < 1e10:
            return values * unit_s, True
    if stated:
        return values * stated, False
    in_range = known.min() > _SPREADSHEET_1970 and known.max() < _SPREADSHEET_2100
    if in_range and ("date" in words or (known.round(4) != known).any()):
        notes.append(f"Took {name!r} for a spreadsheet's day numbers.")
        return ((values - _SPREADSHEET_1970) * DAY_S).round(3), True
    notes.append(f"Took {name!r} to count seconds.")
    return values, False


def step_s(seconds: Seconds) -> float | None:
    """The usual time from one row to the next, if there is any."""
    gaps = abs(np.diff(seconds[~np.isnan(seconds)]))
    if not gaps.any():
        return None
    # Times that mostly repeat are written more coarsely than the rows were taken.
    step = np.median(gaps[gaps > 0]) * (1 if (gaps > 0).mean() > 0.75 else (gaps > 0).mean())
    return round(float(step), 6) or float(step)


def iso_labels(seconds: Seconds, zoned: bool) -> list[str]:
    """ISO 8601 times, as fine as they need to be."""
    micros = (seconds * 1e6).round().astype(np.int64)
    unit: Literal["s", "us"] = "us" if (micros % 1_000_000).any() else "s"
    moments = micros.astype("datetime64[us]")
    labels: list[str] = np.datetime_as_string(moments, unit, "UTC" if zoned else "naive").tolist()
    return labels


def is_zoned(cell: str) -> bool:
    return bool(re.search(r":\d\d(?:[.,]\d+)? ?(?:Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?)$", cell))


def _iso_s(cell: str) -> float:
    moment = datetime.fromisoformat(cell)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _date_and_clock(cell: str) -> tuple[str, float]:
    """The date as written, and the seconds from its midnight in UTC."""
    if not 0 < len(cell) <= LONGEST_TIME:
        return "", math.nan
    clock = _CLOCK.search(cell)
    if not clock:
        return cell, 0.0
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups()
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    zone_s = int(sign + "1") * (3600 * int(zone_hours) + 60 * int(zone_minutes or 0)) if sign else 0
    seconds = 3600 * hours + 60 * int(minute) + float((second or "0").replace(",", "."))
    return cell[: clock.start()], seconds - zone_s


def _midnight_s(date: str, order: DateOrder) -> float:
    fields = [field for field in re.findall(r"\d+|[a-z]+", date.lower()) if field[:3] not in _WEEKDAYS]
    match fields:
        case [compact] if len(compact) == 8:
            year, month, day = compact[:4], compact[4:6], compact[6:]
        case [year, month] if len(year) == 4:
            day = "1"
        case [year, month, day] if len(year) == 4 and year.isdigit():
            pass
        case [day, month, year]:
            if day.isalpha() or (order == "mdy" and month.isdigit()):
                day, month = month, day
        case _:
            return math.nan
    try:
        century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        return datetime(century + int(year), number, int(day), tzinfo=UTC).timestamp()
    except (ValueError, OverflowError):
        return math.nan
