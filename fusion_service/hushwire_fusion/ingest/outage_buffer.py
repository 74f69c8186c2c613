"""What an instance keeps while it has no database.

Agents keep their readings until they are acknowledged, but a sum is sent only once. So sums fleets go on
closing windows in memory, and these join the backlog when their fleet is regained.
"""

import logging
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from hushwire.errors import MalformedPacket
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.records import Job

log = logging.getLogger(__name__)

MOST_KEPT_BYTES = 2**27
_JOB_BYTES = 1000  # what Python needs to hold one, besides its arrays


class OutageBuffer:
    """`names` are the fleets of either mode that this instance owned, and would like back."""

    def __init__(self, most_bytes: int = MOST_KEPT_BYTES) -> None:
        self.names: set[str] = set()
        self.fleets: dict[str, Fleet] = {}
        self._jobs: dict[int, deque[Job]] = {}
        self._free_bytes = most_bytes
        self._overflowed = False

    def keep(self, fleet: Fleet, jobs: Iterable[Job]) -> None:
        """Take a fleet's core, and its closed windows that are not known to be stored."""
        self.fleets[fleet.name] = fleet
        self._add(fleet, jobs)

    def receive(self, messages: list[Message], now: float) -> None:
        """Hellos are left out: a row that cannot be stored must not be handed out."""
        if not self.fleets:
            return
        for topic, payload, _ in messages:
            uplink = topics.parse_uplink(topic)
            if isinstance(uplink, topics.SumsTopic) and (fleet := self.fleets.get(uplink.fleet)):
                with suppress(MalformedPacket):
                    fleet.take_sum(uplink, payload, now)
        for fleet in self.fleets.values():
            fleet.tick(now)
            self._add(fleet, fleet.drain()[0].jobs)

    def jobs(self, name: str) -> tuple[int, list[Job]] | None:
        """A sums fleet's id and all its windows, open ones too. They stay here until `forget`."""
        if fleet := self.fleets.get(name):
            fleet.flush()
            self._add(fleet, fleet.drain()[0].jobs)
            return fleet.id, list(self._jobs[fleet.id])
        return None

    def forget(self, name: str) -> None:
        self.names.discard(name)
        if fleet := self.fleets.pop(name, None):
            self._free_bytes += sum(map(_size_bytes, self._jobs.pop(fleet.id)))
            self._overflowed = False

    def abandon(self) -> None:
        """Give up on the fleets that have not come back."""
        for fleet in list(self.fleets.values()):
            if count := len(self._jobs[fleet.id]):
                log.warning("fleet %s: dropped %d windows that this instance cannot store", fleet.name, count)
            self.forget(fleet.name)
        self.names.clear()

    def _add(self, fleet: Fleet, jobs: Iterable[Job]) -> None:
        kept = self._jobs.setdefault(fleet.id, deque())
        for job in jobs:
            kept.append(job)
            self._free_bytes -= _size_bytes(job)
        while self._free_bytes < 0:
            self._free_bytes += _size_bytes(max(self._jobs.values(), key=len).popleft())
            if not self._overflowed:
                self._overflowed = True
                log.error("there is no room for more sums until the database is back; dropping the oldest")


def _size_bytes(job: Job) -> int:
    return _JOB_BYTES + len(job.payloads) + job.rows.nbytes + job.counts.nbytes + job.recent_levels.nbytes
