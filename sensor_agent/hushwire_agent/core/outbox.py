"""Readings that the service has not yet acknowledged.

The outbox holds readings and not frames, so whatever must be sent again goes in few, dense frames. An entry
is waiting, or in flight under the sequence number of the frame that took it.
"""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from hushwire.protocol.frames import is_stored

ENTRY_SLOTS = 256
"""The journal writes a growing entry whole each time, so none grows beyond this."""


class Channel(NamedTuple):
    fleet: str
    sensor: str
    period_s: float


class Kind(IntEnum):
    READINGS = 0
    """Doubles, with NaN for a failed read."""
    PACKED = 1
    """The same under zlib, once there are `ENTRY_SLOTS` of them: a long outage then fits in memory."""
    STOP = 2
    OLD_EVENT = 3
    """An event in wire format 1, from a 0.1 agent's journal."""


@dataclass(slots=True, eq=False)
class Entry:
    """Consecutive slots of one channel. Slots count whole periods of Unix time, and keys count up."""

    key: int
    channel: Channel
    kind: Kind
    last_slot: int
    slots: int
    unplaced: bool
    data: bytes = b""
    pinned: bool = False
    """Its slots are a guess that may have been sent, so moving them would store its readings twice."""

    @property
    def has_readings(self) -> bool:
        return self.kind <= Kind.PACKED

    def values(self) -> Sequence[float]:
        return array("d", zlib.decompress(self.data) if self.kind == Kind.PACKED else self.data)


class Outbox:
    """A fleet with more slots than its entry in `limits` loses its oldest, which are counted as `dropped`."""

    def __init__(self, saved: Iterable[Entry] = ()) -> None:
        self.entries = {entry.key: entry for entry in saved}
        self.waiting = dict(self.entries)
        self.limits: dict[str, int] = {}
        self.dropped = 0
        self.first_new_key = self._next_key = max(self.entries, default=0) + 1
        self.revised = False
        """Entries have moved in time since the last `drain`."""
        self._slots: defaultdict[str, int] = defaultdict(int)
        for entry in self.entries.values():
            self._slots[entry.channel.fleet] += entry.slots
        self._newest: dict[Channel, Entry] = {}
        self._ever_sent: set[int] = set()
        self._flight: dict[int, list[Entry]] = {}
        self._changed: dict[int, Entry | None] = {}

    def fuller_than(self, share: float) -> list[str]:
        """The fleets that have used more than this share of their room."""
        return [fleet for fleet, limit in self.limits.items() if self._slots[fleet] > share * limit]

    @property
    def crowded(self) -> bool:
        """Whether to ask for an acknowledgement before readings that have arrived push others out."""
        filling = self.fuller_than(1 / 4)
        return bool(filling) and any(
            entry.channel.fleet in filling for entry in chain(*self._flight.values())
        )

    def add(self, channel: Channel, last_slot: int, values: Sequence[float], *, unplaced: bool) -> None:
        entry = self._newest.get(channel)
        if (
            entry is None
            or entry.key not in self.waiting
            or entry.kind != Kind.READINGS
            or entry.last_slot != last_slot - len(values)
        ):
            entry = self._newest[channel] = self._begin(channel, Kind.READINGS, last_slot, unplaced)
        entry.data += array("d", values).tobytes()
        entry.last_slot, entry.slots = last_slot, entry.slots + len(values)
        if entry.slots >= ENTRY_SLOTS:
            entry.kind, entry.data = Kind.PACKED, zlib.compress(entry.data)
        self._changed[entry.key] = entry
        self._slots[fleet := channel.fleet] += len(values)
        while self._slots[fleet] > self.limits[fleet]:
            oldest = next(entry for entry in self.entries.values() if entry.channel.fleet == fleet)
            self.dropped += oldest.slots
            self._remove(oldest)

    def add_stop(self, channel: Channel, slot: int, *, unplaced: bool) -> None:
        self._begin(channel, Kind.STOP, slot, unplaced)

    def newest(self, channel: Channel) -> Entry | None:
        """The entry with the channel's latest reading, if it is waiting."""
        entry = self._newest.get(channel)
        return entry if entry and entry.key in self.waiting else None

    def send(self, seq: int, entries: Iterable[Entry]) -> None:
        self._flight[seq] = [self.waiting.pop(entry.key) for entry in entries]
        self._ever_sent.update(entry.key for entry in self._flight[seq])

    def in_flight(self, seq: int) -> bool:
        return seq in self._flight

    def acknowledge(self, stored: Sequence[tuple[int, int]]) -> bool:
        """Forget the frames in these ranges. True if one sent before them was lost, and so waits again."""
        arrived = {seq for seq in self._flight if is_stored(seq, stored)}
        lost = False
        while arrived:
            entries = self._flight.pop(seq := next(iter(self._flight)))
            for entry in entries:
                if entry.key not in self.entries:
                    continue
                if seq in arrived:
                    self._remove(entry)
                else:
                    self.waiting[entry.key], lost = entry, True
            arrived.discard(seq)
        return lost

    def resend(self) -> None:
        """Presume that everything in flight was lost."""
        self.waiting = dict(self.entries)
        self._flight.clear()

    def revise(self, change: Callable[[Entry], tuple[int, bool]]) -> None:
        """Give each unplaced entry a new last slot, and say whether it is still unplaced."""
        unplaced = [entry for entry in self.entries.values() if entry.unplaced and not entry.pinned]
        for entry in unplaced:
            entry.last_slot, entry.unplaced = change(entry)
            entry.pinned = entry.unplaced
            self._changed[entry.key] = entry
        self.revised |= bool(unplaced)

    def shift(self, slots: Callable[[Entry], int]) -> None:
        """Move each entry by so many slots. One that may have been stored already stays, as a guess."""
        for entry in self.entries.values():
            if not (by := slots(entry)):
                continue
            if entry.pinned or entry.key < self.first_new_key or entry.key in self._ever_sent:
                self.unplace(entry)
            else:
                entry.last_slot += by
                self._changed[entry.key], self.revised = entry, True

    def unplace_inherited(self) -> None:
        """The times of earlier boots' entries turn out to be no better than a guess."""
        for entry in self.entries.values():
            if entry.key < self.first_new_key and not entry.unplaced:
                self.unplace(entry)

    def drain(self) -> dict[int, Entry | None]:
        """What the journal has yet to learn, by key: an entry to write, or None to delete."""
        changed, self._changed, self.revised = self._changed, {}, False
        return {key: entry and replace(entry) for key, entry in changed.items()}

    def unplace(self, entry: Entry) -> None:
        entry.unplaced = entry.pinned = self.revised = True
        self._changed[entry.key] = entry
        if self._newest.get(entry.channel) is entry:
            del self._newest[entry.channel]

    def _begin(self, channel: Channel, kind: Kind, slot: int, unplaced: bool) -> Entry:
        key, self._next_key = self._next_key, self._next_key + 1
        entry = Entry(key, channel, kind, slot, 0, unplaced)
        self.entries[key] = self.waiting[key] = self._changed[key] = entry
        return entry

    def _remove(self, entry: Entry) -> None:
        del self.entries[entry.key]
        self.waiting.pop(entry.key, None)
        self._ever_sent.discard(entry.key)
        self._changed[entry.key] = None
        self._slots[entry.channel.fleet] -= entry.slots
