"""The loop that owns fleets: read from the broker, let the cores decide, commit, and only then publish."""

import logging
import secrets
import time
from collections.abc import Callable

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from hushwire.broker import Dialler
from hushwire.link import Link
from hushwire.wire import Message
from hushwire_fusion.config import FusionConfig
from hushwire_fusion.ownership import Ownership
from hushwire_fusion.solving import Solving
from hushwire_fusion.store.database import cause
from hushwire_fusion.store.writer import Writer
from hushwire_fusion.sums_fleet import SumsFleet

log = logging.getLogger(__name__)

IDLE_TICK_S = 0.25
COMMIT_INTERVAL_S = (0.05, 1.0)
"""The least and the most time between commits under load. Slow commits are spaced out, and so batch more."""
RECONCILE_INTERVAL_S = 0.5
RECOVERY_S = (1.0, 8.0)


class Service:
    """`run` is one thread, and the only one that touches a core. Others may call `nudge` and `stop`."""

    def __init__(self, config: FusionConfig, engine: Engine, clock: Callable[[], float] = time.time) -> None:
        self._config, self._engine, self._clock = config, engine, clock
        dialler = Dialler(config.broker, f"hushwire-{secrets.token_hex(6)}")
        self._link = Link(dialler, keepalive_s=30, longest_retry_s=2)
        self._solving = Solving(self._link.wake)
        self.owned: frozenset[str] = frozenset()  # the fleets' names, for other threads to read
        self._stopping = False
        self._reconcile_at = 0.0
        self._store_problem: str | None = "the service is starting"
        self._recovery_s = RECOVERY_S[0]

    @property
    def problem(self) -> str | None:
        """Why nothing can be ingested just now."""
        if self._link.connected:
            return self._store_problem
        return self._link.problem or "connecting to the broker"

    def nudge(self) -> None:
        """Look at the store's fleets and commands now."""
        self._reconcile_at = 0.0
        self._link.wake()

    def stop(self) -> None:
        self._stopping = True
        self._link.wake()

    def run(self) -> None:
        try:
            while not self._stopping:
                try:
                    self._own()
                except SQLAlchemyError as error:
                    self._store_problem = f"the database failed: {cause(error)}"
                    log.error("%s; agents keep their events until it is back", self._store_problem)
                    self._rest()
        finally:
            self._link.close()
            self._solving.close()

    def _own(self) -> None:
        writer = Writer(self._engine)
        try:
            self._serve(Ownership(writer, self._config.limits.sensors))
        finally:
            self.owned = frozenset()
            writer.close()

    def _serve(self, ownership: Ownership) -> None:
        session, commit_at, wait_s = self._link.session, 0.0, 0.0
        self._reconcile_at = 0.0
        while True:
            messages = self._link.poll(wait_s)
            now, started = self._clock(), time.monotonic()
            ownership.receive(messages, now)
            wait_s = commit_at - started
            if wait_s > 0 and not self._stopping:
                continue
            if session != self._link.session:
                session = self._link.session
                ownership.announce(now)
            self._commit(ownership, now)
            if self._stopping:
                return
            if started >= self._reconcile_at:
                self._reconcile_at = started + RECONCILE_INTERVAL_S
                ownership.reconcile(now)
                self.owned = frozenset(ownership.fleets)
                self._link.subscribe(ownership.subscriptions)
                self._commit(ownership, now)
            ended = time.monotonic()
            commit_at = ended + min(max(3 * (ended - started), COMMIT_INTERVAL_S[0]), COMMIT_INTERVAL_S[1])
            wait_s = IDLE_TICK_S

    def _commit(self, ownership: Ownership, now: float) -> None:
        self._solving.collect(now)
        outgoing: list[Message] = ownership.outgoing
        ownership.outgoing = []
        sums_fleets, ingested = [], False
        for fleet in ownership.fleets.values():
            fleet.tick(now)
            changes, messages = fleet.drain()
            outgoing += messages
            if changes:
                ownership.writer.write(fleet.id, changes)
                ingested |= bool(changes.events or changes.jobs)
            if isinstance(fleet, SumsFleet):
                sums_fleets.append(fleet)
                if changes.jobs:
                    self._solving.notice_jobs(fleet)
        self._solving.dispatch(sums_fleets, ownership.writer)
        ownership.writer.commit()
        self._link.publish(outgoing)
        self._store_problem = None
        if ingested:
            self._recovery_s = RECOVERY_S[0]

    def _rest(self) -> None:
        """Keep the link alive. What arrives meanwhile is not acknowledged, so agents will send it again."""
        until = time.monotonic() + self._recovery_s
        self._recovery_s = min(2 * self._recovery_s, RECOVERY_S[1])
        while not self._stopping and (left_s := until - time.monotonic()) > 0:
            self._link.poll(left_s)
