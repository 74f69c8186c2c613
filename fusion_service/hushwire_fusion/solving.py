"""Works through the stored backlog of closed windows, off the network loop."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass

from hushwire_fusion.fleet import Fleet
from hushwire_fusion.store.writer import Writer
from hushwire_fusion.sums import Job, WindowEstimate, estimate
from hushwire_fusion.sums_fleet import SumsFleet
from hushwire_fusion.workers import Workers

log = logging.getLogger(__name__)

WINDOWS_PER_BATCH = 64
BATCH_S = 0.5
"""After so long the worker returns what it has, and the other windows stay in the backlog."""
MOST_DEATHS = 3
"""A window is given up once the worker has died this often on it alone."""


@dataclass
class _Queue:
    batch: Future[list[WindowEstimate]] | None = None
    first_window: int = 0
    caught_up: bool = False
    deaths: int = 0


class Solving:
    """A fleet has at most one batch with the worker, so results come in order and fleets take turns."""

    def __init__(self, wake: Callable[[], None], solve: Callable[[Job], WindowEstimate] = estimate) -> None:
        self._wake, self._solve = wake, solve
        self._workers = Workers(1)
        self._queues: dict[Fleet, _Queue] = {}

    def collect(self, fleet: SumsFleet, now: float) -> None:
        """Give the fleet the results that are ready."""
        queue = self._queues.get(fleet)
        if queue is None or queue.batch is None or not queue.batch.done():
            return
        batch, queue.batch = queue.batch, None
        try:
            results = batch.result()
        except BrokenExecutor:
            log.warning("fleet %s: the solving process died", fleet.name)
            queue.deaths += 1
            if queue.deaths <= MOST_DEATHS:  # the first of them may have been any window's doing
                return
            results = [_failure(queue.first_window, "its process died")]
        queue.deaths = 0
        for result in results:
            fleet.learn(result, now)

    def notice_jobs(self, fleet: Fleet) -> None:
        if queue := self._queues.get(fleet):
            queue.caught_up = False

    def dispatch(self, fleets: Iterable[SumsFleet], writer: Writer) -> None:
        """Call this with all the sums fleets, after collected results have been written."""
        self._queues = {fleet: self._queues.get(fleet) or _Queue() for fleet in fleets}
        # A death fails every batch. Until it is explained, one window is tried at a time.
        suspects = {fleet: queue for fleet, queue in self._queues.items() if queue.deaths}
        for fleet, queue in (suspects or self._queues).items():
            if suspects and any(other.batch for other in self._queues.values()):
                return
            if queue.batch or queue.caught_up:
                continue
            if jobs := writer.jobs(fleet.id, 1 if suspects else WINDOWS_PER_BATCH):
                queue.batch, queue.first_window = (
                    self._workers.submit(_solve_some, self._solve, jobs),
                    min(jobs),
                )
                queue.batch.add_done_callback(lambda _: self._wake())
            else:
                queue.caught_up, queue.deaths = True, 0

    def close(self) -> None:
        self._workers.close()


def _solve_some(solve: Callable[[Job], WindowEstimate], jobs: dict[int, bytes]) -> list[WindowEstimate]:
    results, deadline = [], time.monotonic() + BATCH_S
    for window, job in jobs.items():
        try:
            results.append(solve(Job.from_bytes(job)))
        except Exception as error:  # tried again, it would hold up all later windows for ever
            log.exception("the solver failed on window %d", window)
            results.append(_failure(window, f"{type(error).__name__}: {error}"))
        if time.monotonic() > deadline:
            break
    return results


def _failure(window: int, cause: str) -> WindowEstimate:
    return WindowEstimate(window, (), (), False, f"the solver failed: {cause}", 0, 0)
