"""The interface of an output, and the thread that feeds one."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import closing
from typing import NamedTuple, Protocol

from sqlalchemy.exc import SQLAlchemyError

from hushwire.settings import FleetSettings
from hushwire_fusion.query.feed import Difference, Feed
from hushwire_fusion.query.latest import Snapshots
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import cause

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 0.25
"""A runner notices within this time that it has been stopped."""


class FleetUpdate(NamedTuple):
    name: str
    settings: FleetSettings
    difference: Difference


class Update(NamedTuple):
    """What has changed since the last update. If the store has failed, every value becomes stale."""

    fleets: list[FleetUpdate]
    """Each fleet that this instance owns. One that the output did not ask for has no sensors."""
    retired_fleets: list[str]
    """All of them, whoever owned them."""
    healthy: bool
    """Whether this instance is ingesting, and could read the store."""


class Output(ABC):
    """A destination for estimates. One thread calls all its methods, and an exception stops the service."""

    @abstractmethod
    def write(self, update: Update) -> None:
        """Send an update on. One comes every interval, even if nothing has changed."""

    def wait(self, timeout_s: float) -> int | None:
        """Pass at most this time between updates, serving the connection if there is one to keep.

        Returns the connection's number, or None while it is down and no update is wanted. After a new
        number the next update comes at once, and has every estimate.
        """
        time.sleep(timeout_s)
        return 0

    @abstractmethod
    def close(self) -> None:
        """Send what is waiting, and disconnect."""


class Owner(Protocol):
    @property
    def problem(self) -> str | None: ...

    @property
    def owned(self) -> frozenset[str]: ...


class Source(NamedTuple):
    """Where updates come from. Estimates are read from the store, so the owner's loop does no work."""

    catalogue: Catalogue
    snapshots: Snapshots
    owner: Owner


class Runner:
    """Feeds one output. Each has a thread of its own, so a slow destination delays no other.

    `fleets` names those whose estimates the output wants; None means all.
    """

    def __init__(
        self, output: Output, source: Source, interval_s: float, fleets: Collection[str] | None = None
    ) -> None:
        self._output, self._source, self._interval_s, self._wanted = output, source, interval_s, fleets
        self._feeds: dict[tuple[str, FleetSettings], Feed] = {}  # new settings make every estimate new
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True

    def run(self) -> None:
        connection: int | None = None
        due, problem = 0.0, None
        with closing(self._output):
            while not self._stopping:
                left_s = LONGEST_WAIT_S if connection is None else max(due - time.monotonic(), 0)
                before, connection = connection, self._output.wait(min(left_s, LONGEST_WAIT_S))
                if connection != before:
                    self._feeds, due = {}, 0.0
                if problem != self._source.owner.problem:  # that cannot wait for the next interval
                    due, problem = 0.0, self._source.owner.problem
                if connection is not None and time.monotonic() >= due:
                    self._output.write(self._update())
                    due = time.monotonic() + self._interval_s

    def _update(self) -> Update:
        catalogue, snapshots, owner = self._source
        owned = owner.owned
        try:
            found = {
                (fleet.name, fleet.schedule.settings): (
                    snapshots.take(fleet) if self._wanted is None or fleet.name in self._wanted else []
                )
                for fleet in catalogue.fleets()
                if fleet.name in owned
            }
            retired = [fleet.name for fleet in catalogue.fleets(retired=True)]
        except SQLAlchemyError as error:
            log.warning("cannot republish, as the database failed: %s", cause(error))
            return Update(self._withdrawn(()), [], healthy=False)
        lost = self._withdrawn(found) if owner.problem else []
        self._feeds = {key: self._feeds.get(key) or Feed() for key in found}
        fleets = [FleetUpdate(*key, self._feeds[key].advance(estimates)) for key, estimates in found.items()]
        return Update(fleets + lost, retired, healthy=not owner.problem)

    def _withdrawn(self, kept: Collection[tuple[str, FleetSettings]]) -> list[FleetUpdate]:
        return [FleetUpdate(*key, feed.withdraw()) for key, feed in self._feeds.items() if key not in kept]
