"""Worker processes for solving, so that no solve holds the interpreter that ingests and answers."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import TypeVar, TypeVarTuple

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Workers:
    """Processes start when first needed, are replaced if they die, and never outlive the service."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._lock = threading.Lock()
        self._pool: ProcessPoolExecutor | None = None

    def submit(self, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Future[Result]:
        with self._lock:
            if self._pool:
                try:
                    return self._pool.submit(work, *arguments)
                except BrokenExecutor:
                    self._pool.shutdown(wait=False)
            self._pool = ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _prepare)
            return self._pool.submit(work, *arguments)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the service ends us
    os.nice(5)
    threadpool_limits(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
