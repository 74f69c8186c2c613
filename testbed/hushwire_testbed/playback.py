"""A recording played through the real cores. Rows are handed over one at a time, so no core sees a later one.

`values` has a row for each slot and a column for each sensor, with NaN for a missing reading.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.protocol.frames import Message
from hushwire.protocol.runs import Run, decode_run
from hushwire.settings import FleetSettings, Schedule
from hushwire_agent.core.agent import Agent, Setup
from hushwire_agent.core.data_plan import Allowance
from hushwire_fusion import series
from hushwire_fusion.events.fleet import EventsFleet
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.query import live
from hushwire_fusion.query.stored import stored_points
from hushwire_fusion.records import Changes, FleetRecord, Round, Saved
from hushwire_fusion.series import RunRow
from hushwire_fusion.sums.estimator import estimate
from hushwire_fusion.sums.fleet import SumsFleet
from hushwire_testbed.collision import collide
from hushwire_testbed.stage import Stage

Progress = Callable[[int], None]
"""Called now and then with the number of rows played since the last call."""

_PROGRESS_READINGS = 5000


class Link(NamedTuple):
    """What each agent's config says of its link."""

    data_plan: Allowance | None = None
    keepalive_s: int | None = None


_PLAIN_LINK = Link()


@dataclass(frozen=True)
class Traffic:
    """`messages` is all that agents sent, of any kind. Bytes are on the wire, with TCP/IP, TLS and pings.

    `slot_bytes` has both directions for each row. The first row includes `connecting_bytes`, which enrol the
    agents. `device_bytes` has what each agent spent after that. `upkeep_bytes` are the pings and handshakes.
    """

    readings: int
    messages: int
    uplink_bytes: int
    downlink_bytes: int
    connecting_bytes: int
    slot_bytes: NDArray[np.int64]
    device_bytes: list[int]
    upkeep_bytes: int
    keepalive_s: int

    @property
    def wire_bytes(self) -> int:
        return self.uplink_bytes + self.downlink_bytes


@dataclass(frozen=True)
class EventsRun(Traffic):
    """Arrays shaped like the recording, NaN where the service has no answer.

    `bound` is on `live`, and `history_bound` on `history`. `sent` marks the readings that caused a frame.
    """

    live: Floats
    bound: Floats
    history: Floats
    history_bound: Floats
    sent: NDArray[np.bool_]
    largest_frame_bytes: int
    rounds: list[Round]


@dataclass(frozen=True)
class SumsRun(Traffic):
    """`value` and `stderr` for each slot of each whole window; `trusted` for each window."""

    value: Floats
    stderr: Floats
    trusted: NDArray[np.bool_]
    warning: str | None


class _Column(NamedTuple):
    agent: Agent
    fleet: str
    sensor: str


class _Player:
    """One fleet with an agent for each column; or, given settings for each, one agent in as many fleets."""

    def __init__(
        self, settings: FleetSettings | Sequence[FleetSettings], shape: tuple[int, ...], link: Link
    ) -> None:
        is_device = not isinstance(settings, FleetSettings)
        each = [settings] if isinstance(settings, FleetSettings) else settings
        self.fleets = [
            (SumsFleet if own.mode == "sums" else EventsFleet)(
                FleetRecord(number, f"fleet{number}", Schedule(settings=own, origin_s=0)), Saved()
            )
            for number, own in enumerate(each, 1)
        ]
        places = [
            (self.fleets[index if is_device else 0].name, f"sensor{index}") for index in range(shape[1])
        ]
        layouts = [places] if is_device else [[place] for place in places]
        setups = [
            Setup(f"pi{index}", {fleet: [sensor] for fleet, sensor in own}, **link._asdict())
            for index, own in enumerate(layouts)
        ]
        if link.data_plan:
            setups[0].prices(link.data_plan).check(link.data_plan)
        self.settings, self.row, self.largest_bytes = each[0], -1, 0
        self.runs: list[list[tuple[int, RunRow | None]]] = [[] for _ in places]
        """For each column, what arrived in which row. None is a goodbye."""
        self.rounds: dict[tuple[int, int], Round] = {}
        self._index = {place: index for index, place in enumerate(places)}
        self._numbered: dict[tuple[int, int], int] = {}
        self.stage = Stage(self.fleets, setups, self._commit)
        agents = self.stage.agents
        self.columns = [
            _Column(agents[0 if is_device else index], *place) for index, place in enumerate(places)
        ]
        self._connecting_bytes = [agent.meter.wire_bytes for agent in agents]
        self._spent: list[int] = []
        """The wire bytes up to the end of each row."""
        self.sent = np.zeros(shape, bool)
        """The readings that caused a frame."""

    def time_s(self, slot: int) -> float:
        return (slot + 0.1) * self.settings.period_s

    def play(self, values: Floats, first_slot: int, progress: Progress | None) -> Iterator[int]:
        """Yields each row's slot, once all that it caused has been delivered."""
        stage, stride = self.stage, max(1, _PROGRESS_READINGS // len(self.columns))
        collides = self.settings.channel == "collision" and self.settings.mode == "events"
        for start in range(0, len(values), stride):
            rows = values[start : start + stride].tolist()
            for self.row, row in enumerate(rows, start):
                now = self.time_s(slot := first_slot + self.row)
                for index, (agent, fleet, sensor) in enumerate(self.columns):
                    agent.observe(fleet, sensor, slot, row[index], now)
                    if agent.frame_at is not None and agent.fleets[fleet].events[sensor].due:
                        self.sent[self.row, index] = True
                if messages := [message for agent in stage.agents for message in stage.tick(agent, now)]:
                    self._deliver(collide(messages, self.settings.capacity) if collides else messages, now)
                yield slot
                self._spent.append(self._wire_bytes())
            for agent in stage.agents:
                agent.outbox.drain()  # there is no journal to take the changes
            if progress:
                progress(len(rows))

    def stop(self, slot: int) -> None:
        self.row, now = self.row + 1, self.time_s(slot)
        for agent in self.stage.agents:
            self._deliver(agent.stop(now), now)
            if agent.welcome:
                agent.meter.send([agent.goodbye()], now)
                self.stage.published_bytes += agent.meter.size(agent.goodbye())
        self._spent[-1] = self._wire_bytes()

    def traffic(self, values: Floats) -> Traffic:
        meters = [agent.meter for agent in self.stage.agents]
        uplink_bytes = sum(meter.uplink_bytes for meter in meters)
        return Traffic(
            readings=int(np.isfinite(values).sum()),
            messages=sum(meter.sent for meter in meters),
            uplink_bytes=uplink_bytes,
            downlink_bytes=sum(meter.downlink_bytes for meter in meters),
            connecting_bytes=sum(self._connecting_bytes),
            slot_bytes=np.diff([0, *self._spent]),
            device_bytes=[
                m.wire_bytes - first for m, first in zip(meters, self._connecting_bytes, strict=True)
            ],
            upkeep_bytes=uplink_bytes - self.stage.published_bytes,
            keepalive_s=self.stage.agents[0].keepalive_s,
        )

    def _deliver(self, messages: list[Message], now: float) -> None:
        self.largest_bytes = max([self.largest_bytes, *(len(message.payload) for message in messages)])
        self.stage.exchange(messages, now)

    def _wire_bytes(self) -> int:
        return sum([agent.meter.wire_bytes for agent in self.stage.agents])

    def _commit(self, fleet: Fleet, changes: Changes) -> None:
        for member in changes.members.values():
            index = self._numbered[fleet.id, member.number] = self._index[fleet.name, member.name]
            if not member.online:
                self.runs[index].append((self.row, None))
        for row in changes.runs:
            self.runs[self._numbered[fleet.id, row.sensor]].append((self.row, row))
        for round_ in changes.rounds:
            self.rounds[fleet.id, round_.epoch] = round_


def play_events(
    values: Floats,
    settings: FleetSettings | Sequence[FleetSettings],
    progress: Progress | None = None,
    link: Link = _PLAIN_LINK,
) -> EventsRun:
    """With settings for each column, which must share a period, the columns are the sensors of one device."""
    player = _Player(settings, values.shape, link)
    for _ in player.play(values, 1, progress):
        pass
    player.stop(len(values))
    times = series.slots_us(np.arange(1, len(values) + 1), player.settings.period_s)
    shown, past = (np.full((2, *values.shape), math.nan) for _ in range(2))
    for index, (arrivals, column) in enumerate(zip(player.runs, player.columns, strict=True)):
        own = player.stage.router.fleets[column.fleet].schedule.settings
        rows = sorted(row for _, row in arrivals if row)
        stored = series.from_runs((row.last_us, row.period_s, row.payload, row.clock) for row in rows)
        for table, points in (
            (shown, _as_shown(arrivals, len(values), own)),
            (past, stored_points(times, stored.at(times), own)),
        ):
            table[:, :, index] = [point.value for point in points], [point.bound for point in points]
    return EventsRun(
        **vars(player.traffic(values)),
        live=shown[0],
        bound=shown[1],
        history=past[0],
        history_bound=past[1],
        sent=player.sent,
        largest_frame_bytes=player.largest_bytes,
        rounds=list(player.rounds.values()),
    )


def _as_shown(
    arrivals: list[tuple[int, RunRow | None]], rows: int, settings: FleetSettings
) -> list[live.Point]:
    """The estimate at each row, from what had arrived by then."""
    points: list[live.Point] = []
    latest, run = None, Run(0)
    for arrived, row in [*arrivals, (rows, None)]:
        last_row = series.slot_of(latest.last_us, latest.period_s) - 1 if latest else 0
        points += live.after(run, range(len(points) - last_row, min(arrived, rows) - last_row), settings)
        if row is None:
            run = Run(0)
        elif latest is None or row >= latest:
            latest, run = row, decode_run(row.payload)
    return points


def play_sums(
    values: Floats, settings: FleetSettings, progress: Progress | None = None, link: Link = _PLAIN_LINK
) -> SumsRun:
    """Each window is estimated as soon as its last slot has been read."""
    player = _Player(settings, values.shape, link)
    fleet, window = player.fleets[0], settings.window
    assert isinstance(fleet, SumsFleet)
    player.stage.exchange([], player.time_s(math.ceil(1 / settings.period_s)))
    rows = [fleet.windows.row(column.sensor) for column in player.columns]
    first_window = max(math.ceil(1 / settings.period_s / window) + 1, *(row[0] if row else 0 for row in rows))
    shape = len(values) // window, window
    value, stderr, trusted = np.full(shape, math.nan), np.full(shape, math.nan), np.zeros(shape[0], bool)
    for slot in player.play(values, first_window * window, progress):
        if (slot + 1) % window == 0:
            for job in fleet.windows.flush():
                result = estimate(job)
                fleet.learn(result, player.time_s(slot))
                if result.values:
                    index = result.window - first_window
                    value[index], stderr[index], trusted[index] = result.values, result.stderr, result.trusted
            player.stage.exchange([], player.time_s(slot))
    player.stop(first_window * window + len(values) - 1)
    return SumsRun(
        **vars(player.traffic(values)),
        value=value.ravel(),
        stderr=stderr.ravel(),
        trusted=trusted,
        warning=fleet.windows.warning,
    )
