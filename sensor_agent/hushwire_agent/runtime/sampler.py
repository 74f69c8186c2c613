"""Reads every source once a slot, so that a slow or failing one delays no other."""

import heapq
import queue
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from hushwire_agent.runtime.fault_log import FaultLog
from hushwire_agent.runtime.pool import Pool
from hushwire_agent.sources import ReadError, Source

MAX_CATCH_UP_SLOTS = 1000
POOL_THREADS = 32
"""A thread reserves 8 MB of address space, and a 32-bit Pi has 3 GB."""
SLOW_S = 0.25

# Every sampler shares these. A source whose last read was slow goes to the second, out of the others' way.
_QUICK, _SLOW = Pool(POOL_THREADS), Pool(POOL_THREADS)


class Reading(NamedTuple):
    """A sensor's value in a slot, or the reason it has none."""

    sensor: str
    slot: int
    value: float | None
    error: str | None


@dataclass(eq=False)
class _Read:
    """A read under way. A pool's thread sets `begun` and `result`, and nothing else."""

    sensor: str
    slot: int
    due_at: float
    wanted: bool = True
    begun: bool = False
    result: Reading | None = None
    skipped: list[Reading] = field(default_factory=list)
    """The slots that it has held up. They wait behind it, to keep slot order."""

    def __lt__(self, other: "_Read") -> bool:
        return self.due_at < other.due_at


class Sampler:
    """One thread calls `start` at each slot, and `collect` after that, at `due_at` and when woken.

    Blocking sources are read by a pool, which calls `wake` when it has a result. A thread that hangs in a
    driver cannot be stopped, so its source gets no new read until it returns. Pushed sources are read on the
    spot, except that the first read waits for a first value, so that a stream just starting is no fault.
    Faults are logged, unless `quiet`.
    """

    def __init__(
        self, sources: Mapping[str, Source], wake: Callable[[], None], *, quiet: bool = False
    ) -> None:
        self._sources, self._wake = sources, wake
        self._instant = {sensor: source for sensor, source in sources.items() if source.instant}
        self._log = None if quiet else FaultLog()
        self._under_way: dict[str, _Read] = {}
        self._deadlines: list[_Read] = []
        self._returned: queue.SimpleQueue[_Read] = queue.SimpleQueue()
        self._pools = dict.fromkeys(sources, _QUICK)
        self._ready: list[Reading] = []
        self._slot: int | None = None

    def start(self, slot: int, now: float, period_s: float) -> None:
        """Begin this slot's reads, without blocking. Starting the same slot again does nothing.

        Instant sources also make up the slots missed since the last start. After a step backwards or beyond
        MAX_CATCH_UP_SLOTS the slots are on a new clock, and reads begun on the old one are forgotten.
        """
        if slot == self._slot:
            return
        if self._slot is not None and 0 < slot - self._slot <= MAX_CATCH_UP_SLOTS:
            first = self._slot + 1
        else:
            first = slot
            self._ready.clear()
            for read in self._under_way.values():
                read.wanted = False
        self._settle(now)
        for sensor, source in self._sources.items():
            if source.timeout_s is not None:
                self._begin(_Read(sensor, slot, now + source.timeout_s), source, period_s)
        self._slot = slot
        for each in range(first, slot + 1):
            self._ready += [_read(sensor, source, each) for sensor, source in self._instant.items()]

    def collect(self, now: float) -> list[Reading]:
        """The readings settled since the last call: each sensor's in slot order, and the instant ones too."""
        self._settle(now)
        readings, self._ready = self._ready, []
        if self._log:
            for reading in readings:
                self._log.note(reading.sensor, reading.error, now)
        return readings

    @property
    def due_at(self) -> float | None:
        """When the next read times out."""
        return self._deadlines[0].due_at if self._deadlines else None

    def _begin(self, read: _Read, source: Source, period_s: float) -> None:
        sensor, earlier = read.sensor, self._under_way.get(read.sensor)
        if source.when_heard and self._slot is not None:
            if earlier:
                self._report(self._under_way.pop(sensor))
            self._ready.append(_read(sensor, source, read.slot))
        elif earlier:
            reason = f"an earlier read has not returned, and the period is {period_s:g} s"
            (earlier.skipped if earlier.wanted else self._ready).append(
                Reading(sensor, read.slot, None, reason)
            )
        else:
            self._under_way[sensor] = read
            heapq.heappush(self._deadlines, read)
            if source.when_heard:
                source.when_heard(partial(self._hand_back, read))
            else:
                self._pools[sensor].submit(source.bus or read, partial(self._perform, read, source))

    def _perform(self, read: _Read, source: Source) -> None:
        if read.wanted:
            read.begun, began_at = True, time.monotonic()
            read.result = _read(read.sensor, source, read.slot)
            self._pools[read.sensor] = _SLOW if time.monotonic() - began_at > SLOW_S else _QUICK
        self._hand_back(read)

    def _hand_back(self, read: _Read) -> None:
        self._returned.put(read)
        self._wake()

    def _settle(self, now: float) -> None:
        while not self._returned.empty():
            read = self._returned.get()
            self._under_way.pop(read.sensor, None)
            self._report(read)
        while self._deadlines and (not self._deadlines[0].wanted or self._deadlines[0].due_at <= now):
            self._report(heapq.heappop(self._deadlines))

    def _report(self, read: _Read) -> None:
        """Settle a read as it stands, once."""
        if not read.wanted:
            return
        read.wanted, source = False, self._sources[read.sensor]
        if source.when_heard:
            reading = _read(read.sensor, source, read.slot)
        else:
            reason = f"no value within timeout_s = {source.timeout_s:g}"
            if not read.begun:
                reason += ", all spent waiting behind other sensors' reads"
            reading = read.result or Reading(read.sensor, read.slot, None, reason)
        self._ready += [reading, *read.skipped]


def _read(sensor: str, source: Source, slot: int) -> Reading:
    try:
        return Reading(sensor, slot, source.read(slot), None)
    except ReadError as error:
        return Reading(sensor, slot, None, str(error))
    except Exception as error:  # Whatever one read does, the next slot must still be read.
        return Reading(sensor, slot, None, f"{type(error).__name__}: {error}")
