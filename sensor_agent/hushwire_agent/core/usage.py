"""Telling the service what the link has cost. Only the agent can know that, with handshakes and pings.

The count runs on through restarts, so a lost report loses nothing: the next one includes it.
"""

import math
from collections.abc import Sequence

from hushwire.protocol.control import MeterReading, Plan
from hushwire_agent.core.data_plan import Allowance
from hushwire_agent.core.meter import Meter

SHORTEST_INTERVAL_S = 60.0
REPORTS_PER_SPAN = 60
"""A plan with a short span is reported on more often."""
MESSAGES_PER_HELLO = 200
"""For each sensor, since a hello and its answer grow with them. They then add a few percent at most."""


class UsageReporter:
    """`saved` is the `state` of an earlier run. `now` is monotonic seconds.

    `unsaved` says that a count has been given out which the journal lacks.
    """

    def __init__(self, meter: Meter, plan: Allowance | None, now: float, saved: Sequence[int] | None) -> None:
        self.plan = plan and Plan(
            amount=plan.amount, unit="bytes" if plan.in_bytes else "messages", span_s=round(plan.span_s)
        )
        self.unsaved = False
        self._meter, self._started_at = meter, now
        self._before = MeterReading(*saved) if saved else MeterReading(0, 0, 0, 0)
        self._interval_s = min(SHORTEST_INTERVAL_S, plan.span_s / REPORTS_PER_SPAN if plan else math.inf)
        self._due_at, self._sent_at_report = now, 0

    def for_hello(self, token: int, now: float) -> MeterReading:
        """The first hello's token is random, so it serves to tell this count from another device's."""
        self._before = self._before._replace(serial=self._before.serial or token % 10**6 + 1)
        return self._report(now)

    def for_frame(self, now: float) -> tuple[int, int] | None:
        """Bytes and messages, if a report is due."""
        if now < self._due_at:
            return None
        reading = self._report(now)
        return reading.wire_bytes, reading.messages

    def needs_hello(self, sensors: int, now: float) -> bool:
        """Sums have no room for a report, so an agent that sends no frames must say hello for one."""
        return now >= self._due_at and self._meter.sent - self._sent_at_report >= MESSAGES_PER_HELLO * sensors

    def hasten(self) -> None:
        self._due_at = -math.inf

    def state(self, now: float) -> list[int]:
        self.unsaved = False
        return list(self._reading(now))

    def _report(self, now: float) -> MeterReading:
        self.unsaved, self._due_at = True, now + self._interval_s
        self._sent_at_report = self._meter.sent
        return self._reading(now)

    def _reading(self, now: float) -> MeterReading:
        before, meter = self._before, self._meter
        return MeterReading(
            before.serial,
            before.running_s + round(now - self._started_at),
            before.wire_bytes + meter.wire_bytes,
            before.messages + meter.messages,
        )
