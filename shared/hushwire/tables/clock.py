"""Which columns of a table tell the time, and when each row was taken."""

from dataclasses import dataclass

import numpy as np

from hushwire.tables import names, times
from hushwire.tables.grid import Grid
from hushwire.tables.numbers import read_numbers
from hushwire.tables.times import DateOrder, Seconds

_SAMPLE_ROWS = 15
_LARGEST_TIME = 1e20


@dataclass(frozen=True)
class Clock:
    """Each row's time as written (`labels`) and in `seconds`, which count from 1970 if `dated`.

    `seconds` is NaN where the time cannot be read, and None if the rows have only an order.
    """

    columns: list[int]
    name: str | None
    labels: list[str]
    seconds: Seconds | None = None
    dated: bool = False


def find_clock(grid: Grid, order: DateOrder | None, notes: list[str]) -> Clock:
    """Written dates and times first, then numbers under a time's name, then row numbers."""
    return (
        _written(grid, order, notes)
        or _calendar(grid)
        or _numeric(grid, order, notes)
        or _ordinal(grid)
        or Clock([], None, [str(row) for row in range(len(grid.cells))])
    )


def counts_rows(grid: Grid, column: int) -> bool:
    """Whether the column is named as a row number and runs like one."""
    if not names.is_row_number(grid.header[column]) or not any(grid.header) or grid.header[column].isdigit():
        return False
    steps = np.diff(read_numbers(grid.cells[:, column], grid.decimal).values)
    return len(grid.header) > 1 and bool((steps % 1 == 0).all() and ((steps > 0).all() or (steps < 0).all()))


def tells_time(name: str, values: Seconds) -> bool:
    """Whether numbers are times: by their name alone, or by their name or size and by running one way."""
    if names.is_only_time(name):
        return True
    known = values[~np.isnan(values)]
    steps = np.sign(np.diff(known))
    if not steps.any() or abs(steps.sum()) < 0.8 * abs(steps).sum():
        return False
    like_unix = any(1e9 < known.min() / per_s < known.max() / per_s < 2.2e9 for per_s in (1, 1000))
    return names.is_time(name) or names.is_elapsed(name) or like_unix


def _written(grid: Grid, order: DateOrder | None, notes: list[str]) -> Clock | None:
    sample = grid.cells[:: max(1, len(grid.cells) // _SAMPLE_ROWS)]
    found: dict[tuple[bool, bool], int] = {}
    for column in sorted(range(len(grid.header)), key=lambda column: not names.is_time(grid.header[column])):
        kinds = [times.parts(cell) for cell in sample[:, column].tolist() if cell]
        if kinds:
            found.setdefault(max(sorted(set(kinds)), key=kinds.count), column)
    both, date, clock = found.get((True, True)), found.get((True, False)), found.get((False, True))
    if both is None and date is not None and clock is not None:
        columns, name = [date, clock], "time"
        labels = np.strings.strip(grid.cells[:, date] + " " + grid.cells[:, clock]).tolist()
    elif columns := [column for column in (both, date, clock) if column is not None][:1]:
        name, labels = grid.header[columns[0]] or "time", grid.cells[:, columns[0]].tolist()
    else:
        return None
    seconds = times.read_times(labels, order, notes)
    return Clock(columns, name, labels, None if np.isnan(seconds).all() else seconds, columns != [clock])


def _calendar(grid: Grid) -> Clock | None:
    """Columns named year, month and day, and perhaps hour, minute and second."""
    named = {name.casefold(): column for column, name in enumerate(grid.header)}
    if not {"year", "month", "day"} <= named.keys():
        return None
    columns = [named[part] for part in ("year", "month", "day", "hour", "minute", "second") if part in named]
    year, month, day, *clock = (grid.cells[:, column] for column in columns)
    seconds = times.read_times((year + "/" + month + "/" + day).tolist(), "dmy", [])
    for part, part_s in zip(clock, (3600, 60, 1), strict=False):
        seconds += read_numbers(part, grid.decimal).values * part_s
    if np.isnan(seconds).any():
        return None
    return Clock(columns, "time", times.iso_labels(seconds, zoned=False), seconds, dated=True)


def _numeric(grid: Grid, order: DateOrder | None, notes: list[str]) -> Clock | None:
    for column, name in enumerate(grid.header):
        if column and not (names.is_time(name) or names.is_elapsed(name)):
            continue
        values = read_numbers(grid.cells[:, column], grid.decimal).values
        values[abs(values) > _LARGEST_TIME] = np.nan
        if len(grid.header) == 1 or np.isnan(values).all() or not tells_time(name, values):
            continue
        name = name or "time"
        labels = grid.cells[:, column].tolist()
        if np.nanmin(values) > 1900_00_00 and np.nanmax(values) < 2100_00_00 and "date" in names.words(name):
            return Clock([column], name, labels, times.read_times(labels, order, notes), dated=True)
        return Clock([column], name, labels, *times.numeric_times(values, name, notes))
    return None


def _ordinal(grid: Grid) -> Clock | None:
    """A column that labels the rows and tells no time."""
    for column, name in enumerate(grid.header):
        if (names.is_only_time(name) and names.is_time(name)) or counts_rows(grid, column):
            return Clock([column], name, grid.cells[:, column].tolist())
    return None
