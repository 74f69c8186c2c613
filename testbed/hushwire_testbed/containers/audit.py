"""The service's history, compared with the agents' ledgers."""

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
CRASH_LOSS_S = 1.0
_MARGIN_S = 60


@dataclass(frozen=True)
class Audit:
    readings: int
    messages: int

    @property
    def saved(self) -> float:
        return 1 - self.messages / self.readings


@dataclass(frozen=True)
class EventsAudit(Audit):
    """Each reading is `exact` in history, `forfeited` to a kill within a second of it, or else `lost`.

    A `violation` is a measured or confirmed value that is not the reading of its slot, bit for bit.
    """

    exact: int
    forfeited: int
    lost: int
    violations: int


@dataclass(frozen=True)
class SumsAudit(Audit):
    """Sums are sent once, so a fault leaves slots not `solved`.

    `covered` slots are within 3 stderr of the signal, and `error` is the root mean square of all solved.
    """

    error: float | None
    slots: int
    solved: int
    covered: int


def compare_events(ledger: Ledger, history: Callable[[str], Mapping[int, Row]]) -> EventsAudit:
    exact = forfeited = lost = violations = 0
    for sensor, readings in ledger.readings.items():
        claimed = {
            slot: point
            for slot, point in history(sensor).items()
            if point["value"] is not None and (point["confirmed"] or point["state"] == "measured")
        }
        right = {
            slot
            for slot, point in claimed.items()
            if (point["value"], point["bound"], point["state"]) == (readings.get(slot), 0, "measured")
        }
        missing = readings.keys() - right
        exact += len(right)
        violations += len(claimed) - len(right)
        forfeited += len(missing & ledger.at_risk[sensor])
        lost += len(missing - ledger.at_risk[sensor])
    return EventsAudit(*_traffic(ledger), exact, forfeited, lost, violations)


def compare_sums(ledger: Ledger, signal: Mapping[int, Row], slots: range) -> SumsAudit:
    truth = SIGNAL.reader(Feeds())
    errors = {slot: point["value"] - truth(slot) for slot, point in signal.items()}
    covered = sum(abs(error) <= 3 * signal[slot]["stderr"] for slot, error in errors.items())
    return SumsAudit(*_traffic(ledger), _rms(list(errors.values())), len(slots), len(signal), covered)


def audit(
    stack: Stack, service: Service, start_s: float, end_s: float, patience_s: float = PATIENCE_S
) -> tuple[EventsAudit, SumsAudit]:
    """Compare this span, once all its readings are in or patience runs out."""
    deadline = time.monotonic() + patience_s
    slots = service.slots("events", start_s, end_s)
    crash_slots = math.ceil(CRASH_LOSS_S / service.period_s("events"))
    ledger = _ledger(stack, "events", slots, start_s, crash_slots)
    history = partial(service.history, slots=slots)
    while (events := compare_events(ledger, history)).lost and time.monotonic() < deadline:
        time.sleep(3)
    slots = service.slots("sums", start_s, end_s)
    return events, compare_sums(_ledger(stack, "sums", slots, start_s), service.signal(slots), slots)


def _ledger(stack: Stack, fleet: str, slots: range, start_s: float, crash_slots: int = 0) -> Ledger:
    ledger = Ledger(crash_slots)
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
