"""Stored history as lines of InfluxDB's protocol, with time stamps in nanoseconds."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hushwire_fusion.query.latest import BOUND_STDERRS
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.series import Kind, slot_us
from hushwire_fusion.store.owed import Origin, Span
from hushwire_fusion.store.reader import Reader
from hushwire_fusion.wire1 import READING

MOST_LINES = 5000

_ROWS_PER_QUERY = 400
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_AMBIGUOUS_BACKSLASH = re.compile(r"\\(?=[\\ ,=]|$)")
_SEPARATOR = re.compile(r"[ ,=]")


class Page(NamedTuple):
    lines: list[str]
    resume: int
    """Where the rest of the span begins."""


def series_key(measurement: str, tags: Mapping[str, str | None]) -> str:
    """The start of a line. A tag cannot be empty, so such a one is left out."""
    return measurement + "".join(f",{key}={_escaped(text)}" for key, text in sorted(tags.items()) if text)


def pages(
    reader: Reader, fleet: FleetRecord, origin: int, sensor: int, span: Span, key: str
) -> Iterator[Page]:
    """Every reading of the span, in order. The last page resumes after its end."""
    if origin == Origin.RUNS:
        yield from _runs(reader, fleet, sensor, span, key)
    elif origin == Origin.EVENTS:
        yield from _events(reader, fleet, sensor, span, key)
    else:
        yield from _windows(reader, fleet, span, key)
    yield Page([], span[1] + 1)


def _escaped(text: str) -> str:
    """Servers disagree on a backslash before a separator or another, so it becomes a full-width one."""
    return _SEPARATOR.sub(r"\\\g<0>", _AMBIGUOUS_BACKSLASH.sub("＼", _CONTROL.sub(" ", text)))


def _runs(reader: Reader, fleet: FleetRecord, sensor: int, span: Span, key: str) -> Iterator[Page]:
    for part in reader.readings(fleet, sensor).between(*span):
        kept = np.flatnonzero(part.kind <= Kind.HELD)
        for start in range(0, len(kept), MOST_LINES):
            page = kept[start : start + MOST_LINES]
            times, bounds = part.time_us[page].tolist(), part.bound[page].tolist()
            fields = {bound: f",bound={bound!r}" for bound in set(bounds) if math.isfinite(bound)}
            lines = [
                f"{key} value={value!r}{fields.get(bound, '')} {time_us}000"
                for value, bound, time_us in zip(part.value[page].tolist(), bounds, times, strict=True)
            ]
            yield Page(lines, times[-1] + 1)


def _events(reader: Reader, fleet: FleetRecord, sensor: int, span: Span, key: str) -> Iterator[Page]:
    """What agents of release 0.1 sent."""
    (slot, last), era, stored = span, fleet.eras[0], reader.wire1_events(fleet, sensor)
    origin_slot = round(era.origin_s / era.period_s)
    while slot <= last and (events := stored.onwards(slot, _ROWS_PER_QUERY)):
        # Two boots can speak in one slot, so the next page begins with this one's last.
        slot = min(events[-1].slot + (events[-1].slot == slot), last + 1)
        lines = [
            f"{key} value={event.body.value!r},bound=0.0 {slot_us(origin_slot + event.slot, era.period_s)}000"
            for event in events
            if event.slot < slot and event.kind == READING and event.body
        ]
        yield Page(lines, slot)


def _windows(reader: Reader, fleet: FleetRecord, span: Span, key: str) -> Iterator[Page]:
    (number, last), size = span, fleet.schedule.settings.window
    while results := reader.windows_between(fleet, number, last, _ROWS_PER_QUERY):
        lines = []
        for result in results:
            points = zip(result.values, result.stderr, strict=True)
            for slot, (value, stderr) in enumerate(points, result.window * size):
                bound = f",bound={BOUND_STDERRS * stderr!r}" if math.isfinite(stderr) else ""
                time_us = round(fleet.era(slot).time_s(slot) * 1e6)
                lines.append(f"{key} value={value!r}{bound},trusted={result.trusted:d} {time_us}000")
        number = results[-1].window + 1
        yield Page(lines, number)
