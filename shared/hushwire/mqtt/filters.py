"""One connection's subscriptions, and what the broker has said to each."""

import itertools
import logging
import math
import time
from collections.abc import Iterator

import paho.mqtt.client as paho
from paho.mqtt.reasoncodes import ReasonCode

from hushwire.protocol.limits import FILTERS_PER_PACKET

log = logging.getLogger(__name__)

ANSWER_S = 15.0
RETRY_S = (5.0, 3600.0)
"""What was refused is asked for again, ever more rarely, since the broker's rules may have been mended."""


class Filters:
    """`refused` has those that the broker turned down, or left unanswered."""

    def __init__(self, client: paho.Client) -> None:
        self.refused: set[str] = set()
        self._client = client
        self._wanted: set[str] = set()
        self._asked: dict[int | None, list[str]] = {}
        self._due_at, self._retry_s = math.inf, RETRY_S[0]
        client.on_subscribe = lambda _client, _data, mid, reasons, _properties: self._take(mid, reasons)

    @property
    def settled(self) -> bool:
        return not self._asked

    def want(self, wanted: set[str]) -> None:
        """The old go first, so that the count stays under a broker's limit and no message matches twice."""
        old, new, self._wanted = self._wanted - wanted, wanted - self._wanted, wanted
        self.refused = self.refused - old
        for batch in _batches(old):
            self._client.unsubscribe(batch)
        self._ask(new)

    def ask_again(self) -> bool:
        """Call this often. True if it was time to, and something was sent."""
        if time.monotonic() < self._due_at:
            return False
        if self._asked:
            self._refuse(set(itertools.chain(*self._asked.values())))
            self._asked.clear()
            self._plan_retry()
            return False
        self._due_at, self._retry_s = math.inf, min(2 * self._retry_s, RETRY_S[1])
        self._ask(self.refused)
        return bool(self.refused)

    def _ask(self, filters: set[str]) -> None:
        for batch in _batches(filters):
            self._asked[self._client.subscribe([(topic, 0) for topic in batch])[1]] = batch
            self._due_at = time.monotonic() + ANSWER_S

    def _take(self, mid: int, reasons: list[ReasonCode]) -> None:
        batch = self._asked.pop(mid, [])
        granted = {topic for topic, reason in zip(batch, reasons, strict=False) if not reason.is_failure}
        self.refused = self.refused - granted
        self._refuse(set(batch) - granted)
        if not self._asked:
            self._plan_retry()

    def _refuse(self, filters: set[str]) -> None:
        if new := (filters & self._wanted) - self.refused:
            log.warning("the broker refuses the subscription to %s", named(new))
            self.refused = self.refused | new  # a new set, since other threads may be reading the old one

    def _plan_retry(self) -> None:
        self._due_at = time.monotonic() + self._retry_s if self.refused else math.inf


def named(filters: set[str]) -> str:
    return min(filters) + (f" and {len(filters) - 1} more" if len(filters) > 1 else "")


def _batches(filters: set[str]) -> Iterator[list[str]]:
    ordered = sorted(filters)
    for start in range(0, len(ordered), FILTERS_PER_PACKET):
        yield ordered[start : start + FILTERS_PER_PACKET]
