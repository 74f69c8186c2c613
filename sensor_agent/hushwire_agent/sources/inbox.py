"""Holds what a stream tells one sensor between two reads."""

import math
import threading
from collections.abc import Callable
from decimal import Decimal
from typing import Generic, Literal, TypeVar

from hushwire_agent.sources.errors import ReadError, Unrelated
from hushwire_agent.sources.numbers import DECIMAL, decimal

Reduction = Literal["last", "mean", "min", "max", "sum"]
Raw = TypeVar("Raw")


class _Tally:
    """The values since the last read, in constant memory."""

    def __init__(self) -> None:
        self.count = 0
        self._sum = Decimal(0)
        self._least, self._greatest = math.inf, -math.inf

    def add(self, value: float) -> None:
        self.count += 1
        self._sum = DECIMAL.add(self._sum, decimal(value))
        self._least, self._greatest = min(self._least, value), max(self._greatest, value)

    def reduced(self, reduction: Reduction) -> float:
        if reduction in ("min", "max"):
            return self._least if reduction == "min" else self._greatest
        return float(self._sum if reduction == "sum" else DECIMAL.divide(self._sum, self.count))


class Inbox(Generic[Raw]):
    """Safe between threads, and never waits for a value.

    A read reduces the good values since the last read. If there were none it gives the latest value, or
    0 for a sum, until that value is `max_age_s` old or a bad one follows it.
    """

    def __init__(
        self,
        parse: Callable[[Raw], float],
        reduction: Reduction,
        max_age_s: float,
        clock: Callable[[], float],
    ) -> None:
        self._parse, self._reduction, self._max_age_s, self._clock = parse, reduction, max_age_s, clock
        self._lock = threading.Lock()
        self._tally = _Tally()
        self._latest: float | ReadError | None = None
        self._arrived = 0.0
        self._on_heard: Callable[[], None] | None = None
        self.unread = False
        """Whether anything has come since the last read."""
        self.remark = ""
        """What came in place of a value, for when there is none."""
        self.outage: str | None = None
        """Why nothing can come just now."""

    def put(self, raw: Raw) -> None:
        latest: float | ReadError
        try:
            latest = self._parse(raw)
        except Unrelated as unrelated:
            self.remark = str(unrelated)
            return
        except ReadError as error:
            latest = error
        with self._lock:
            self._latest, self._arrived, self.remark = latest, self._clock(), ""
            self.unread = True
            if self._reduction != "last" and not isinstance(latest, ReadError):
                self._tally.add(latest)
            on_heard, self._on_heard = self._on_heard, None
        if on_heard:
            on_heard()

    def when_heard(self, call: Callable[[], None]) -> None:
        """Call this as soon as a value, good or bad, has come."""
        with self._lock:
            if self._latest is None:
                self._on_heard = call
                return
        call()

    def read(self, slot: int) -> float:
        with self._lock:
            latest, age_s = self._latest, self._clock() - self._arrived
            tally, self._tally, self.unread = self._tally, _Tally(), False
        if tally.count:
            return tally.reduced(self._reduction)
        remark = str(latest) if isinstance(latest, ReadError) else self.remark
        why = ", and ".join(filter(None, (remark, self.outage)))
        if latest is None or isinstance(latest, ReadError):
            raise ReadError(why or "no value has arrived")
        if age_s > self._max_age_s:
            expired = f"no value for more than max_age_s = {self._max_age_s:g}"
            raise ReadError(f"{expired}: {why}" if why else expired)
        if self._reduction != "sum":
            return latest
        if self.outage:  # silence no longer shows that nothing happened
            raise ReadError(self.outage)
        return 0.0
