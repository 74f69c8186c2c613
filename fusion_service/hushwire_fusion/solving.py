"""Works through the stored backlog of closed windows, off the network loop."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future

from hushwire_fusion.store.writer import Writer
from hushwire_fusion.sums import Job, WindowEstimate, estimate
from hushwire_fusion.sums_fleet import SumsFleet
from hushwire_fusion.workers import Workers

log = logging.getLogger(__name__)

WINDOWS_PER_BATCH = 16


class Solving:
    """A fleet has at most one batch with the worker, so results come in order and fleets take turns."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._workers = Workers(1)
        self._batches: dict[SumsFleet, Future[list[WindowEstimate]]] = {}
        self._caught_up: set[SumsFleet] = set()

    def collect(self, now: float) -> None:
        for fleet, batch in list(self._batches.items()):
            if batch.done():
                del self._batches[fleet]
                try:
                    for result in batch.result():
                        fleet.learn(result, now)
                except BrokenExecutor:
                    log.warning("the solving process died; its windows stay in the backlog")

    def notice_jobs(self, fleet: SumsFleet) -> None:
        self._caught_up.discard(fleet)

    def dispatch(self, fleets: Iterable[SumsFleet], writer: Writer) -> None:
        """Call this after collected results have been written."""
        owned = set(fleets)
        self._caught_up &= owned
        for fleet in owned - self._caught_up - self._batches.keys():
            if jobs := writer.jobs(fleet.id, WINDOWS_PER_BATCH):
                self._batches[fleet] = self._workers.submit(_estimate_all, jobs)
                self._batches[fleet].add_done_callback(lambda _: self._wake())
            else:
                self._caught_up.add(fleet)

    def close(self) -> None:
        self._workers.close()


def _estimate_all(jobs: list[bytes]) -> list[WindowEstimate]:
    return [estimate(Job.from_bytes(job)) for job in jobs]
