"""Cells as moments, in seconds since 1970. A time without a zone counts as UTC."""

import functools
import re
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushwire.tables import names
from hushwire.tables.doubt import Doubt
from hushwire.tables.numbers import Cells

DateOrder = Literal["dmy", "mdy", "ymd"]
Seconds = NDArray[np.float64]

DAY_S = 86_400
LONGEST_TIME = 64

# A cell's shape has 0 for each digit, so that a column has few shapes, and each gives one strptime format.
_SHAPE = str.maketrans("123456789", "000000000")
_CLOCK = re.compile(
    r"(?:^|(?<=[T\s,_-]))(\d\d?):(\d\d?)(?::(\d\d?(?:[.,]\d+)?))? ?(?:([AaPp])\.?[Mm]\.?)?"
    r" ?(?:[A-Z]{1,5}|Uhr)? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: [A-Z]{3,5})?(?=(?: \d{4})?$)"
)
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_DATE = re.compile(
    r"(?i)(?:[a-z]{3,9},? )?(?:0000[-/.]00?[-/.]00?|00?([-/.])00?\1(?:00){1,2}|0000-00|0{8}(?=[T _])"
    r"|00?\.?[- /]?%b[a-z]*\.?[- /,]*(?:00){1,2}|%b[a-z]*\.? +00?,? +0000|0{8}T0{4,6}Z?)[T\s,_-]*"
)
_FIELDS = {"d": "the day", "m": "the month", "y": "the year"}
_ISO = re.compile(r"0000-00-00(?:[T ]00:00(?::00(?:\.0+)?)? ?(?:Z|[+-]00(?::?00)?)?)?|0{8}(?:T0{4,6}Z?)?")
_UNITS_S = {
    "s|secs?|seconds?": 1.0,
    "ms|millis|milliseconds": 1e-3,
    "us|μs|micros": 1e-6,
    "ns": 1e-9,
    "min|minutes?": 60.0,
    "h|hours?": 3600.0,
    "days?": 86_400.0,
}
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_2100 = 73_051


def parts(cell: str) -> tuple[bool, bool]:
    """Whether the cell holds a date, and whether a time of day; neither if it holds anything else."""
    form, start, end = _layout(cell[:LONGEST_TIME].translate(_SHAPE), "dmy")
    return bool(form), end > start


def read_times(cells: Cells, order: DateOrder | None, notes: list[str]) -> Seconds:
    """Dates, times of day or both; NaN where a cell is none of these."""
    rows, unique = pd.factorize(cells)
    sample = np.concatenate([unique[:2000], unique[2000 :: len(unique) // 500 + 1]])
    seconds = _parse(unique, _order(sample, order, notes))[rows]
    known = ~np.isnan(seconds)
    if known.any() and parts(cells[known.argmax()]) == (False, True):
        seconds[known] = np.unwrap(seconds[known], period=DAY_S)
    return seconds


def _order(cells: Cells, stated: DateOrder | None, notes: list[str]) -> DateOrder:
    """How to read 01/02/24: as `stated`, or else in the order that fits most cells.

    If several fit and give the same step between rows, the shortest span is taken and noted; otherwise we
    ask. A rare order (the year first, or the month first with points) counts only if it halves the span.
    """
    unclear = [found for cell in cells if (found := re.match(r"\D*\d\d?([-/.])\d\d?\1\d\d", cell))]
    if not unclear:
        return stated or "dmy"
    read: dict[DateOrder, Seconds] = {order: _parse(cells, order) for order in get_args(DateOrder)}
    count = {order: np.isfinite(seconds).sum() for order, seconds in read.items()}
    if stated and 2 * count[stated] >= max(count.values()):
        return stated
    span = {order: float(np.nansum(abs(np.diff(seconds)))) for order, seconds in read.items()}
    steps = {order: step_s(np.unique(seconds)) for order, seconds in read.items()}
    most = max(count["dmy"], count["mdy"], count["ymd"] * 0.5)
    fits = [order for order in read if count[order] >= most]
    rare = ("mdy", "ymd") if unclear[0][1] == "." else ("ymd",)
    if "mdy" in rare and "dmy" in fits and steps["mdy"] != steps["dmy"]:
        span["mdy"] = np.inf
    usual_span = min((span[order] for order in fits if order not in rare), default=np.inf)
    fits = [order for order in fits if order not in rare or 2 * span[order] < usual_span]
    differs = np.nan_to_num(abs(read[fits[0]] - read[fits[-1]]))
    example, options = cells[differs.argmax()], " or ".join(f"--dates {order}" for order in fits)
    if stated:
        raise Doubt(f"most dates are not in the order {stated}", "dates", f"Use {options}")
    if len({steps[order] for order in fits}) > 1:
        firsts = " or ".join(_FIELDS[order[0]] for order in fits)
        raise Doubt(f"{example!r} may have {firsts} first", "dates", f"Say which: {options}")
    best = min(fits, key=span.__getitem__)
    if differs.any():
        notes.append(f"Took {example!r} to have {_FIELDS[best[0]]} first; --dates settles it.")
    return best


def _parse(cells: Cells, order: DateOrder) -> Seconds:
    seconds = np.full(len(cells), np.nan)
    shapes = pd.Series([cell[:LONGEST_TIME].translate(_SHAPE) for cell in cells], dtype=object)
    for shape, rows in shapes.groupby(shapes, sort=False).indices.items():
        if _ISO.fullmatch(str(shape)):
            seconds[rows] = _since_1970(cells[rows].tolist(), "ISO8601")
        form, start, end = _layout(shape, order)
        rest = np.compress(np.isnan(seconds[rows]), rows)
        if rest.size and (form or end):
            days = _since_1970([cell[:start] + cell[end:] for cell in cells[rest]], form) if form else 0
            seconds[rest] = days + np.array([_clock_s(cell[start:end]) for cell in cells[rest]])
    return seconds


def _since_1970(cells: list[str], form: str) -> Seconds:
    moments = pd.to_datetime(cells, format=form, errors="coerce", utc=True).tz_localize(None).to_numpy()
    micros: NDArray[np.int64] = moments.astype("datetime64[us]").astype(np.int64)
    return np.where(np.isnat(moments), np.nan, micros / 1e6)


@functools.lru_cache(maxsize=4096)
def _layout(shape: str, order: DateOrder) -> tuple[str, int, int]:
    """The strptime format of the date, and where the time of day starts and ends. Either may be empty."""
    start, end = clock.span() if (clock := _CLOCK.search(shape)) else (0, 0)
    date = _MONTH.sub("%b", (shape[:start] + shape[end:]).replace("%", "?"), count=1)
    if date and not _DATE.fullmatch(date):
        return "", 0, 0
    date = date.replace("0" * 8, "%Y%m%d").replace("T000000", "T%H%M%S").replace("T0000", "T%H%M")
    order = "ymd" if date.startswith("0000") else "dmy" if order == "ymd" and "0000" in date else order
    fields = iter(order.replace("m", "") if "%b" in date else order)
    return re.sub("0+", lambda run: f"%{next(fields)}".replace("y", "yY"[len(run[0]) == 4]), date), start, end


@functools.lru_cache(maxsize=DAY_S)
def _clock_s(text: str) -> float:
    """Seconds from midnight in UTC. Loggers write 24:00, 13:00 PM and GMT+2, which strptime refuses."""
    if not (clock := _CLOCK.match(text)):
        return 0.0
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups("0")
    if int(minute) >= 60:
        return np.nan
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half in "Pp")
    zone_s = int(sign + "1") * (3600 * int(zone_hours) + 60 * int(zone_minutes))
    return 3600 * hours + 60 * int(minute) + float(second.replace(",", ".")) - zone_s


def numeric_times(values: Seconds, name: str, unit: str, notes: list[str]) -> tuple[Seconds, bool]:
    """A column of numbers as seconds, and whether they count from 1970.

    The unit is the one that `unit` or the name gives. Otherwise the size tells Unix seconds, milli-, micro-
    and nanoseconds and a spreadsheet's day numbers apart, and anything else is seconds.
    """
    known = values[~np.isnan(values)]
    words = names.words(f"{name} {unit}").split()
    stated = next((s for word in words[::-1] for key, s in _UNITS_S.items() if re.fullmatch(key, word)), None)
    for unit_s in [stated] if stated else (1.0, 1e-3, 1e-6, 1e-9):
        if known.min() * unit_s > 1e8 and known.max() * unit_s < 1e10:
            return values * unit_s, True
    if stated:
        return values * stated, False
    in_range = known.min() > _SPREADSHEET_1970 and known.max() < _SPREADSHEET_2100
    stamped = (known % 1).any() and (
        "timestamp" in words or (names.is_time(name) and not (known * 24 % 1).any())
    )
    dated = stamped or {"date", "datetime", "datum"} & set(words) or (known.round(4) != known).any()
    if in_range and dated:
        notes.append(f"Took {name!r} for a spreadsheet's day numbers. For seconds, name it 'time (s)'.")
        return ((values - _SPREADSHEET_1970) * DAY_S).round(3), True
    notes.append(f"Took {name!r} to count seconds. If not, give its unit, as in 'time (days)'.")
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
