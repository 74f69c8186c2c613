"""The cores of the fleets that this instance holds, kept in step with the store.

A fleet whose core fails is set aside and later loaded afresh, while the others go on. Nothing that it had
left uncommitted was acknowledged.
"""

import logging
import random
import time
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple, TypeVarTuple

from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.alarms.owner import Alarms
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.fleets import clocks
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.fleets.router import Router
from hushwire_fusion.ingest.leases import Leases
from hushwire_fusion.ingest.outage_buffer import OutageBuffer
from hushwire_fusion.ingest.solve_queue import SolveQueue
from hushwire_fusion.query.times import iso_time
from hushwire_fusion.records import Changes, FleetRecord, WallClock
from hushwire_fusion.store.attendance import Attendance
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
        self._router = Router()
        self.fleets = self._router.fleets
        self.has_more_work = self.ingested = False
        self._writer, self._leases, self._solve_queue = writer, leases, solve_queue
        self._most_sensors = most_sensors
        self._alarms, self._listening = Alarms(self.fleets, writer.alarms), False
        self.clock: WallClock | None = None
        """By which fleets are loaded. Change it only after `reload` and a commit."""
        self.doubt: str | None = None
        """The latest news of stored readings whose clock has been contradicted."""
        self._reloading: set[str] = set()
        self._outgoing: list[Message] = []
        self._drained: dict[Fleet, tuple[Changes, list[Message]]] = {}
        self._faults: dict[str, _Fault] = {}
        self._reports: dict[int, str | None] = {}

    def receive(self, messages: list[Message], now: float) -> None:
        for topic, payload, retained in messages:
            # The broker repeats a retained message at each subscription, with nothing to say how old it is.
            if retained or not (uplink := topics.parse_uplink(topic)):
                continue
            try:
                self._router.receive(uplink, payload, now)
            except Exception as error:  # its agent would send it again to a fleet that was loaded afresh
                if not (fleet := self._router.fleet_of(uplink)) or fleet.drop("failed", error):
                    log.exception("failed on a packet on %s", topic[:200])

    def announce(self, now: float) -> None:
        """After a new connection: the broker may have lost its retained messages, and we some events."""
        self._leases.withdraw_again()
        self._alarms.silence.start_again()
        for fleet in list(self.fleets.values()):
            self._guarded(fleet.name, fleet.announce, random.getrandbits(31), now)

    def reconcile(self, now: float, *, ready: bool) -> None:
        """Take up, change and give up fleets, and obey commands. `commit` must follow."""
        leases, began = self._leases, time.monotonic()
        self._outgoing += leases.review(ready=ready)
        self._listening = ready
        self.has_more_work, self._router.known = bool(leases.leaving), leases.active
        for name in sorted(leases.held.keys() - leases.leaving):
            listing = leases.active[name]
            changed, leases.held[name] = listing.revision != leases.held[name].revision, listing
            if name in self.fleets:
                if changed:
                    self._guarded(name, self._configure, self.fleets[name], now)
            elif time.monotonic() > began + LOADING_S:
                self.has_more_work = True
            elif changed or name not in self._faults or began >= self._faults[name].retry_at:
                self._guarded(name, self._load, listing, now)
        names = {fleet.id: name for name, fleet in self.fleets.items()}
        for command in self._writer.commands():
            if fleet := self.fleets.get(names.get(command.fleet, "")):
                self._writer.finish(command)
                self._guarded(fleet.name, fleet.obey, command, now)

    def reload(self) -> None:
        """Have every fleet loaded afresh after the next commit."""
        self._router.acknowledge_all()
        self._reloading.update(self.fleets)

    def attend(self, attendance: Attendance, *, hearing: bool) -> None:
        """Say which fleets are being ingested. Call this after `commit`."""
        self._writer.attend(attendance, frozenset(fleet.id for fleet in self.fleets.values() if hearing))

    def leave(self) -> None:
        """Make the next commit every fleet's last."""
        self._router.acknowledge_all()
        self._leases.leaving = set(self._leases.held)

    def commit(self, now: float) -> list[Message]:
        """Store all that has happened, and return the messages that may now be published."""
        for fleet in list(self.fleets.values()):
            self._guarded(fleet.name, self._drain, fleet, now)
        answers = self._router.drain(now)
        # On PostgreSQL a refused statement spoils its transaction, so the others are written again.
        while not all(self._guarded(fleet.name, self._write, fleet, now) for fleet in list(self._drained)):
            self._writer.rollback()
            answers = []  # they may speak of what was not stored, and agents will ask again
        written = [(fleet, changes) for fleet, (changes, _) in self._drained.items()]
        self._alarms.finish(written, now, listening=self._listening)
        while self._reports:
            self._writer.report(*self._reports.popitem())
        for name in self._leases.leaving | self._reloading:
            self._router.remove(name)
        self.has_more_work |= bool(self._reloading)
        self._reloading.clear()
        self._solve_queue.dispatch(self.fleets.values(), self._writer)
        self._writer.commit()
        drained, outgoing, self._drained, self._outgoing = self._drained, self._outgoing, {}, []
        self._leases.release()
        for changes, messages in drained.values():
            self.ingested |= bool(changes.runs or changes.jobs)
            outgoing += messages
        return outgoing + answers

    def pack(self, now: float, length_s: float) -> bool:
        """Settle runs into blocks for about so long, in a transaction of its own. True if more are due."""
        packer = self._writer.packer
        if packer.has_work:
            try:
                packer.work((fleet.id for fleet in self.fleets.values()), now, length_s)
                self._writer.commit()
            except Exception as error:
                if is_outage(error):
                    raise
                self._writer.rollback()
                log.exception("failed to pack a sensor's readings, which stay as they arrived")
        return packer.has_work

    def hand_to(self, outage_buffer: OutageBuffer) -> None:
        outage_buffer.names.update(self._leases.held)
        for fleet in {*self.fleets.values(), *self._drained}:
            if not fleet.agents_resend:
                outage_buffer.keep(fleet, self._drained[fleet][0].jobs if fleet in self._drained else ())

    def _load(self, listing: Listing, now: float) -> None:
        record = self._writer.record(listing.id)
        if self.clock:
            self._begin_stint(record, self.clock, now)
        core = _CORES[record.schedule.settings.mode]
        fleet = core(record, self._writer.saved(listing.id, now), self._most_sensors)
        fleet.own_limits = self._writer.sensor_limits(listing.id)
        fleet.announce(random.getrandbits(31), now)
        self._router.add(fleet)
        self._reports[listing.id] = None
        log.info("serving fleet %s", listing.name)

    def _begin_stint(self, record: FleetRecord, clock: WallClock, now: float) -> None:
        before = self._writer.stints(record.id)
        after = clocks.continued(before, clock, now, min(era.period_s for era in record.eras))
        changed = [new for old, new in zip_longest(before, after) if old != new]
        self._writer.write(record.id, Changes(stints=changed))
        self._writer.commit()
        if doubted := [stint for stint in changed if stint.doubted]:
            first_s, last_s = min(s.first_s for s in doubted), max(s.last_s for s in doubted)
            self.doubt = (
                f"fleet {record.name}: the present clock contradicts the one that ran from "
                f"{iso_time(first_s, 1)} to {iso_time(last_s, 1)}, whose readings are now unconfirmed"
            )
            log.warning("%s", self.doubt)

    def _configure(self, fleet: Fleet, now: float) -> None:
        schedule = self._writer.record(fleet.id).schedule
        if (schedule.origin_s, schedule.settings.period_s) == (
            fleet.schedule.origin_s,
            fleet.schedule.settings.period_s,
        ):
            fleet.set_limits(self._writer.sensor_limits(fleet.id))
            if schedule.settings != fleet.schedule.settings:  # or else only a sensor's have changed
                fleet.configure(schedule.settings, now)
        else:
            self._reloading.add(fleet.name)

    def _drain(self, fleet: Fleet, now: float) -> None:
        self._solve_queue.collect(fleet, now)
        fleet.tick(now)
        if fleet.name in self._leases.leaving or fleet.name in self._reloading:
            fleet.flush()
        changes, messages = fleet.drain()
        if changes or messages or self._alarms.needs_review(fleet):
            self._drained[fleet] = changes, messages

    def _write(self, fleet: Fleet, now: float) -> None:
        changes, _ = self._drained[fleet]
        self._writer.write(fleet.id, changes)
        self._alarms.write(fleet, changes, now)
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
        if fleet := self._router.remove(name):
            self._drained.pop(fleet, None)
            self._router.forget_frames()
        (shortest_s, longest_s), now, last = SET_ASIDE_S, time.monotonic(), self._faults.get(name)
        wait_s = min(2 * last.wait_s, longest_s) if last and now < last.retry_at + longest_s else shortest_s
        self._faults[name] = _Fault(now + wait_s, wait_s)
        problem = f"the fleet is set aside for {wait_s:.0f} s after {type(error).__name__}: {cause(error)}"
        self._reports[self._leases.held[name].id] = problem
        log.error("fleet %s: %s", name, problem, exc_info=error)
