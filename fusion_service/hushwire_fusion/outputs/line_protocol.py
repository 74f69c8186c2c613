"""Stored history as lines of InfluxDB's protocol, with time stamps in nanoseconds."""

import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from hushwire_fusion.query.latest import BOUND_STDERRS
from hushwire_fusion.records import Era, FleetRecord
from hushwire_fusion.series import Kind, Series, slot_us
from hushwire_fusion.store.owed import Span
from hushwire_fusion.store.reader import Reader
from hushwire_fusion.store.wire1_events import Wire1Events

MOST_LINES = 5000

_WINDOWS_PER_QUERY = 400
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


def run_pages(parts: Iterable[Series], key: str) -> Iterator[Page]:
    for part in parts:
        kept = (part.kind <= Kind.HELD).nonzero()[0]
        for start in range(0, len(kept), MOST_LINES):
            page = kept[start : start + MOST_LINES]
            times, bounds = part.time_us[page].tolist(), part.bound[page].tolist()
            fields = {bound: f",bound={bound!r}" for bound in set(bounds) if math.isfinite(bound)}
            lines = [
                f"{key} value={value!r}{fields.get(bound, '')} {time_us}000"
                for value, bound, time_us in zip(part.value[page].tolist(), bounds, times, strict=True)
            ]
            yield Page(lines, times[-1] + 1)


def event_pages(events: Wire1Events, era: Era, span: Span, key: str) -> Iterator[Page]:
    """What agents of release 0.1 sent."""
    first, last = span
    for readings in filter(None, events.readings(first)):
        lines = [
            f"{key} value={body.value!r},bound=0.0 {slot_us(era.origin_slot + slot, era.period_s)}000"
            for slot, body in readings
            if slot <= last
        ]
        if not lines:
            return
        yield Page(lines, min(readings[-1][0], last) + 1)


def window_pages(reader: Reader, fleet: FleetRecord, span: Span, key: str) -> Iterator[Page]:
    (number, last), size = span, fleet.schedule.settings.window
    while results := reader.windows_between(fleet, number, last, _WINDOWS_PER_QUERY):
        lines = []
        for result in results:
            points = zip(result.values, result.stderr, strict=True)
            for slot, (value, stderr) in enumerate(points, result.window * size):
                bound = f",bound={BOUND_STDERRS * stderr!r}" if math.isfinite(stderr) else ""
                time_us = round(fleet.era(slot).time_s(slot) * 1e6)
                lines.append(f"{key} value={value!r}{bound},trusted={result.trusted:d} {time_us}000")
        number = results[-1].window + 1
        yield Page(lines, number)


@functools.lru_cache(maxsize=256)  # a fleet's name and unit are in every key
def _escaped(text: str) -> str:
    """Servers disagree on a backslash before a separator or another, so it becomes a full-width one."""
    return _SEPARATOR.sub(r"\\\g<0>", _AMBIGUOUS_BACKSLASH.sub("＼", _CONTROL.sub(" ", text)))
