"""The loop that owns fleets: read from the broker, let the cores decide, commit, and only then publish."""

import logging
import math
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from hushwire.mqtt.connect import Dialler
from hushwire.mqtt.link import MOST_PER_POLL, Link
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.config import FusionConfig
from hushwire_fusion.ingest.leases import Leases
from hushwire_fusion.ingest.outage_buffer import OutageBuffer
from hushwire_fusion.ingest.owned_fleets import OwnedFleets
from hushwire_fusion.ingest.solve_queue import SolveQueue
from hushwire_fusion.ingest.wall_clock import WatchedClock
from hushwire_fusion.query.times import iso_time
from hushwire_fusion.store.attendance import FRESH_S, Attendance
from hushwire_fusion.store.database import cause
from hushwire_fusion.store.writer import Writer

log = logging.getLogger(__name__)

IDLE_TICK_S = 0.25
COMMIT_INTERVAL_S = (0.05, 1.0)
"""The least and the most time between commits under load. Slow commits are spaced out, and so batch more."""
MOST_PER_COMMIT = 10_000
PUBLISHED_PER_POLL = 2000
"""These two keep every step short, even in a large fleet: a long silence makes others take it over."""
RECONCILE_INTERVAL_S = 0.5
PACKING_S = 0.025
"""The least time for packing after a commit. A slow commit is followed by as long a time."""
BUSY_PACKING_INTERVAL_S = 1.0
"""While messages are queued, packing takes turns only this often: runs can wait, and the broker drops."""
BROKER_GRACE_S = 3.0
"""An instance that has had no broker for this long leaves its fleets to those that have one."""
RETRY_S = (1.0, 8.0)
"""The wait after a database failure. It grows while writes keep failing, as each try makes agents resend."""
RECOVERY_S = 5.0
"""After a failure the service is healthy once it has stored readings, or has had none to store so long."""
PROBE_INTERVAL_S = 1.5
ANSWER_S = 2.5
"""With these two, a broker that falls silent is noticed within five seconds."""


class IngestLoop:
    """`run` is one thread, and the only one that touches a core. Others may call `nudge` and `stop`."""

    def __init__(self, config: FusionConfig, engine: Engine, clock: Callable[[], float] = time.time) -> None:
        self._config, self._engine = config, engine
        self._wall, self.attendance = WatchedClock(clock), Attendance(engine)
        self._clock = self._wall.now
        self.clock_news: str | None = None
        dialler = Dialler(config.broker, f"hushwire-{secrets.token_hex(6)}")
        self._link = Link(dialler, keepalive_s=30, longest_retry_s=2)
        self._solve_queue = SolveQueue(self._link.wake)
        self._outage_buffer = OutageBuffer()
        self.owned: frozenset[str] = frozenset()  # the fleets' names, for other threads to read
        self._stopping = self._is_unanswered = False
        self._reconcile_at = 0.0
        self._connected_at = -math.inf
        self._committed_at: float | None = None
        self._failure: str | None = None
        self._retry_s = RETRY_S[0]

    @property
    def problem(self) -> str | None:
        """Why nothing can be ingested just now."""
        if problem := self._link_problem:
            return problem
        if self._failure or self._committed_at is None:
            return self._failure or "the service is starting"
        if time.monotonic() - self._committed_at > FRESH_S:
            return f"the database has not answered for {FRESH_S:g} s"
        return None

    @property
    def _link_problem(self) -> str | None:
        if not self._link.connected:
            return self._link.problem or "connecting to the broker"
        return "the broker is not answering" if self._is_unanswered else self._link.refusal

    def nudge(self) -> None:
        """Look at the store's fleets and commands now."""
        self._reconcile_at = 0.0
        self._link.wake()

    def stop(self) -> None:
        self._stopping = True
        self._link.wake()

    def run(self) -> None:
        with closing(self._solve_queue), closing(self._link):
            while not self._stopping:
                try:
                    with closing(
                        Writer(self._engine, [each.name for each in self._config.history_outputs])
                    ) as writer:
                        self._own(writer)
                except SQLAlchemyError as error:
                    self._fail(f"the database failed: {cause(error)}")
                    self._wait(self._retry_s)
            self._outage_buffer.abandon()

    def _own(self, writer: Writer) -> None:
        if self._failure:
            self._retry_s = min(2 * self._retry_s, RETRY_S[1])
        leases = Leases(writer, self._outage_buffer, after_outage=self._failure is not None)
        owned = OwnedFleets(writer, leases, self._solve_queue, self._config.limits.sensors)
        owned.clock = self._wall.present
        try:
            self._serve(owned)
        except SQLAlchemyError:
            self.attendance.withdraw()
            self._is_unanswered = False
            self.owned = frozenset()
            owned.hand_to(self._outage_buffer)
            raise

    def _serve(self, owned: OwnedFleets) -> None:
        outgoing: deque[Message] = deque()
        session, began = self._link.session, time.monotonic()
        self._reconcile_at = commit_at = packed_at = began
        received, is_behind, is_packing = 0, False, False
        while not self._stopping:
            started, now = time.monotonic(), self._clock()
            if started >= commit_at or received >= MOST_PER_COMMIT or (is_packing and not received):
                if session != self._link.session:
                    session = self._link.session
                    owned.announce(now)
                clock = self._wall.present
                outgoing += self._step(owned, now)
                self._committed_at = ended = time.monotonic()
                self._publish(outgoing)
                if not is_behind or ended > packed_at + BUSY_PACKING_INTERVAL_S:
                    is_packing, packed_at = owned.pack(now, max(ended - started, PACKING_S)), ended
                if owned.ingested or ended - began > RECOVERY_S:
                    self._recover()
                shortest_s, longest_s = COMMIT_INTERVAL_S
                # Loading the fleets after a step of the clock is no sign of load, and hellos will follow.
                busy_s = ended - started if clock == self._wall.present else 0
                commit_at, received = ended + min(max(3 * busy_s, shortest_s), longest_s), 0
                wait_s = 0 if owned.has_more_work or is_packing else IDLE_TICK_S
            else:
                wait_s = commit_at - started
                self._publish(outgoing)
            messages, now = self._poll(0 if outgoing else wait_s)
            owned.receive(messages, now)
            received += len(messages)
            is_behind = len(messages) >= MOST_PER_POLL
        owned.leave()
        self._link.publish([*outgoing, *owned.commit(self._clock())])

    def _publish(self, outgoing: deque[Message]) -> None:
        self._link.publish([outgoing.popleft() for _ in range(min(len(outgoing), PUBLISHED_PER_POLL))])

    def _step(self, owned: OwnedFleets, now: float) -> list[Message]:
        started = time.monotonic()
        if self._link.connected:
            self._connected_at = started
        outgoing = []
        if step_s := self._wall.follow():
            owned.reload()
            outgoing, now, owned.clock = owned.commit(now), self._clock(), self._wall.present
            self.clock_news = f"the clock stepped by {step_s:+.0f} s, to {iso_time(now, 1)}"
            log.warning("%s; agents are being set to it", self.clock_news)
        if started >= self._reconcile_at or owned.has_more_work:
            self._reconcile_at = started + RECONCILE_INTERVAL_S
            owned.reconcile(now, ready=started - self._connected_at < BROKER_GRACE_S)
        outgoing += owned.commit(now)
        self._is_unanswered = self._link.probe(PROBE_INTERVAL_S) > ANSWER_S
        owned.attend(self.attendance, hearing=not self._link_problem)
        if owned.doubt:
            news = [self.clock_news, owned.doubt] if step_s else [owned.doubt]
            self.clock_news, owned.doubt = "; ".join(filter(None, news)), None
        self.owned = frozenset(owned.fleets)
        fleets = *owned.fleets.values(), *self._outage_buffer.fleets.values()
        filters = [topics.presence("+", "+"), *(topic for fleet in fleets for topic in fleet.subscriptions)]
        self._link.subscribe(topics.fitted(filters))
        return outgoing

    def _poll(self, timeout_s: float) -> tuple[list[Message], float]:
        messages, now = self._link.poll(timeout_s), self._clock()
        self._outage_buffer.receive(messages, now)
        return messages, now

    def _wait(self, length_s: float) -> None:
        """Frames that arrive meanwhile are not acknowledged, so agents will send them again."""
        until = time.monotonic() + length_s
        while not self._stopping and (left_s := until - time.monotonic()) > 0:
            self._poll(min(left_s, IDLE_TICK_S))

    def _fail(self, failure: str) -> None:
        if failure != self._failure:
            log.error("%s; agents keep their readings until it is back", failure)
        self._failure = failure

    def _recover(self) -> None:
        if self._failure:
            log.info("the database is back")
        self._failure, self._retry_s = None, RETRY_S[0]
