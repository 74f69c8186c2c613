"""Which fleets this instance holds the locks of: its fair share, and first those that it had before."""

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
        share = locks.share(len(self.active), ready=ready)
        staying = [name for name, held in self.held.items() if self._is_active(held)]
        self.leaving = self.held.keys() - staying[:share]
        if time.monotonic() > self._reclaim_until:
            self._outage_buffer.abandon()
        for name, listing in self.active.items():
            room = len(self.held) < share and time.monotonic() >= self._hold_off_until
            if name not in self.held and (room or name in self._outage_buffer.names) and locks.take(name):
                self.held[name] = listing
                self._regain(name)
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

    def _is_active(self, listing: Listing) -> bool:
        return listing.name in self.active and self.active[listing.name].id == listing.id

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
