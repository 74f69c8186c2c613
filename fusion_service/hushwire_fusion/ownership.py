"""The fleets that this instance owns, kept in step with the store."""

import logging
import random
from contextlib import suppress

from hushwire import topics
from hushwire.control import Notice, Presence
from hushwire.errors import MalformedPacket
from hushwire.wire import Message
from hushwire_fusion.events_fleet import EventsFleet
from hushwire_fusion.fleet import Fleet, withdrawal
from hushwire_fusion.records import Command
from hushwire_fusion.store.writer import Listing, Writer
from hushwire_fusion.sums_fleet import SumsFleet

log = logging.getLogger(__name__)


class Ownership:
    """Lasts as long as its writer: after a database error both are thrown away, since nothing that was
    uncommitted has been acknowledged."""

    def __init__(self, writer: Writer, most_sensors: int) -> None:
        self.writer = writer
        self.fleets: dict[str, Fleet] = {}
        self.outgoing: list[Message] = []
        self._most_sensors = most_sensors
        self._revisions: dict[int, int] = {}
        self._active: set[str] = set()
        self._withdrawn: set[str] = set()

    @property
    def subscriptions(self) -> list[str]:
        return [topics.presence("+", "+"), *(fleet.subscription for fleet in self.fleets.values())]

    def receive(self, messages: list[Message], now: float) -> None:
        for topic, payload, _ in messages:
            if uplink := topics.parse_uplink(topic):
                if fleet := self.fleets.get(uplink[0]):
                    fleet.receive(uplink, payload, now)
                elif uplink[0] not in self._active and uplink[1] and not uplink[2]:
                    self._turn_away(uplink[0], uplink[1], payload)

    def announce(self, now: float) -> None:
        """After a new connection: the broker may have lost its retained messages, and we some events."""
        self._withdrawn.clear()
        for fleet in self.fleets.values():
            fleet.announce(random.getrandbits(31), now)

    def reconcile(self, now: float) -> None:
        """Take up, change and give up fleets. Call this only when all changes have been committed."""
        listings = self.writer.listings()
        active = {listing.id: listing for listing in listings if not listing.retired}
        self._active = {listing.name for listing in active.values()}
        share = self.writer.locks.share(len(active))
        for fleet in list(self.fleets.values()):
            if fleet.id not in active or len(self.fleets) > share:
                self.writer.locks.release(fleet.id)
                del self.fleets[fleet.name], self._revisions[fleet.id]
                log.info("gave up fleet %s", fleet.name)
        retired = {listing.name for listing in listings if listing.retired}
        for name in retired - self._withdrawn:
            self.outgoing += withdrawal(name)
        self._withdrawn = retired
        for listing in active.values():
            if listing.id not in self._revisions:
                if len(self.fleets) < share and self.writer.locks.take(listing.id):
                    self._take_up(listing, now)
            elif self._revisions[listing.id] != listing.revision:
                self._revisions[listing.id] = listing.revision
                self.fleets[listing.name].configure(self.writer.record(listing.id).schedule.settings)
        for command in self.writer.commands():
            if command.fleet in self._revisions:
                _obey(self.fleets[active[command.fleet].name], command, now)
                self.writer.finish(command)

    def _take_up(self, listing: Listing, now: float) -> None:
        record = self.writer.record(listing.id)
        core = EventsFleet if record.schedule.settings.mode == "events" else SumsFleet
        fleet = self.fleets[listing.name] = core(record, self.writer.saved(listing.id), self._most_sensors)
        fleet.announce(random.getrandbits(31), now)
        self._revisions[listing.id] = listing.revision
        log.info("serving fleet %s", listing.name)

    def _turn_away(self, fleet: str, agent: str, payload: bytes) -> None:
        with suppress(MalformedPacket):
            if (token := Presence.decode(payload).token) is not None:
                error = f"the service has no fleet named {topics.checked_name(fleet)!r}"
                topic = topics.notices(fleet, topics.checked_name(agent))
                self.outgoing.append(Message(topic, Notice(token=token, error=error).encode()))


def _obey(fleet: Fleet, command: Command, now: float) -> None:
    if command.kind == "retire_sensor":
        fleet.roster.retire(command.argument)
    elif isinstance(fleet, EventsFleet):
        fleet.open_round(now, command.argument)
