"""Which columns of a table tell the time, and when each row was taken."""

from dataclasses import dataclass

import numpy as np

from hushwire.tables import names, times
from hushwire.tables.numbers import Cells, Column
from hushwire.tables.times import DateOrder, Seconds

_SAMPLE_ROWS = 15
_LARGEST_TIME = 1e20
_FEWEST_COUNTED_ROWS = 4


@dataclass(frozen=True)
class Clock:
    """Each row's time as written (`labels`) and in `seconds`, which count from 1970 if `dated`.

    `seconds` is NaN where the time cannot be read, and None if the rows have only an order.
    """

    columns: list[Column]
    name: str | None
    labels: Cells
    seconds: Seconds | None = None
    dated: bool = False


def find_clock(columns: list[Column], order: DateOrder | None, notes: list[str]) -> Clock:
    """Written dates and times first, then numbers under a time's name, then anything that labels the rows."""
    if clock := _written(columns, order, notes) or _calendar(columns) or _numeric(columns, order, notes):
        return clock
    for column in columns:
        if (names.is_only_time(column.title) and names.is_time(column.title)) or counts_rows(columns, column):
            return Clock([column], column.title, column.cells)
    return Clock([], None, np.arange(len(columns[0].cells)).astype(str).astype(object))


def counts_rows(columns: list[Column], column: Column) -> bool:
    """Whether the column is named as a row number and runs like one, or has no name and counts by ones."""
    if names.is_record_number(column.title):
        return not (column.values % 1 > 0).any() and not column.is_text()
    if len(columns) == 1 or not names.is_row_number(column.title):
        return False
    steps = np.diff(column.values)
    if not any(each.title for each in columns):
        return len(steps) >= _FEWEST_COUNTED_ROWS and column.cells[0].isdigit() and (steps == 1).mean() > 0.9
    return bool((steps % 1 == 0).all() and ((steps > 0).all() or (steps < 0).all()))


def tells_time(name: str, values: Seconds) -> bool:
    """Whether numbers are times: by their name alone, or by their name or size and by running one way."""
    if names.is_only_time(name):
        return True
    known = values[~np.isnan(values)]
    steps = np.sign(np.diff(known))
    if not steps.any() or abs(steps.sum()) < 0.8 * abs(steps).sum():
        return False
    like_unix = any(1e9 < known.min() / per_s < known.max() / per_s < 2.2e9 for per_s in (1, 1e3, 1e9))
    return names.is_time(name) or names.is_elapsed(name) or (like_unix and not names.quantity(name))


def _written(columns: list[Column], order: DateOrder | None, notes: list[str]) -> Clock | None:
    found: dict[tuple[bool, bool], Column] = {}
    for column in sorted(columns, key=lambda column: not names.is_time(column.title)):
        sample = column.cells[:: max(1, len(columns[0].cells) // _SAMPLE_ROWS)]
        if kinds := [times.parts(cell) for cell in sample if cell]:
            found.setdefault(max(sorted(set(kinds)), key=kinds.count), column)
    both, date, clock = found.get((True, True)), found.get((True, False)), found.get((False, True))
    if date and not clock and not both:  # a time of day that cannot be read must not pass for a sensor's name
        clock = next(
            (
                each
                for each in columns
                if each is not date and names.is_time(each.title) and each.is_text() and ":" in each.cells[0]
            ),
            None,
        )
    if not (used := [both] if both else [each for each in (date, clock) if each]):
        return None
    labels = (
        used[0].cells
        if len(used) == 1
        else np.frompyfunc(str.strip, 1, 1)(used[0].cells + " " + used[1].cells)
    )
    seconds = times.read_times(labels, order, notes)
    name = used[0].title if len(used) == 1 and used[0].title else "time"
    return Clock(used, name, labels, None if np.isnan(seconds).all() else seconds, used != [clock])


def _calendar(columns: list[Column]) -> Clock | None:
    """Columns named year, month and day, and perhaps hour, minute and second."""
    parts = ("year", "month", "day", "hour", "minute", "second")
    named = {column.title.casefold(): column for column in columns if column.title.casefold() in parts}
    if not {*parts[:3]} <= named.keys():
        return None
    seconds = times.read_times(
        named["year"].cells + "-" + named["month"].cells + "-" + named["day"].cells, None, []
    )
    for part, part_s in zip(parts[3:], (3600, 60, 1), strict=True):
        seconds += named[part].values * part_s if part in named else 0
    if np.isnan(seconds).any():
        return None
    return Clock([*named.values()], "time", np.array(times.iso_labels(seconds, False), object), seconds, True)


def _numeric(columns: list[Column], order: DateOrder | None, notes: list[str]) -> Clock | None:
    for column in columns if len(columns) > 1 else []:
        if column is not columns[0] and not (names.is_time(column.title) or names.is_elapsed(column.title)):
            continue
        values = np.where(abs(column.values) > _LARGEST_TIME, np.nan, column.values)
        if np.isnan(values).all() or not tells_time(column.title, values):
            continue
        name = column.title or "time"
        if np.nanmin(values) > 1900_00_00 and np.nanmax(values) < 2100_00_00 and "date" in names.words(name):
            return Clock([column], name, column.cells, times.read_times(column.cells, order, notes), True)
        unit = column.suffixes[0] or column.unit
        return Clock([column], name, column.cells, *times.numeric_times(values, name, unit, notes))
    return None
