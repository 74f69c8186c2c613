"""Keeping one fleet's alarms in step with its runs, in the transaction that stores them.

A sensor with no limits, no failed read and no open alarm costs a look at one byte of each run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from operator import attrgetter

from hushwire.alarms import NO_LIMITS
from hushwire.protocol import runs
from hushwire.protocol.forecast import Limit
from hushwire_fusion.alarms.episodes import Episodes, Stretch, calm_us, limit_of, stretches
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.records import Alarm, Changes, Member
from hushwire_fusion.series import RunRow
from hushwire_fusion.store.alarms import AlarmWriter

AHEAD_S = 60.0
"""A run from further in the future comes from a wrong clock, and would hold its alarm open until then."""
MOST_REVIEWED = 10_000
"""More would stall the owner. The others are judged by their next run, which an agent sends at once."""


class SensorWatch:
    """Alarms are always read from the store, so a transaction may be rolled back and written anew."""

    def __init__(self, fleet: Fleet, store: AlarmWriter) -> None:
        self._fleet, self._store = fleet, store
        self._members = fleet.roster.numbered
        self.reviewed: object = None
        """The limits by which the last `review` that was committed went."""
        self._alarmed: set[int] = set()
        """Every sensor with an open alarm, and some whose alarm has just closed."""
        self._gaps: dict[int, Stretch] = {}
        """The failed reads that end a sensor's last run."""
        self._calm_at_us: dict[int, int] = {}
        """When to close an alarm with no further reading, as the sensor would report if it came back."""
        self._held: set[int] = set()
        """The sensors that send plain numbers, each of which stands until the next."""

    @property
    def limits(self) -> object:
        return self._fleet.schedule.settings.limits, self._fleet.own_limits

    def review(self, now: float) -> None:
        """After loading, and after a change of limits. Each sensor's latest reading is judged anew."""
        fleet, now_us = self._fleet, round(now * 1e6)
        self._alarmed.update(a.sensor for a in self._store.open(fleet.id) if a.sensor is not None)
        self._close_outdated(self._alarmed, now_us)
        limited = (m.number for m in fleet.roster.present.values() if fleet.limits_of(m.name) != NO_LIMITS)
        sensors = set(islice(chain(self._alarmed, limited), MOST_REVIEWED))
        self._inspect(self._store.latest_runs(fleet.id, sensors, now_us), now_us, last=True)

    def take(self, changes: Changes, now: float) -> None:
        """Call this once the changes have been written."""
        fleet, alarmed, now_us = self._fleet, self._alarmed, round(now * 1e6)
        self._close_outdated(alarmed.intersection(changes.members), now_us)
        rows: Iterable[RunRow] = changes.runs
        if fleet.schedule.settings.limits == NO_LIMITS:
            own, members = fleet.own_limits, self._members
            rows = (
                row
                for row in rows
                if runs.has_gaps(row.payload) or row.sensor in alarmed or members[row.sensor].name in own
            )
        self._inspect(rows, now_us)

    def tick(self, now: float) -> None:
        """Close the alarms that only time can end."""
        now_us = round(now * 1e6)
        if due := [sensor for sensor, at_us in self._calm_at_us.items() if now_us >= at_us]:
            alarms = self._store.near(self._fleet.id, due, now_us)
            calm = [alarm for alarm in alarms if self._ends_by_time(alarm)]
            self._store.save(self._fleet.id, [replace(alarm, is_open=False) for alarm in calm], alarms)
            for sensor in due:
                del self._calm_at_us[sensor]

    def _inspect(self, rows: Iterable[RunRow], now_us: int, *, last: bool = False) -> None:
        found: defaultdict[int, list[tuple[Stretch, float]]] = defaultdict(list)
        for row in sorted(rows):
            if not self._is_ahead(row.last_us, now_us):
                taken = list(self._stretches(row))[-1 if last else 0 :]
                found[row.sensor] += [(stretch, row.period_s) for stretch in taken]
        concerned = {
            sensor: own
            for sensor, own in found.items()
            if own and (sensor in self._alarmed or any(stretch.kind for stretch, _ in own))
        }
        if not concerned:
            return
        since_us = min(s.first_us - calm_us(period_s) for own in concerned.values() for s, period_s in own)
        stored = self._store.near(self._fleet.id, concerned, since_us)
        alarms: defaultdict[int | None, list[Alarm]] = defaultdict(list)
        for alarm in stored:
            alarms[alarm.sensor].append(replace(alarm))
        for sensor, own in concerned.items():
            member = self._members[sensor]
            episodes = Episodes(member, self._fleet.limits_of(member.name), alarms[sensor])
            for stretch, period_s in own if not member.retired else ():
                episodes.take(stretch, period_s)
        changed = [alarm for own in alarms.values() for alarm in own]
        self._close_past([a for a in changed if a.id is None and a.is_open], concerned, now_us)
        self._store.save(self._fleet.id, changed, stored)
        self._alarmed.difference_update(concerned)
        self._alarmed.update(a.sensor for a in (*stored, *changed) if a.is_open and a.sensor is not None)
        for sensor, own in concerned.items():
            self._calm_at_us.pop(sensor, None)
            if ends_us := [alarm.ended_us or 0 for alarm in alarms[sensor] if self._ends_by_time(alarm)]:
                period_s = own[-1][1]
                self._calm_at_us[sensor] = max(ends_us) + calm_us(period_s) + round(period_s * 1e6)

    def _stretches(self, row: RunRow) -> Iterator[Stretch]:
        """Failed reads that go on from the run before are joined to those."""
        run, limits = runs.decode_run(row.payload), self._fleet.limits_of(self._members[row.sensor].name)
        if run.forecast and run.forecast.limit == Limit.DEADBAND:
            self._held.add(row.sensor)
        for stretch in stretches(run.values(), row.last_us, row.period_s, limits):
            if stretch.kind == "fault":
                gap = self._gaps.pop(row.sensor, stretch)
                if gap.first_us < stretch.first_us < gap.last_us + 1.5e6 * row.period_s:
                    stretch = stretch._replace(first_us=gap.first_us)
                if stretch.last_us == row.last_us:
                    self._gaps[row.sensor] = stretch
            yield stretch

    def _ends_by_time(self, alarm: Alarm) -> bool:
        would_report = alarm.kind == "fault" or alarm.sensor in self._held
        return would_report and alarm.is_open and alarm.ended_us is not None

    def _close_past(
        self, new: Sequence[Alarm], concerned: dict[int, list[tuple[Stretch, float]]], now_us: int
    ) -> None:
        """An alarm from a backlog is over, if the store already has readings from well after it."""
        sensors = {alarm.sensor for alarm in new if alarm.sensor is not None}
        latest = {row.sensor: row for row in self._store.latest_runs(self._fleet.id, sensors, now_us)}
        for alarm in new:
            if alarm.sensor in latest and runs.decode_run((row := latest[alarm.sensor]).payload).readings:
                ended_us = alarm.ended_us or alarm.last_us + round(row.period_s * 1e6)
                is_backlog = row.last_us > max(stretch.last_us for stretch, _ in concerned[row.sensor])
                if is_backlog and row.last_us - ended_us >= calm_us(row.period_s):
                    alarm.ended_us, alarm.is_open = ended_us, False

    def _close_outdated(self, sensors: set[int], now_us: int) -> None:
        """Those of a retired sensor, of a limit that has been changed, or of a clock that ran ahead."""
        alarms = self._store.near(self._fleet.id, sensors, now_us)
        outdated = [
            alarm.closed(now_us)
            for alarm in filter(attrgetter("is_open"), alarms)
            if self._is_ahead(alarm.last_us, now_us)
            or not self._applies(alarm, self._members[alarm.sensor or 0])
        ]
        self._store.save(self._fleet.id, outdated, alarms)

    def _is_ahead(self, time_us: int, now_us: int) -> bool:
        return time_us > now_us + (AHEAD_S + self._fleet.schedule.settings.period_s) * 1e6

    def _applies(self, alarm: Alarm, member: Member) -> bool:
        return not member.retired and alarm.limit == limit_of(alarm.kind, self._fleet.limits_of(member.name))
