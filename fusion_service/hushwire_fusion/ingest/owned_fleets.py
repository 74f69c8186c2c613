"""The cores of the fleets that this instance holds, kept in step with the store.

A fleet whose core fails is set aside and later loaded afresh, while the others go on. Nothing that it had
left uncommitted was acknowledged.
"""

import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVarTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol import topics
from hushwire.protocol.control import Notice, Presence
from hushwire.protocol.frames import Message
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.ingest.leases import Leases
from hushwire_fusion.ingest.outage_buffer import OutageBuffer
from hushwire_fusion.ingest.solve_queue import SolveQueue
from hushwire_fusion.records import Changes
from hushwire_fusion.store.database import cause, is_outage
from hushwire_fusion.store.writer import Listing, Writer
from hushwire_fusion.sums.fleet import SumsFleet

log = logging.getLogger(__name__)

Arguments = TypeVarTuple("Arguments")

LOADING_S = 0.5
"""After so long, fleets that are still to be loaded wait for the next step."""
SET_ASIDE_S = (1.0, 300.0)
"""The wait before a failed fleet is tried again doubles, from the first to the second."""

_CORES: dict[str, type[Fleet]] = {"events": EventsFleet, "sums": SumsFleet}


class _Fault(NamedTuple):
    retry_at: float
    wait_s: float


class OwnedFleets:
    """Lasts as long as its writer. Only an outage of the database raises; then call `hand_to`.

    `has_more_work` says that `reconcile` has more to do, and `ingested` that readings have been committed.
    """

    def __init__(self, writer: Writer, leases: Leases, solve_queue: SolveQueue, most_sensors: int) -> None:
        self.fleets: dict[str, Fleet] = {}
        self.has_more_work = self.ingested = False
        self._writer, self._leases, self._solve_queue, self._most_sensors = (
            writer,
            leases,
            solve_queue,
            most_sensors,
        )
        self._outgoing: list[Message] = []
        self._drained: dict[Fleet, tuple[Changes, list[Message]]] = {}
        self._faults: dict[str, _Fault] = {}
        self._reports: dict[int, str | None] = {}

    def receive(self, messages: list[Message], now: float) -> None:
        for topic, payload, _ in messages:
            if not (uplink := topics.parse_uplink(topic)):
                continue
            if fleet := self.fleets.get(uplink.fleet):
                try:
                    fleet.receive(uplink, payload, now)
                except Exception:  # its agent would send it again to a fleet that was loaded afresh
                    if fleet.count_rarely("failed"):
                        log.exception("fleet %s: failed on a packet", fleet.name)
            elif isinstance(uplink, topics.PresenceTopic) and uplink.fleet not in self._leases.active:
                self._refuse_hello(uplink.fleet, uplink.agent, payload)

    def announce(self, now: float) -> None:
        """After a new connection: the broker may have lost its retained messages, and we some events."""
        self._leases.withdraw_again()
        for fleet in list(self.fleets.values()):
            self._guarded(fleet.name, fleet.announce, random.getrandbits(31), now)

    def reconcile(self, now: float, *, ready: bool) -> None:
        """Take up, change and give up fleets, and obey commands. `commit` must follow."""
        leases, began = self._leases, time.monotonic()
        self._outgoing += leases.review(ready=ready)
        self.has_more_work = bool(leases.leaving)
        for name in sorted(leases.held.keys() - leases.leaving):
            listing = leases.active[name]
            changed, leases.held[name] = listing != leases.held[name], listing
            if name in self.fleets:
                if changed:
                    self._guarded(name, self._configure, self.fleets[name])
            elif time.monotonic() > began + LOADING_S:
                self.has_more_work = True
            elif changed or name not in self._faults or began >= self._faults[name].retry_at:
                self._guarded(name, self._load, listing, now)
        names = {fleet.id: name for name, fleet in self.fleets.items()}
        for command in self._writer.commands():
            if fleet := self.fleets.get(names.get(command.fleet, "")):
                self._writer.finish(command)
                self._guarded(fleet.name, fleet.obey, command, now)

    def leave(self) -> None:
        """Make the next commit every fleet's last."""
        self._leases.leaving = set(self._leases.held)

    def commit(self, now: float) -> list[Message]:
        """Store all that has happened, and return the messages that may now be published."""
        for fleet in list(self.fleets.values()):
            self._guarded(fleet.name, self._drain, fleet, now)
        # On PostgreSQL a refused statement spoils its transaction, so the others are written again.
        while not all(self._guarded(fleet.name, self._write, fleet) for fleet in list(self._drained)):
            self._writer.rollback()
        while self._reports:
            self._writer.report(*self._reports.popitem())
        for name in self._leases.leaving:
            self.fleets.pop(name, None)
        self._solve_queue.dispatch(self.fleets.values(), self._writer)
        self._writer.commit()
        drained, outgoing, self._drained, self._outgoing = self._drained, self._outgoing, {}, []
        self._leases.release()
        for changes, messages in drained.values():
            self.ingested |= bool(changes.events or changes.jobs)
            outgoing += messages
        return outgoing

    def hand_to(self, outage_buffer: OutageBuffer) -> None:
        outage_buffer.names.update(self._leases.held)
        for fleet in {*self.fleets.values(), *self._drained}:
            if not fleet.agents_resend:
                outage_buffer.keep(fleet, self._drained[fleet][0].jobs if fleet in self._drained else ())

    def _load(self, listing: Listing, now: float) -> None:
        record = self._writer.record(listing.id)
        core = _CORES[record.schedule.settings.mode]
        fleet = core(record, self._writer.saved(listing.id), self._most_sensors)
        fleet.announce(random.getrandbits(31), now)
        self.fleets[listing.name], self._reports[listing.id] = fleet, None
        log.info("serving fleet %s", listing.name)

    def _configure(self, fleet: Fleet) -> None:
        fleet.configure(self._writer.record(fleet.id).schedule.settings)

    def _drain(self, fleet: Fleet, now: float) -> None:
        self._solve_queue.collect(fleet, now)
        fleet.tick(now)
        if fleet.name in self._leases.leaving:
            fleet.flush()
        changes, messages = fleet.drain()
        if changes or messages:
            self._drained[fleet] = changes, messages

    def _write(self, fleet: Fleet) -> None:
        changes, _ = self._drained[fleet]
        self._writer.write(fleet.id, changes)
        if changes.jobs:
            self._solve_queue.notice_jobs(fleet)

    def _guarded(self, name: str, work: Callable[[*Arguments], None], *arguments: *Arguments) -> bool:
        """Do some of a fleet's work. False if that failed, and the fleet has been set aside."""
        try:
            work(*arguments)
        except Exception as error:
            if is_outage(error):
                raise
            self._set_aside(name, error)
            return False
        return True

    def _set_aside(self, name: str, error: Exception) -> None:
        if fleet := self.fleets.pop(name, None):
            self._drained.pop(fleet, None)
        (shortest_s, longest_s), now, last = SET_ASIDE_S, time.monotonic(), self._faults.get(name)
        wait_s = min(2 * last.wait_s, longest_s) if last and now < last.retry_at + longest_s else shortest_s
        self._faults[name] = _Fault(now + wait_s, wait_s)
        problem = f"the fleet is set aside for {wait_s:.0f} s after {type(error).__name__}: {cause(error)}"
        self._reports[self._leases.held[name].id] = problem
        log.error("fleet %s: %s", name, problem, exc_info=error)

    def _refuse_hello(self, fleet: str, agent: str, payload: bytes) -> None:
        with suppress(MalformedPacket):
            if (token := Presence.decode(payload).token) is not None:
                error = f"the service has no fleet named {topics.checked_name(fleet)!r}"
                topic = topics.notices(fleet, topics.checked_name(agent))
                self._outgoing.append(Message(topic, Notice(token=token, error=error).encode()))
