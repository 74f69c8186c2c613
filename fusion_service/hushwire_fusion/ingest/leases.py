"""Which fleets this instance holds the locks of: its fair share, and first those that it had before.

Fleets that share an agent form a *group*. Whoever holds its oldest fleet takes the others as they come free,
and any other instance gives them up.
"""

import logging
import time

from hushwire.protocol.frames import Message
from hushwire_fusion.fleets.base import withdrawal
from hushwire_fusion.ingest.outage_buffer import OutageBuffer
from hushwire_fusion.records import Changes
from hushwire_fusion.store.writer import Listing, Writer

log = logging.getLogger(__name__)

HOLD_OFF_S = 2.5
"""After an outage, others have this long to take back their own fleets, whose sums they may have kept."""
RECLAIM_S = 15.0
"""And this is how long an instance waits for its own."""


class Leases:
    """Lasts as long as its writer. A fleet is `held` until it has been `leaving` through one last commit."""

    def __init__(self, writer: Writer, outage_buffer: OutageBuffer, *, after_outage: bool) -> None:
        self.held: dict[str, Listing] = {}
        self.leaving: set[str] = set()
        self.active: dict[str, Listing] = {}
        self._writer, self._outage_buffer = writer, outage_buffer
        self._withdrawn: set[str] = set()
        self._withdrawing: list[str] = []
        began = time.monotonic()
        self._hold_off_until, self._reclaim_until = began + HOLD_OFF_S * after_outage, began + RECLAIM_S

    def review(self, *, ready: bool) -> list[Message]:
        """Take fleets, and choose which to give up. Returns the messages that withdraw retired ones."""
        locks = self._writer.locks
        while self._withdrawing:
            locks.release(self._withdrawing.pop())
        listings = self._writer.listings()
        self.active = {listing.name: listing for listing in listings if not listing.retired}
        groups = _groups(self.active)
        share = locks.share(len(groups), ready=ready)
        staying = [group for group in groups if self._holds(group[0])][:share]
        self.leaving = self.held.keys() - {name for group in staying for name in group if self._holds(name)}
        if time.monotonic() > self._reclaim_until:
            self._outage_buffer.abandon()
        for group in groups:
            room = len(staying) < share and time.monotonic() >= self._hold_off_until
            if (room or group[0] in self._outage_buffer.names) and self._take(group[0]):
                staying.append(group)
        for group in staying:
            for name in group[1:]:
                self._take(name)
        return self._withdraw({listing.name for listing in listings if listing.retired})

    def release(self) -> None:
        """Call this once all that the leaving fleets had has been committed."""
        while self.leaving:
            name = self.leaving.pop()
            self._writer.locks.release(name)
            del self.held[name]
            log.info("gave up fleet %s", name)

    def withdraw_again(self) -> None:
        self._withdrawn.clear()

    def _holds(self, name: str) -> bool:
        """Not if the fleet was set up anew under the same name."""
        return name in self.held and self.active[name].id == self.held[name].id

    def _take(self, name: str) -> bool:
        if name in self.held or not self._writer.locks.take(name):
            return False
        self.held[name] = self.active[name]
        self._regain(name)
        return True

    def _regain(self, name: str) -> None:
        if kept := self._outage_buffer.jobs(name):
            fleet, jobs = kept
            self._writer.write(fleet, Changes(jobs=jobs))
            self._writer.commit()
            log.info("fleet %s: stored %d windows that were kept in memory", name, len(jobs))
        self._outage_buffer.forget(name)

    def _withdraw(self, retired: set[str]) -> list[Message]:
        # Under the lock until the next review, lest a revived fleet be announced first and withdrawn after.
        due = retired - self._withdrawn - self.held.keys()
        self._withdrawing = [name for name in due if self._writer.locks.take(name)]
        self._withdrawn = (self._withdrawn & retired).union(self._withdrawing)
        return [message for name in self._withdrawing for message in withdrawal(name)]


def _groups(active: dict[str, Listing]) -> list[list[str]]:
    """The names in each group, the oldest first."""
    group_of = {name: {name} for name in active}
    for name, listing in active.items():
        for tied in listing.ties or ():
            if tied in active and tied not in (group := group_of[name]):
                group |= group_of[tied]
                group_of |= dict.fromkeys(group, group)
    distinct = {id(group): group for group in group_of.values()}.values()
    return [sorted(group, key=lambda name: active[name].id) for group in distinct]
