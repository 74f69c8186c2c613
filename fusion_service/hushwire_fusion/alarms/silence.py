"""Devices that have fallen silent: one alarm for each, in its first fleet, however many sensors it has.

Silence is measured in *listening time*, which stands still while the service is stalled and does not follow
a jump of its clock. It starts again with each new owner and connection, so the service's outages are nobody's
silence.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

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
class _Roll:
    """One fleet's agents, in listening time."""

    fleet: Fleet
    began_s: float
    heard_s: dict[str, float] = field(default_factory=dict)
    patience_s: dict[str, float] = field(default_factory=dict)
    """Where a data plan has made an agent's heartbeat longer than the fleet's."""
    silent: set[str] = field(default_factory=set)
    """Their alarm may be in another fleet."""
    swept_s: float = -math.inf


class SilenceWatch:
    """Watches all the fleets of one owner. Those that share a device have the same one."""

    def __init__(self, fleets: Mapping[str, Fleet], store: AlarmWriter) -> None:
        self._fleets, self._store = fleets, store
        self._rolls: dict[str, _Roll] = {}
        self._listened_s, self._now = 0.0, math.inf

    def start_again(self) -> None:
        self._rolls.clear()

    def tick(self, written: Iterable[tuple[Fleet, Changes]], now: float) -> None:
        """Call this in each transaction while the broker is connected, once it cannot be rolled back."""
        self._listened_s += min(max(now - self._now, 0.0), LONGEST_STEP_S)
        self._now = now
        if [roll.fleet for roll in self._rolls.values()] != list(self._fleets.values()):
            self._follow_fleets()
        for fleet, changes in written:
            if (roll := self._rolls.get(fleet.name)) and roll.fleet is fleet:
                self._hear(roll, changes)
        for roll in self._rolls.values():
            if self._listened_s - roll.swept_s >= max(SWEEP_S, len(roll.fleet.roster.agents) / SWEPT_PER_S):
                roll.swept_s = self._listened_s
                self._sweep(roll)

    def _follow_fleets(self) -> None:
        before, self._rolls = self._rolls, {}
        for name, fleet in self._fleets.items():
            is_kept = name in before and before[name].fleet is fleet
            self._rolls[name] = before[name] if is_kept else _Roll(fleet, self._listened_s)
        for name, roll in self._rolls.items():
            for alarm in self._store.open(roll.fleet.id) if roll is not before.get(name) else ():
                for each in self._device(roll, alarm.agent) if alarm.kind == "silent" else ():
                    each.silent.add(alarm.agent)

    def _hear(self, roll: _Roll, changes: Changes) -> None:
        """A goodbye counts as well, since an absence is measured from it."""
        roster = roll.fleet.roster
        agents = {roster.numbered[row.sensor].agent for row in changes.runs}
        agents.update(member.agent for member in changes.members.values())
        roll.heard_s |= dict.fromkeys(agents, self._listened_s)
        for agent in agents & roll.patience_s.keys():
            del roll.patience_s[agent]
        for agent in agents & roll.silent:
            members = roster.agents.get(agent, ())
            if not members or any(member.online for member in members):
                self._end(roll, agent)

    def _sweep(self, roll: _Roll) -> None:
        settings = roll.fleet.schedule.settings
        stale_s = settings.stale_slots * settings.period_s if settings.mode == "events" else math.inf
        stale_s = max(stale_s, SHORTEST_SILENCE_S)
        absent_s, is_early = min(stale_s, LONGEST_ABSENCE_S), self._listened_s - roll.began_s < RETURN_S
        raised: dict[tuple[int, str], Alarm] = {}
        for agent, members in roll.fleet.roster.agents.items():
            quiet_s = self._listened_s - roll.heard_s.get(agent, roll.began_s)
            if quiet_s <= absent_s or not members or agent in roll.silent:
                continue
            if is_early and agent not in roll.heard_s:
                continue
            if any(member.online for member in members) and (
                quiet_s <= stale_s or quiet_s <= self._patience_s(roll, agent)
            ):
                continue
            device, now_us = self._device(roll, agent), round(self._now * 1e6)
            if not any(agent in each.silent for each in device):
                raised[device[0].fleet.id, agent] = Alarm(None, agent, "silent", now_us, now_us)
            for each in device:
                each.silent.add(agent)
        for (fleet, _), alarm in raised.items():
            self._store.save(fleet, [alarm])

    def _patience_s(self, roll: _Roll, agent: str) -> float:
        if agent not in roll.patience_s:
            fleet, now_us = roll.fleet, round(self._now * 1e6)
            rows = self._store.latest_runs(fleet.id, [m.number for m in fleet.roster.agents[agent]], now_us)
            settings = fleet.schedule.settings
            each_s = (stale_slots(decode_run(row.payload), settings) * row.period_s for row in rows)
            roll.patience_s[agent] = max(each_s, default=0.0)
        return roll.patience_s[agent]

    def _end(self, roll: _Roll, agent: str) -> None:
        for each in self._device(roll, agent):
            each.silent.discard(agent)
            each.heard_s[agent] = self._listened_s
            alarms = self._store.open(each.fleet.id, silent_agent=agent)
            self._store.save(each.fleet.id, [a.closed(round(self._now * 1e6)) for a in alarms], alarms)

    def _device(self, roll: _Roll, agent: str) -> list[_Roll]:
        """The fleets of an agent that has sensors in this one, its first fleet first."""
        for first in (roll, *self._rolls.values()):
            enrolment = first.fleet.enrolments.get(agent)
            if enrolment and roll.fleet.name in (names := enrolment.present_fleets):
                return [first, *(self._rolls[n] for n in names - {first.fleet.name} if n in self._rolls)]
        return [roll]
