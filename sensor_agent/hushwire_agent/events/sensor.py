"""One sensor in events mode: which slots become events, so that every silence means something.

A silence is a run of slots whose readings were all taken and all within the threshold. So a failed read
or a skipped slot ends it with a fault, and the next good reading is always sent.
"""

from typing import NamedTuple

from hushwire.protocol.frames import FAULT, READING, STOP
from hushwire.settings import FleetSettings
from hushwire_agent.events.trigger import Trigger


class Report(NamedTuple):
    kind: int
    slot: int
    span: int
    body: bytes
    summary: bytes


class EventsSensor:
    """The one owner of the sensor's slots: those last read, last sent, and last read well."""

    def __init__(self, settings: FleetSettings) -> None:
        self.trigger = Trigger(settings)
        self._silence_slots = settings.silence_slots
        self._read_slot: int | None = None
        self._sent_slot: int | None = None
        self._good_slot: int | None = None
        self._faulted = False

    def configure(self, settings: FleetSettings) -> None:
        self.trigger.configure(settings)
        self._silence_slots = settings.silence_slots

    def observe(self, slot: int, value: float | None) -> list[Report]:
        """Take a slot's reading, or None for a failed read. A slot that was read before is ignored."""
        reports = []
        if self._read_slot is not None and slot != self._read_slot + 1:
            if slot <= self._read_slot:
                return []
            if not self._faulted:
                reports.append(self._report(FAULT, self._read_slot + 1))
            self._sent_slot = None
        self._read_slot = slot
        due = self._sent_slot is None or slot - self._sent_slot >= self._silence_slots
        if value is None:
            if due or not self._faulted:
                reports.append(self._report(FAULT, slot))
            return reports
        missed = None if self._good_slot is None else slot - self._good_slot - 1
        self._good_slot = slot
        if (body := self.trigger.observe(slot, value, due or self._faulted, missed)) is not None:
            reports.append(self._report(READING, slot, body))
        return reports

    def stop(self) -> list[Report]:
        """Confirm the last silence."""
        return [] if self._read_slot is None else [self._report(STOP, self._read_slot + 1)]

    def shift(self, slots: int) -> None:
        """Renumber the slots seen so far."""
        if self._read_slot is not None and self._sent_slot is not None:
            self._read_slot += slots
            self._sent_slot += slots
        if self._good_slot is not None:
            self._good_slot += slots

    def forget_slots(self) -> None:
        self._read_slot = self._sent_slot = self._good_slot = None

    def _report(self, kind: int, slot: int, body: bytes = b"") -> Report:
        span = 0 if self._sent_slot is None else slot - self._sent_slot
        self._sent_slot, self._faulted = slot, kind != READING
        return Report(kind, slot, span, body, self.trigger.summary(slot) or b"")
