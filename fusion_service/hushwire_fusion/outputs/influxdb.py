"""Delivers history to InfluxDB or VictoriaMetrics: at least once, from the store, in a thread."""

import gzip
import logging
import re
import time
from collections.abc import Iterator
from urllib.parse import parse_qsl, urlencode

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from hushwire.errors import InputError
from hushwire_fusion.config import InfluxConfig
from hushwire_fusion.outputs.base import Owner
from hushwire_fusion.outputs.line_protocol import (
    MOST_LINES,
    Page,
    event_pages,
    run_pages,
    series_key,
    window_pages,
)
from hushwire_fusion.outputs.sender import Rejected, Sender, Unavailable
from hushwire_fusion.query.latest import SIGNAL
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.series import Series
from hushwire_fusion.store.database import cause
from hushwire_fusion.store.owed import Captions, Origin, Owed, Span, Spans
from hushwire_fusion.store.reader import Reader

log = logging.getLogger(__name__)

TURN_S = 1.0
"""After so long, what is still owed of a fleet is stored, and the next has a turn."""
SENSOR_LINES = 10 * MOST_LINES
"""After so many of a sensor's, the next has a turn, so a long past holds up no other sensor's present."""

_HEADERS = {"Content-Type": "text/plain; charset=utf-8", "Content-Encoding": "gzip"}
_PARTIAL_WRITE = re.compile(r"partial write.* dropped=([1-9]\d*)")
_WARNING_INTERVAL_S = 60.0
_SENSORS_AT_ONCE = 250
_SHORT_SLOTS = 500

Key = tuple[int, int]


class InfluxOutput:
    """Serves the fleets that this instance owns, and the retired ones, which nobody owns."""

    def __init__(self, config: InfluxConfig, engine: Engine, owner: Owner) -> None:
        self.sender = Sender(config, _HEADERS, scheme="Token")
        url = self.sender.url
        if not url.path.strip("/"):
            raise InputError(
                f"output {config.name}: the URL needs its path, such as /write?db=NAME "
                "or /api/v2/write?org=NAME&bucket=NAME"
            )
        # Without a precision every server takes nanoseconds.
        query = [pair for pair in parse_qsl(url.query) if pair[0] != "precision"]
        self.sender.url = url._replace(query=urlencode(query))
        self._config, self._owner = config, owner
        self._owed, self._reader = Owed(engine, config.name), Reader(engine)
        self._served_last: dict[int, Key] = {}
        self._warn_at = 0.0

    def stop(self) -> None:
        self.sender.stop()

    def run(self) -> None:
        while not self.sender.stopping:
            began_s = time.thread_time()
            try:
                has_more = self.deliver()
            except SQLAlchemyError as error:
                has_more = True
                self.sender.fail(f"the service's database failed: {cause(error)}")
            # Resting as long as it worked leaves ingestion at least half of the interpreter.
            worked_s = time.thread_time() - began_s
            self.sender.rest(worked_s if has_more else max(worked_s, self._config.interval_s))

    def deliver(self) -> bool:
        """Give each fleet a turn. True if something is left."""
        owned, has_more, is_away = self._owner.owned, False, False
        for fleet in self._owed.fleets(lambda fleet: fleet.retired or fleet.name in owned):
            if self.sender.stopping:
                return True
            debt = self._owed.load(fleet)
            before = {key: spans.copy() for key, spans in debt.spans.items()}
            try:
                if not is_away:
                    self._serve(fleet, debt.spans)
            except Unavailable:
                is_away = True  # the other fleets' rows are still joined, which keeps them few
            if len(debt.rows) > 1 or debt.spans != before or not before:
                self._owed.replace(fleet, debt)
            has_more |= bool(debt.spans)
        if not has_more:
            self.sender.recover()
            self.sender.caught_up()
        return has_more

    def _serve(self, fleet: FleetRecord, spans: Spans) -> None:
        """Takes out of `spans` what the destination has answered for."""
        ends_at = time.monotonic() + TURN_S
        lines: list[str] = []
        reached: dict[Key, int] = {}

        def flush() -> None:
            if lines:
                self._send(lines)
            for key, resume in reached.items():
                if left := [
                    (max(first, resume), last) for first, last in spans.pop(key, ()) if last >= resume
                ]:
                    spans[key] = left
                self._served_last[fleet.id] = key
            lines.clear()
            reached.clear()

        for key, page in self._pages(fleet, spans):
            lines += page.lines
            reached[key] = page.resume
            if len(lines) >= MOST_LINES:
                flush()
            if time.monotonic() > ends_at or self.sender.stopping:
                break
        flush()

    def _pages(self, fleet: FleetRecord, spans: Spans) -> Iterator[tuple[Key, Page]]:
        """Begins after the sensor that was served last."""
        served_last = self._served_last.get(fleet.id, (-1, -1))
        keys = sorted(spans, key=lambda key: (key <= served_last, key))
        tags = {"fleet": fleet.name, "unit": fleet.schedule.settings.unit}
        for at in range(0, len(keys), _SENSORS_AT_ONCE):
            batch = {key: spans[key] for key in keys[at : at + _SENSORS_AT_ONCE]}
            captions = self._owed.captions(fleet, [sensor for _, sensor in batch])
            at_hand = self._reader.unpacked_readings(fleet, _short_ranges(batch, fleet))
            for key, own in batch.items():
                origin, sensor = key
                if not (named := Captions(SIGNAL) if origin == Origin.WINDOWS else captions.get(sensor)):
                    del spans[key]  # the sensor is no longer in the store
                    continue
                start, count = series_key(self._config.measurement, tags | named._asdict()), 0
                for page in self._pages_of(fleet, key, own, start, at_hand.get(sensor)):
                    yield key, page
                    if (count := count + len(page.lines)) >= SENSOR_LINES:
                        break

    def _pages_of(
        self, fleet: FleetRecord, key: Key, spans: list[Span], start: str, at_hand: Series | None
    ) -> Iterator[Page]:
        """Every reading of one sensor's spans, in order. `at_hand` has its runs, if they have been read."""
        (origin, sensor), reader = key, self._reader
        for span in spans:
            if origin == Origin.WINDOWS:
                yield from window_pages(reader, fleet, span, start)
            elif origin == Origin.EVENTS:
                yield from event_pages(reader.wire1_events(fleet, sensor), fleet.eras[0], span, start)
            elif at_hand is None:
                yield from run_pages(reader.readings(fleet, sensor).between(*span), start)
            else:
                yield from run_pages([at_hand.between(*span)], start)
            yield Page([], span[1] + 1)

    def _send(self, lines: list[str]) -> None:
        """Gives up only lines that are refused while the destination takes others. Raises Unavailable."""
        if refusal := self._post(lines):
            # A URL with no database has every line refused, and that must lose none.
            probe = f"{self._config.measurement}_probe value=1"
            try:
                self.sender.post(gzip.compress(probe.encode()))
            except Rejected as error:
                raise self.sender.fail(str(error)) from None
            self._bisect(lines, refusal)

    def _bisect(self, lines: list[str], refusal: Rejected) -> None:
        if len(lines) == 1:
            self._give_up(1, refusal)
            return
        for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :]):
            if again := self._post(half):
                self._bisect(half, again)

    def _post(self, lines: list[str]) -> Rejected | None:
        """Returns a refusal that leaves it open which lines were stored."""
        dropped = 0
        try:
            self.sender.post(gzip.compress("\n".join(lines).encode(), compresslevel=1))
        except Rejected as refusal:
            if not (partial := _PARTIAL_WRITE.search(refusal.answer)):
                return refusal
            self.sender.recover()
            self._give_up(dropped := int(partial[1]), refusal)
        self.sender.sent += max(len(lines) - dropped, 0)
        return None

    def _give_up(self, count: int, refusal: Rejected) -> None:
        self.sender.rejected += count
        if time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + _WARNING_INTERVAL_S
            log.warning("output %s refused readings, which it will not get: %s", self.sender.name, refusal)


def _short_ranges(spans: Spans, fleet: FleetRecord) -> dict[int, Span]:
    """By sensor, from its first owed run to its last, where that is not worth its own queries."""
    longest_us = _SHORT_SLOTS * fleet.schedule.settings.period_s * 1e6
    return {
        sensor: (own[0][0], own[-1][1])
        for (origin, sensor), own in spans.items()
        if origin == Origin.RUNS and own[-1][1] - own[0][0] <= longest_us
    }
