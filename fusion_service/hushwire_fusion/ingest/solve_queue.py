"""Works through the stored backlog of closed windows, off the network loop."""

import logging
import signal
import time
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass

from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.records import Job, WindowEstimate
from hushwire_fusion.store.writer import Writer
from hushwire_fusion.sums.estimator import estimate
from hushwire_fusion.workers import Workers

log = logging.getLogger(__name__)

WINDOWS_PER_BATCH = 64
BATCH_S = 0.5
"""After so long the worker returns what it has, and the other windows stay in the backlog."""
MOST_CRASHES = 3
"""A window is given up once a worker that starts properly has crashed this often on it alone."""
RESTART_S = 10.0
HUNG_S = 60
"""The solver keeps its own time limit. A worker that overruns it so far is ended."""


@dataclass
class _Queue:
    batch: Future[list[WindowEstimate]] | None = None
    caught_up: bool = False
    suspect: bool = False
    """The worker died while it had this fleet's batch, and perhaps others'."""
    isolated_window: int | None = None
    """The window that the worker has alone."""
    crashes: int = 0


class SolveQueue:
    """A fleet has at most one batch with the worker, so results come in order and fleets take turns."""

    def __init__(self, wake: Callable[[], None], solve: Callable[[Job], WindowEstimate] = estimate) -> None:
        self._wake, self._solve = wake, solve
        self._workers = Workers(1)
        self._queues: dict[Fleet, _Queue] = {}
        self._check: Future[list[WindowEstimate]] | None = None
        self._check_at = 0.0

    def collect(self, fleet: Fleet, now: float) -> None:
        """Give the fleet the results that are ready."""
        queue = self._queues.get(fleet)
        if queue is None or queue.batch is None or not queue.batch.done():
            return
        batch, queue.batch = queue.batch, None
        try:
            results = batch.result()
        except BrokenExecutor:
            log.warning("fleet %s: the solving process died", fleet.name)
            self._check, queue.suspect = None, True
            queue.crashes += queue.isolated_window is not None
            if queue.isolated_window is None or queue.crashes < MOST_CRASHES:
                return
            results = [_failure(queue.isolated_window, "its process died")]
        self._queues[fleet] = _Queue()
        for result in results:
            fleet.learn(result, now)

    def notice_jobs(self, fleet: Fleet) -> None:
        if queue := self._queues.get(fleet):
            queue.caught_up = False

    def dispatch(self, fleets: Iterable[Fleet], writer: Writer) -> None:
        """Call this with all the owned fleets, after collected results have been written."""
        self._queues = {fleet: self._queues.get(fleet) or _Queue() for fleet in fleets}
        suspect = next((fleet for fleet, queue in self._queues.items() if queue.suspect), None)
        if suspect is None:
            for fleet, queue in self._queues.items():
                if not queue.batch and not queue.caught_up:
                    jobs = writer.jobs(fleet.id, WINDOWS_PER_BATCH)
                    queue.batch, queue.caught_up = self._submit(jobs) if jobs else None, not jobs
        elif not any(queue.batch for queue in self._queues.values()) and self._worker_starts():
            queue, jobs = self._queues[suspect], writer.jobs(suspect.id, 1)
            queue.batch, queue.isolated_window = self._submit(jobs), min(jobs, default=None)

    def close(self) -> None:
        self._workers.close()

    def _worker_starts(self) -> bool:
        """Whether a new worker has done an empty batch. If none can, no window caused the crash."""
        if self._check is None and time.monotonic() >= self._check_at:
            self._check = self._submit({})
        if self._check is None or not self._check.done():
            return False
        if self._check.exception():
            log.error("the solving process cannot start; windows wait in the backlog")
            self._check, self._check_at = None, time.monotonic() + RESTART_S
        return self._check is not None

    def _submit(self, jobs: dict[int, bytes]) -> Future[list[WindowEstimate]]:
        batch = self._workers.submit(_solve_some, self._solve, jobs)
        batch.add_done_callback(lambda _: self._wake())
        return batch


def _solve_some(solve: Callable[[Job], WindowEstimate], jobs: dict[int, bytes]) -> list[WindowEstimate]:
    results, deadline = [], time.monotonic() + BATCH_S
    for window, job in jobs.items():
        signal.alarm(HUNG_S)
        try:
            results.append(solve(Job.from_bytes(job)))
        except Exception as error:  # tried again, it would hold up all later windows for ever
            log.exception("the solver failed on window %d", window)
            results.append(_failure(window, f"{type(error).__name__}: {error}"))
        if time.monotonic() > deadline:
            break
    signal.alarm(0)
    return results


def _failure(window: int, cause: str) -> WindowEstimate:
    return WindowEstimate(window, (), (), False, f"the solver failed: {cause}", 0, 0)
