"""All of an owner's work on alarms, as steps of its transaction."""

from collections.abc import Iterable, Mapping

from hushwire_fusion.alarms.silence import SilenceWatch
from hushwire_fusion.alarms.watch import SensorWatch
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.records import Changes
from hushwire_fusion.store.alarms import AlarmWriter


class Alarms:
    """`fleets` are those that the owner serves, by name. It may change them at any time."""

    def __init__(self, fleets: Mapping[str, Fleet], store: AlarmWriter) -> None:
        self.silence = SilenceWatch(fleets, store)
        self._fleets, self._store = fleets, store
        self._watches: dict[Fleet, SensorWatch] = {}

    def needs_review(self, fleet: Fleet) -> bool:
        """Whether `write` has work even if the fleet has no changes."""
        return fleet not in self._watches or self._watches[fleet].reviewed != self._watches[fleet].limits

    def write(self, fleet: Fleet, changes: Changes, now: float) -> None:
        """After the fleet's changes have been written, and again if they are rolled back and rewritten."""
        if self.needs_review(fleet):
            self._watches.setdefault(fleet, SensorWatch(fleet, self._store)).review(now)
        self._watches[fleet].take(changes, now)

    def finish(self, written: Iterable[tuple[Fleet, Changes]], now: float, *, listening: bool) -> None:
        """Just before the commit."""
        self._watches = {fleet: self._watches[fleet] for fleet in self._fleets.values()}
        for watch in self._watches.values():
            watch.reviewed = watch.limits
            if listening:
                watch.tick(now)
        if listening:
            self.silence.tick(written, now)
