"""The service's core on a simulated machine, with a store that keeps only what was committed."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from random import Random

from hushwire.protocol import topics
from hushwire.protocol.frames import Message, decode_frame
from hushwire.protocol.runs import decode_run
from hushwire.settings import FleetSettings, Schedule
from hushwire_fusion import series
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.fleets import clocks
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.fleets.router import Router
from hushwire_fusion.ingest.wall_clock import LEAST_STEP_S
from hushwire_fusion.query import latest
from hushwire_fusion.records import (
    Changes,
    Command,
    Enrolment,
    FleetRecord,
    Job,
    Member,
    Saved,
    Stint,
    WallClock,
)
from hushwire_fusion.series import RunRow
from hushwire_fusion.store.reader import Latest
from hushwire_fusion.store.schema import AHEAD_US
from hushwire_fusion.sums.fleet import SumsFleet
from hushwire_testbed.simulation.network import Bill, Network, Timeline

EPOCH_S = 1_800_000_000.0
"""The Unix time at which a simulation starts."""
COMMIT_DELAY_S = 0.05

_decoded = lru_cache(maxsize=1024)(decode_run)


class Stored:
    """One fleet's rows. As in the database, a run's key is its sensor, its times and its clock."""

    def __init__(self, record: FleetRecord) -> None:
        self.record = record
        self.periods_s = {self.settings.period_s}
        self.members: dict[str, Member] = {}
        self._runs: defaultdict[int, dict[tuple[int, ...], RunRow]] = defaultdict(dict)
        self._arrived: list[RunRow] = []
        """Also those whose key was taken."""
        self.jobs: list[tuple[Job, Stint]] = []
        """Closed windows, which stay unsolved, each with the stint that timed it."""
        self._enrolments: dict[str, Enrolment | None] = {}
        self._counters: dict[str, float] = {}
        self._state, self._heard_since_us = "null", 0
        self._stints: dict[int, Stint] = {}
        self.doubted: set[int] = set()

    @property
    def settings(self) -> FleetSettings:
        return self.record.schedule.settings

    @property
    def has_stepped(self) -> bool:
        return len(self._stints) > 1

    def load(self, clock: WallClock, now: float) -> Fleet:
        stints = clocks.continued(list(self._stints.values()), clock, now, min(self.periods_s))
        self._stints, self.doubted = dict(enumerate(stints)), {s.clock for s in stints if s.doubted}
        core = SumsFleet if self.settings.mode == "sums" else EventsFleet
        return core(self.record, self._saved(now))

    def write(self, changes: Changes) -> None:
        self._stints |= {stint.number: stint for stint in changes.stints}
        self._heard_since_us = changes.heard_since_us or self._heard_since_us
        self._arrived += changes.runs
        self.jobs += [(job, self._stints[len(self._stints) - 1]) for job in changes.jobs]
        for row in sorted(changes.runs):
            self._runs[row.sensor].setdefault((row.last_us, row.sent_us, row.first_us, row.clock), row)
        self.members |= {member.name: replace(member) for member in changes.members.values()}
        self._enrolments |= changes.enrolments
        self._counters = changes.counters or self._counters
        if changes.state:
            self._state = json.dumps(changes.state)

    def _saved(self, now: float) -> Saved:
        rows = sorted(
            row for rows in self._runs.values() for row in rows.values() if self._is_past(row, now * 1e6)
        )
        return Saved(
            [replace(member) for member in self.members.values()],
            self._counters,
            json.loads(self._state),
            list(filter(None, self._enrolments.values())),
            {(row.sensor, row.period_s): math.floor(row.last_us / 1e6 / row.period_s) for row in rows},
            stints=list(self._stints.values()),
        )

    def _is_past(self, row: RunRow, time_us: float) -> bool:
        return row.last_us <= time_us and row.clock not in self.doubted

    def runs(self, sensor: str) -> list[RunRow]:
        """In the order of their keys."""
        return sorted(self._runs[self.members[sensor].number].values()) if sensor in self.members else []

    def place_of(self, sensor: str, value: float) -> tuple[int | None, bool]:
        """The time that a reading last arrived with, if it did, and whether any such time was a guess."""
        time_us, is_guess = None, False
        for row in self._arrived:
            if row.sensor == self.members[sensor].number and value in (run := _decoded(row.payload)).values():
                age = run.slots - 1 - list(run.values()).index(value)
                time_us = series.slot_us(series.slot_of(row.last_us, row.period_s) - age, row.period_s)
                is_guess |= run.unplaced or row.clock in self.doubted
        return time_us, is_guess

    def latest_run(self, sensor: str, now: float) -> RunRow | None:
        """As the store's reader chooses it."""
        until_us = (now + 2 * self.settings.period_s) * 1e6 + AHEAD_US
        past = (row for row in reversed(self.runs(sensor)) if self._is_past(row, until_us))
        return next((row for row in past if row.last_us - row.sent_us <= AHEAD_US + 2e6 * row.period_s), None)

    def estimate(self, sensor: str, now: float) -> latest.Estimate:
        online = sensor in self.members and self.members[sensor].online
        found = Latest(sensor, online, 0, self.settings.period_s, None)
        if row := self.latest_run(sensor, now):
            found = Latest(sensor, online, row.last_us, row.period_s, _decoded(row.payload))
            found = found._replace(
                heard=row.sent_us >= max(self._heard_since_us, self.members[sensor].heard_since_us)
            )
        return latest.estimate_of(found, self.settings, now)

    def series(self, sensor: str) -> series.Series:
        rows = ((row.last_us, row.period_s, row.payload, row.clock) for row in self.runs(sensor))
        return series.judged([series.from_runs(rows)], self.doubted)


class Server:
    """`frames` has those that a sensor caused. No threshold could save one that only follows a hello."""

    will: Message | None = None

    def __init__(
        self,
        timeline: Timeline,
        network: Network,
        rng: Random,
        fleets: Mapping[str, FleetSettings],
        pace_s: float,
    ) -> None:
        self.fleets = {
            name: Stored(FleetRecord(number, name, Schedule(settings=settings, origin_s=EPOCH_S)))
            for number, (name, settings) in enumerate(fleets.items(), 1)
        }
        self.clock_error_s = 0.0
        self.clock = WallClock.of("first boot", EPOCH_S)
        self.frames: set[Message] = set()
        self.bill = Bill()
        self._timeline, self._network, self._rng, self._pace_s = timeline, network, rng, pace_s
        self._router: Router | None = None
        self._commit_planned = False
        self.start()
        self._tick()

    @property
    def now(self) -> float:
        return EPOCH_S + self._timeline.now + self.clock_error_s

    @property
    def is_running(self) -> bool:
        return self._router is not None

    def start(self) -> None:
        if self._router is None:
            self._router = Router()
            for stored in self.fleets.values():
                self._router.add(stored.load(self.clock, self.now))

    def set_clock(self, error_s: float, boot: str | None = None) -> None:
        """A step has every fleet loaded afresh. Only a service that has crashed can have a new `boot`."""
        clock = WallClock.of(boot or self.clock.boot, EPOCH_S + error_s)
        if not boot and abs(clock.offset_s - self.clock.offset_s) <= LEAST_STEP_S:
            self.clock_error_s = error_s
            return
        if router := self._router:
            router.acknowledge_all()
            for fleet in router.fleets.values():
                fleet.flush()
            self._commit_and_publish()
        self.clock, self.clock_error_s, self._router = clock, error_s, None
        if router:
            self.start()
            self.on_connect()
            self._commit_and_publish()

    def crash(self) -> None:
        """Die at once, or between a commit and its acknowledgements."""
        if self._rng.random() < 0.5:
            self._commit()
        self._router = None
        self._network.drop(self)

    def configure(self, name: str, **changes: float | None) -> None:
        """A fleet with a new period is loaded afresh. Otherwise an operator's round follows."""
        stored = self.fleets[name]
        before, settings = stored.record.schedule, stored.settings.model_copy(update=changes)
        has_new_period = settings.period_s != before.settings.period_s
        origin_s = self.now // settings.period_s * settings.period_s if has_new_period else before.origin_s
        stored.record = stored.record._replace(schedule=Schedule(settings=settings, origin_s=origin_s))
        stored.periods_s.add(settings.period_s)
        if (router := self._router) is None:
            return
        fleet = router.fleets[name]
        if has_new_period:
            fleet.flush()
            self._commit_and_publish()
            router.remove(name)
            router.add(fleet := stored.load(self.clock, self.now))
            fleet.announce(self._rng.getrandbits(31), self.now)
        else:
            fleet.configure(settings, self.now)
            fleet.obey(Command(0, fleet.id, "open_round", None), self.now)
        self._commit_and_publish()

    def wants(self, topic: str) -> bool:
        return "/u/" in topic or "/s/" in topic

    def on_connect(self) -> None:
        assert self._router
        for fleet in self._router.fleets.values():
            fleet.announce(self._rng.getrandbits(31), self.now)

    def on_disconnect(self) -> None:
        """The core does not need to know."""

    def on_message(self, message: Message) -> None:
        uplink = topics.parse_uplink(message.topic)
        assert self._router
        assert uplink
        is_frame = isinstance(uplink, topics.FramesTopic)
        if is_frame and any(part.cause for part in decode_frame(message.payload, self.now).parts):
            self.frames.add(message)
        self._router.receive(uplink, message.payload, self.now)
        if not self._commit_planned:
            self._commit_planned = True
            self._timeline.after(COMMIT_DELAY_S, self._commit_and_publish)

    def _tick(self) -> None:
        if self._router and not self._network.is_connected(self):
            self._network.dial(self)
        self._commit_and_publish()
        self._timeline.after(4 * self._pace_s, self._tick)

    def _commit_and_publish(self) -> None:
        self._commit_planned = False
        self._network.publish(self, self._commit())

    def _commit(self) -> list[Message]:
        if self._router is None:
            return []
        now, outgoing = self.now, []
        for name, fleet in self._router.fleets.items():
            fleet.tick(now)
            changes, messages = fleet.drain()
            if changes:
                self.fleets[name].write(changes)
            outgoing += messages
        return outgoing + self._router.drain(now)
