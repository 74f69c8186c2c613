"""The service's history, held against the agents' ledgers."""

import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from hushwire.errors import InputError
from hushwire_agent.sources import Feeds
from hushwire_testbed.containers.ledger import Ledger
from hushwire_testbed.containers.node import SIGNAL
from hushwire_testbed.containers.service import Row, Service
from hushwire_testbed.containers.stack import Stack

PATIENCE_S = 90.0
_MARGIN_S = 60


@dataclass(frozen=True)
class Audit:
    """`error` is the root mean square over the points that have both an estimate and a true value."""

    readings: int
    messages: int
    error: float | None

    @property
    def saved(self) -> float:
        return 1 - self.messages / self.readings


@dataclass(frozen=True)
class EventsAudit(Audit):
    """A reading is `lost` if its agent chose to send it and history does not have it as measured.

    A `violation` is a confirmed point that is outside its bound, or in a slot that was never read.
    A reading is `unconfirmed` if no message vouches for it, as in the silence before a kill.
    """

    chosen: int
    lost: int
    confirmed: int
    violations: int
    unconfirmed: int


@dataclass(frozen=True)
class SumsAudit(Audit):
    """Sums are sent once, so a fault leaves slots not `solved`. `covered` slots are within 3 stderr."""

    slots: int
    solved: int
    covered: int


def compare_events(ledger: Ledger, history: Callable[[str], Mapping[int, Row]]) -> EventsAudit:
    errors: list[float] = []
    lost = confirmed = violations = unconfirmed = 0
    for sensor, readings in ledger.readings.items():
        points = {slot: point for slot, point in history(sensor).items() if point["value"] is not None}
        certain = {slot: point for slot, point in points.items() if point["confirmed"]}
        measured = {slot for slot, point in points.items() if point["state"] == "measured"}
        errors += [points[slot]["value"] - readings[slot] for slot in points.keys() & readings.keys()]
        lost += len(ledger.chosen[sensor] - measured)
        confirmed += len(certain)
        violations += sum(
            slot not in readings or abs(point["value"] - readings[slot]) > point["bound"]
            for slot, point in certain.items()
        )
        unconfirmed += len(readings.keys() - certain.keys())
    chosen = sum(map(len, ledger.chosen.values()))
    return EventsAudit(*_traffic(ledger), _rms(errors), chosen, lost, confirmed, violations, unconfirmed)


def compare_sums(ledger: Ledger, signal: Mapping[int, Row], slots: range) -> SumsAudit:
    truth = SIGNAL.reader(Feeds())
    errors = {slot: point["value"] - truth(slot) for slot, point in signal.items()}
    covered = sum(abs(error) <= 3 * signal[slot]["stderr"] for slot, error in errors.items())
    return SumsAudit(*_traffic(ledger), _rms(list(errors.values())), len(slots), len(signal), covered)


def audit(
    stack: Stack, service: Service, start_s: float, end_s: float, patience_s: float = PATIENCE_S
) -> tuple[EventsAudit, SumsAudit]:
    """Compare this span, once its last silences are confirmed and its events are in, or patience runs out."""
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline and time.time() - end_s < max(service.silences_s().values(), default=0):
        time.sleep(1)
    slots = service.slots("events", start_s, end_s)
    ledger, history = _ledger(stack, "events", slots, start_s), partial(service.history, slots=slots)
    while (events := compare_events(ledger, history)).lost and time.monotonic() < deadline:
        time.sleep(3)
    slots = service.slots("sums", start_s, end_s)
    return events, compare_sums(_ledger(stack, "sums", slots, start_s), service.signal(slots), slots)


def _ledger(stack: Stack, fleet: str, slots: range, start_s: float) -> Ledger:
    ledger = Ledger()
    for agent in stack.containers(fleet):
        lines = agent.logs(stderr=False, since=int(start_s) - _MARGIN_S).decode().splitlines()
        entries = (entry for entry in map(json.loads, lines) if entry[0] == "read")
        if not any(slot <= slots.start for _, slot, *_ in entries):
            raise InputError(
                f"the log of {agent.name} no longer reaches back to the start; use fewer --faults"
            )
        ledger.add(lines, slots)
    return ledger


def _traffic(ledger: Ledger) -> tuple[int, int]:
    return sum(map(len, ledger.readings.values())), ledger.sent.total()


def _rms(errors: list[float]) -> float | None:
    return math.hypot(*errors) / math.sqrt(len(errors)) if errors else None
