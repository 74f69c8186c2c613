"""Devices that have fallen silent: one alarm for each, in its first fleet, however many sensors it has.

Silence is measured in *listening time*, which stands still while the service is stalled and does not follow
a jump of its clock. It starts again with each new owner and connection, so the service's outages are nobody's
silence.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from hushwire.protocol.runs import decode_run
from hushwire_fusion.fleets.base import Fleet
from hushwire_fusion.query.live import stale_slots
from hushwire_fusion.records import Alarm, Changes
from hushwire_fusion.store.alarms import AlarmWriter

SHORTEST_SILENCE_S = 10.0
LONGEST_ABSENCE_S = 120.0
"""A device that has disconnected has this long to restart, unless its sensors would be stale sooner."""
RETURN_S = 60.0
"""After the service's own outage, agents may take this long to dial again."""
LONGEST_STEP_S = 2.0
SWEEP_S = 1.0
SWEPT_PER_S = 5000
"""Agents. A larger fleet is swept less often."""


@dataclass
class _Watched:
    """One fleet's agents, in listening time."""

    fleet: Fleet
    began_s: float
    heard_s: dict[str, float] = field(default_factory=dict)
    own_stale_s: dict[str, float] = field(default_factory=dict)
    """Where a data plan has made an agent's heartbeat longer than the fleet's."""
    silent: set[str] = field(default_factory=set)
    """Their alarm may be in another fleet."""
    swept_s: float = -math.inf


class SilenceWatch:
    """Watches all the fleets of one owner. Fleets that share a device have the same owner."""

    def __init__(self, fleets: Mapping[str, Fleet], store: AlarmWriter) -> None:
        self._fleets, self._store = fleets, store
        self._watched: dict[str, _Watched] = {}
        self._listened_s, self._now = 0.0, math.inf

    def start_again(self) -> None:
        self._watched.clear()

    def tick(self, written: Iterable[tuple[Fleet, Changes]], now: float) -> None:
        """Call this in each transaction while the broker is connected, once it cannot be rolled back."""
        self._listened_s += min(max(now - self._now, 0.0), LONGEST_STEP_S)
        self._now = now
        if [watched.fleet for watched in self._watched.values()] != list(self._fleets.values()):
            self._follow_fleets()
        for fleet, changes in written:
            if (watched := self._watched.get(fleet.name)) and watched.fleet is fleet:
                self._hear(watched, changes)
        for watched in self._watched.values():
            interval_s = max(SWEEP_S, len(watched.fleet.roster.agents) / SWEPT_PER_S)
            if self._listened_s - watched.swept_s >= interval_s:
                watched.swept_s = self._listened_s
                self._sweep(watched)

    def _follow_fleets(self) -> None:
        before, self._watched = self._watched, {}
        for name, fleet in self._fleets.items():
            is_kept = name in before and before[name].fleet is fleet
            self._watched[name] = before[name] if is_kept else _Watched(fleet, self._listened_s)
        for name, watched in self._watched.items():
            for alarm in self._store.open(watched.fleet.id) if watched is not before.get(name) else ():
                for each in self._device(watched, alarm.agent) if alarm.kind == "silent" else ():
                    each.silent.add(alarm.agent)

    def _hear(self, watched: _Watched, changes: Changes) -> None:
        """A goodbye counts as well, since an absence is measured from it."""
        roster = watched.fleet.roster
        agents = {roster.numbered[row.sensor].agent for row in changes.runs}
        agents.update(member.agent for member in changes.members.values())
        watched.heard_s |= dict.fromkeys(agents, self._listened_s)
        for agent in agents & watched.own_stale_s.keys():
            del watched.own_stale_s[agent]
        for agent in agents & watched.silent:
            members = roster.agents.get(agent, ())
            if not members or any(member.online for member in members):
                self._end(watched, agent)

    def _sweep(self, watched: _Watched) -> None:
        settings = watched.fleet.schedule.settings
        stale_s = settings.stale_slots * settings.period_s if settings.mode == "events" else math.inf
        stale_s = max(stale_s, SHORTEST_SILENCE_S)
        absent_s, is_early = min(stale_s, LONGEST_ABSENCE_S), self._listened_s - watched.began_s < RETURN_S
        raised: list[tuple[int, Alarm]] = []
        for agent, members in watched.fleet.roster.agents.items():
            quiet_s = self._listened_s - watched.heard_s.get(agent, watched.began_s)
            if quiet_s <= absent_s or not members or agent in watched.silent:
                continue
            if is_early and agent not in watched.heard_s:
                continue
            if any(member.online for member in members) and (
                quiet_s <= stale_s or quiet_s <= self._own_stale_s(watched, agent)
            ):
                continue
            device, now_us = self._device(watched, agent), round(self._now * 1e6)
            if not any(agent in each.silent for each in device):
                raised.append((device[0].fleet.id, Alarm(None, agent, "silent", now_us, now_us)))
            for each in device:
                each.silent.add(agent)
        for fleet, own in groupby(raised, itemgetter(0)):
            self._store.save(fleet, [alarm for _, alarm in own])

    def _own_stale_s(self, watched: _Watched, agent: str) -> float:
        if agent not in watched.own_stale_s:
            fleet, now_us = watched.fleet, round(self._now * 1e6)
            rows = self._store.latest_runs(fleet.id, [m.number for m in fleet.roster.agents[agent]], now_us)
            settings = fleet.schedule.settings
            each_s = (stale_slots(decode_run(row.payload), settings) * row.period_s for row in rows)
            watched.own_stale_s[agent] = max(each_s, default=0.0)
        return watched.own_stale_s[agent]

    def _end(self, watched: _Watched, agent: str) -> None:
        for each in self._device(watched, agent):
            each.silent.discard(agent)
            each.heard_s[agent] = self._listened_s
            alarms = self._store.open(each.fleet.id, silent_agent=agent)
            self._store.save(each.fleet.id, [a.closed(round(self._now * 1e6)) for a in alarms], alarms)

    def _device(self, watched: _Watched, agent: str) -> list[_Watched]:
        """The fleets of an agent that has sensors in this one, its first fleet first."""
        for first in (watched, *self._watched.values()):
            enrolment = first.fleet.enrolments.get(agent)
            if enrolment and watched.fleet.name in (names := enrolment.present_fleets):
                return [first, *(self._watched[n] for n in names - {first.fleet.name} if n in self._watched)]
        return [watched]
