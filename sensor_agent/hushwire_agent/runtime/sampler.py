"""Reads every source once a slot, so that a slow or failing one delays no other."""

import queue
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from hushwire_agent.sources import ReadError, Source

MAX_CATCH_UP_SLOTS = 1000


class Reading(NamedTuple):
    """A sensor's value in a slot, or the reason it has none."""

    sensor: str
    slot: int
    value: float | None
    error: str | None


class Sampler:
    """One thread calls `start` at each slot, and `collect` after that, at `due_at` and when woken.

    Each blocking source has a daemon thread of its own, which calls `wake` when it has a result. A thread
    that hangs in a driver cannot be stopped, so its source gets no new read until it returns.
    """

    def __init__(self, sources: Mapping[str, Source], wake: Callable[[], None]) -> None:
        self._instant = {sensor: source for sensor, source in sources.items() if source.instant}
        self._workers = [
            _Worker(sensor, source, source.timeout_s, wake)
            for sensor, source in sources.items()
            if source.timeout_s is not None
        ]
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
            for worker in self._workers:
                worker.forget()
        self._slot = slot
        for worker in self._workers:
            self._ready += worker.collect(now)
            worker.start(slot, now, period_s)
        for each in range(first, slot + 1):
            self._ready += [_read(sensor, source, each) for sensor, source in self._instant.items()]

    def collect(self, now: float) -> list[Reading]:
        """The readings settled since the last call: each sensor's in slot order, and the instant ones too."""
        readings, self._ready = self._ready, []
        for worker in self._workers:
            readings += worker.collect(now)
        return readings

    @property
    def due_at(self) -> float | None:
        """When the next read times out."""
        return min((worker.due_at for worker in self._workers if worker.due_at is not None), default=None)


class _Worker:
    """One blocking source. Only the two queues are shared with its thread."""

    def __init__(self, sensor: str, source: Source, timeout_s: float, wake: Callable[[], None]) -> None:
        self._sensor = sensor
        self._timeout_s = timeout_s
        self._requests: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Reading] = queue.SimpleQueue()
        self._busy = False
        self._slot = 0
        self._skipped: list[Reading] = []
        self.due_at: float | None = None
        """Set while the read under way is still wanted."""
        threading.Thread(target=self._serve, args=(source, wake), name=f"read {sensor}", daemon=True).start()

    def start(self, slot: int, now: float, period_s: float) -> None:
        if self._busy:
            reason = f"an earlier read has not returned, and the period is {period_s:g} s"
            self._skipped.append(Reading(self._sensor, slot, None, reason))
        else:
            self._busy, self._slot, self.due_at = True, slot, now + self._timeout_s
            self._requests.put(slot)

    def collect(self, now: float) -> list[Reading]:
        """Skipped slots wait behind the read that held them up, to keep slot order."""
        settled = []
        if not self._results.empty():
            self._busy, result = False, self._results.get()
            if self.due_at is not None:
                settled.append(result)
        elif self.due_at is not None:
            if now < self.due_at:
                return []
            reason = f"no value within timeout_s = {self._timeout_s:g}"
            settled.append(Reading(self._sensor, self._slot, None, reason))
        settled += self._skipped
        self.forget()
        return settled

    def forget(self) -> None:
        self.due_at = None
        self._skipped.clear()

    def _serve(self, source: Source, wake: Callable[[], None]) -> None:
        while True:
            self._results.put(_read(self._sensor, source, self._requests.get()))
            wake()


def _read(sensor: str, source: Source, slot: int) -> Reading:
    try:
        return Reading(sensor, slot, source.read(slot), None)
    except ReadError as error:
        return Reading(sensor, slot, None, str(error))
    except Exception as error:  # Whatever one read does, the next slot must still be read.
        return Reading(sensor, slot, None, f"{type(error).__name__}: {error}")
