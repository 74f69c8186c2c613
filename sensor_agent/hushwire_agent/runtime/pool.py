"""A bounded number of threads for reads that block."""

import ctypes
import platform
import queue
import threading
from collections import deque
from collections.abc import Callable, Hashable

_M_ARENA_MAX = -8


def share_heaps() -> None:
    """Keep glibc from reserving 64 MB of address space for each thread: 2 GB in all on four cores."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


class Pool:
    """Runs the jobs of one lane in turn, and lanes side by side. A job must not raise.

    The threads are daemons, unlike concurrent.futures', so one stuck in a driver cannot hold up the exit.
    """

    def __init__(self, most_threads: int) -> None:
        self._most_threads = most_threads
        self._threads = 0
        self._lock = threading.Lock()
        self._lanes: dict[Hashable, deque[Callable[[], None]]] = {}
        self._unserved: queue.SimpleQueue[Hashable] = queue.SimpleQueue()

    def submit(self, lane: Hashable, job: Callable[[], None]) -> None:
        with self._lock:
            if lane in self._lanes:
                self._lanes[lane].append(job)
                return
            self._lanes[lane] = deque([job])
            self._unserved.put(lane)
            if self._threads < min(len(self._lanes), self._most_threads):
                self._add_thread()

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._serve, name="read", daemon=True).start()
        except RuntimeError:  # the system allows no more, so those that there are must do
            if not self._threads:
                raise
        else:
            self._threads += 1

    def _serve(self) -> None:
        while True:
            lane = self._unserved.get()
            while job := self._next(lane):
                job()

    def _next(self, lane: Hashable) -> Callable[[], None] | None:
        with self._lock:
            if jobs := self._lanes[lane]:
                return jobs.popleft()
            del self._lanes[lane]
            return None
