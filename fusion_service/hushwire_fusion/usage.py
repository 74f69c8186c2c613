"""What an agent's link has cost over the last span of its plan, from the counts that it reports.

A few running totals are kept with their times. Between two of them, spending is taken to be even.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hushwire.protocol.control import MeterReading, Plan

SPAN_WITHOUT_PLAN_S = 86_400
TOTALS_PER_SPAN = 32


class Total(NamedTuple):
    time_s: float
    wire_bytes: int
    messages: int


class Usage(NamedTuple):
    """`meter` has the agent's last count. `totals` are in order, and run on when a device is replaced."""

    plan: Plan | None
    meter: MeterReading
    totals: tuple[Total, ...]

    @classmethod
    def first(cls, plan: Plan | None, meter: MeterReading, now: float) -> Self:
        began, total = Total(now - meter.running_s, 0, 0), Total(now, meter.wire_bytes, meter.messages)
        return cls(plan, meter, (began, total))

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        totals = tuple(map(Total._make, record["totals"]))
        return cls(record["plan"] and Plan(**record["plan"]), MeterReading(*record["meter"]), totals)

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"plan": self.plan and self.plan.model_dump()}

    @property
    def span_s(self) -> int:
        return self.plan.span_s if self.plan else SPAN_WITHOUT_PLAN_S

    @property
    def counted_s(self) -> float:
        return self.totals[-1].time_s

    def after_hello(self, plan: Plan | None, meter: MeterReading, now: float) -> Self:
        """Another serial number is another device, or a new journal, whose count began at zero."""
        last = self.meter if meter.serial == self.meter.serial else meter._replace(wire_bytes=0, messages=0)
        return self._replace(plan=plan, meter=last).after_count(meter.wire_bytes, meter.messages, now)

    def after_count(self, wire_bytes: int, messages: int, now: float) -> Self:
        """A count below the last adds nothing: it is a repeat, or a power cut has set it back."""
        last, totals = self.meter, list(self.totals)
        meter = last._replace(
            wire_bytes=max(wire_bytes, last.wire_bytes), messages=max(messages, last.messages)
        )
        total = Total(
            max(now, self.counted_s),
            totals[-1].wire_bytes + meter.wire_bytes - last.wire_bytes,
            totals[-1].messages + meter.messages - last.messages,
        )
        if len(totals) > 2 and total.time_s - totals[-2].time_s < self.span_s / TOTALS_PER_SPAN:
            totals.pop()
        while len(totals) > 1 and totals[1].time_s <= total.time_s - self.span_s:
            del totals[0]
        return self._replace(meter=meter, totals=(*totals, total))

    def spent_since(self, start_s: float) -> tuple[int, int]:
        """Bytes and messages, up to the last count."""
        times_s, *counts = zip(*self.totals, strict=True)
        wire_bytes, messages = (own[-1] - round(float(np.interp(start_s, times_s, own))) for own in counts)
        return wire_bytes, messages
