"""Holding a device to its data plan.

A bucket of depth B that earns (P − B) in each span cannot pay out more than P in any span. Its lower part is
a *reserve*, which pays for a new connection. The balance above that scales the share of readings that may
cause frames, so thresholds widen long before anything has to be refused.
"""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Self

from hushwire.errors import InputError
from hushwire.protocol import costs
from hushwire.threshold.bucket import Bucket
from hushwire_agent.core.meter import Meter

BURST_SHARE = 0.1
"""Of the plan: the bucket's depth, which is also what an evenly spent plan leaves unused."""
LARGEST_BURST_BYTES = 100_000
LEAN = 5.0
"""From an empty bucket to a full one, the share grows by e to this power."""

# Parts of the bucket's earnings. The three can coincide only for a while, and the reserve covers that.
HEARTBEAT_SHARE = 0.2
PING_SHARE = 0.25
IDLE_SHARE = 0.6
"""For pings that the link needs, or for dialling while there is no link."""
HISTORY_SHARE = 0.6
"""Readings that need more than this are coarsened."""

BACKLOG_LEVEL = 0.25
"""A backlog may use the bucket down to this part of what lies above the reserve."""
BACKLOG_BRAKE = 0.25
"""While there is a backlog the share is this much smaller, or live frames would leave it nothing."""
ALARM_BYTES = 2000
"""An alarm's frame also carries the latest of the readings that have waited, and is acknowledged."""

_SPANS_S = {"minute": 60, "hour": 3600, "day": 86_400, "month": 31 * 86_400}
_BYTES = {"b": 1, "byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9}
_PLAN = re.compile(rf"(\d+(?:\.\d+)?) *(message|{'|'.join(_BYTES)})s? *(?:/|per|an?) *({'|'.join(_SPANS_S)})")
_REMEMBERED_SLOTS = 10_000
_SHALLOWEST = 1.6  # reserves, so that something lies above the reserve


class Allowance(NamedTuple):
    amount: float
    in_bytes: bool
    span: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _PLAN.fullmatch(text.strip().lower())) or not 0 < float(match[1]) < 1e15:
            raise InputError(
                f'{text!r} is not a plan such as "2 MB/month", "30 kB/day" or "100 messages/day"'
            )
        return cls(float(match[1]) * _BYTES.get(match[2], 1), match[2] in _BYTES, match[3])

    @property
    def span_s(self) -> float:
        return _SPANS_S[self.span]

    def __str__(self) -> str:
        if self.in_bytes:
            return f"{math.ceil(self.amount / 1000)} kB/{self.span}"
        return f"{math.ceil(self.amount)} messages/{self.span}"


class Prices(NamedTuple):
    """Generous estimates for one device, in the plan's unit."""

    frame: float
    connection: float
    """With the announcements, the hello and its answer."""
    parting: float
    """The goodbye, and whatever is on its way by then."""

    @classmethod
    def of(cls, *, in_bytes: bool, sensors: Mapping[str, Sequence[str]], tls: bool) -> Self:
        """`sensors` has their names by fleet."""
        fleets, names = len(sensors), list(chain(*sensors.values()))
        if not in_bytes:
            return cls(frame=1, connection=fleets + 3, parting=fleets + 2)
        packet = costs.wire_bytes("", 40, tls=tls)
        greeting = 2 * packet + fleets * (packet + 150) + sum(max(len(name) + 4, 20) for name in names)
        return cls(packet + 12 * len(names), costs.session_bytes(tls=tls) + greeting, (fleets + 3) * packet)

    @property
    def smallest_plan(self) -> float:
        """The bucket would take over half of a smaller one."""
        return 2 * _SHALLOWEST * sum(self)

    def check(self, allowance: Allowance) -> None:
        """Raise InputError if the plan cannot work at all."""
        if allowance.amount < (least := self.smallest_plan):
            raise InputError(
                f"a data plan of {allowance} cannot pay for a connection and its readings; "
                f'the smallest that would do is "{allowance._replace(amount=least)}"'
            )


class DataPlan:
    """`balance` is what an earlier run left. Time earns only while the agent runs, on its monotonic clock,
    so no jump of any clock can pass the cap.
    """

    def __init__(
        self, allowance: Allowance, prices: Prices, meter: Meter, now: float, balance: float | None
    ) -> None:
        self.in_bytes = allowance.in_bytes
        self.readings_per_s = 1.0
        self.stopping = False
        """The last frames may use the reserve."""
        self._prices = prices
        self._reserve = sum(self._prices)
        burst = min(BURST_SHARE * allowance.amount, LARGEST_BURST_BYTES if self.in_bytes else math.inf)
        depth = max(burst, _SHALLOWEST * self._reserve)
        self._bucket = Bucket(depth, (self._reserve + depth) / 2 if balance is None else min(balance, depth))
        self._rate = (allowance.amount - depth) / allowance.span_s
        self._headroom = depth - self._reserve
        self._meter, self._settled, self._earned_at = meter, 0, now
        self._saved = math.inf
        self._history_bits = self._history_slots = 0.0

    @property
    def balance(self) -> float:
        """Less all that the meter has counted, also since the last `settle`."""
        return self._bucket.balance - (self._spent() - self._settled)

    @property
    def may_dial(self) -> bool:
        return self.balance >= self._reserve

    @property
    def has_recovered(self) -> bool:
        """Whether an agent that fell silent has saved enough to stay for a while."""
        return self.balance >= self._reserve + self._headroom / 2

    @property
    def affords_alarm(self) -> bool:
        """Whether an agent that fell silent could connect and deliver a crossing."""
        return self.balance >= self._reserve + (ALARM_BYTES if self.in_bytes else 1)

    @property
    def is_short(self) -> bool:
        return self.balance < self._reserve + BACKLOG_LEVEL * self._headroom

    def share(self, *, has_backlog: bool) -> float:
        """Of each sensor's readings, those that may cause a frame."""
        lean = self._bucket.lean(self._headroom / LEAN, target=self._reserve + self._headroom / 2)
        return (
            self._rate
            / self._prices.frame
            / self.readings_per_s
            * lean
            * (BACKLOG_BRAKE if has_backlog else 1)
        )

    @property
    def heartbeat_s(self) -> float:
        return self._prices.frame / (HEARTBEAT_SHARE * self._rate)

    def shortest_keepalive_s(self, *, needed: bool) -> float:
        """Pings may take more of the plan if the link has `needed` them than if they are only the default."""
        share = IDLE_SHARE if needed else PING_SHARE
        return self.in_bytes * costs.ping_bytes(tls=self._meter.tls) / (share * self._rate)

    @property
    def history_bits_per_s(self) -> float:
        """What the readings of all sensors may take before they are coarsened."""
        return 8 * HISTORY_SHARE * self._rate if self.in_bytes else math.inf

    @property
    def redial_s(self) -> float:
        return self.in_bytes * costs.FAILED_DIAL_BYTES / (IDLE_SHARE * self._rate)

    @property
    def backlog_bytes(self) -> float:
        """What the next frame may spend on readings that have waited."""
        kept = 2 * self._prices.parting if self.stopping else self._reserve + BACKLOG_LEVEL * self._headroom
        room = self.balance - kept
        return room if self.in_bytes or room <= 0 else math.inf

    def settle(self, now: float) -> None:
        """Earn for the time since the last call, and pay for what the meter has counted."""
        spent = self._spent()
        self._bucket.add(self._rate * (now - self._earned_at))
        self._bucket.add(self._settled - spent)
        self._settled, self._earned_at = spent, now

    def affords(self, wire_bytes: int, messages: int) -> bool:
        """Whether this can be spent, with enough left to say goodbye."""
        return self.balance - (wire_bytes if self.in_bytes else messages) >= self._prices.parting

    def bits_for(self, slots: int, exact_bits: int) -> float:
        """The bits that these slots' differences may take: any, while the plan can carry exact history."""
        kept = math.exp(-slots / _REMEMBERED_SLOTS)
        self._history_bits = kept * self._history_bits + exact_bits
        self._history_slots = kept * self._history_slots + slots
        affordable = self.history_bits_per_s / self.readings_per_s
        return affordable * slots if self._history_bits > affordable * self._history_slots else math.inf

    def balance_to_save(self, *, last: bool) -> float | None:
        """A new figure for the journal, if one is due. It stays a connection's price below the true balance,
        so that whatever was spent before a power cut has been written off already. The `last` figure, at a
        clean stop, leaves out only the goodbye.
        """
        if last:
            return max(self.balance - self._prices.parting, 0.0)
        safe, step = max(self.balance - self._prices.connection, 0.0), self._headroom / 10
        if safe - 2 * step <= self._saved <= safe:
            return None
        self._saved = max(safe - step, 0.0)
        return self._saved

    def _spent(self) -> int:
        return self._meter.wire_bytes if self.in_bytes else self._meter.messages
