"""From one sensor's readings to its alarms. Runs may come in any order, and more than once.

An alarm is an episode: it begins with a bad reading, and takes in every other until `calm_slots` have passed
since the first good one. Stored alarms grow as a backlog arrives, but never merge: their ids are known.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from hushwire.alarms import LASTING_FAULT_SLOTS, Limits, calm_slots
from hushwire_fusion.records import Alarm, AlarmKind, Member


class Stretch(NamedTuple):
    """Consecutive slots that are alike. `kind` is None if they are safe, and `worst` is for a limit."""

    first_us: int
    last_us: int
    kind: AlarmKind | None
    worst: float | None = None


def stretches(values: list[float], last_us: int, period_s: float, limits: Limits) -> Iterator[Stretch]:
    """A run's values, with NaN for a failed read."""

    def kind_of(value: float) -> AlarmKind | None:
        return "fault" if math.isnan(value) else limits.side(value)

    age = len(values)
    for kind, group in groupby(values, kind_of):
        alike = list(group)
        first_us, age = last_us - round((age - 1) * period_s * 1e6), age - len(alike)
        worst = max(alike) if kind == "above" else min(alike) if kind == "below" else None
        yield Stretch(first_us, last_us - round(age * period_s * 1e6), kind, worst)


def calm_us(period_s: float) -> int:
    """Half a slot short, so that no rounding of times can cost a slot."""
    return round((calm_slots(period_s) - 0.5) * period_s * 1e6)


def limit_of(kind: AlarmKind, limits: Limits) -> float | None:
    return limits.above if kind == "above" else limits.below if kind == "below" else None


class Episodes:
    """`alarms` has those that are open or near the readings to come. They are changed, and added to."""

    def __init__(self, member: Member, limits: Limits, alarms: list[Alarm]) -> None:
        self.alarms, self._member, self._limits = alarms, member, limits

    def take(self, stretch: Stretch, period_s: float) -> None:
        kind, within_us = stretch.kind, calm_us(period_s)
        # A failed read says nothing of a limit.
        for alarm in self.alarms if kind != "fault" else ():
            if alarm.kind != kind and stretch.last_us >= alarm.last_us:
                first_us = max(stretch.first_us, alarm.last_us + round(period_s * 1e6))
                alarm.ended_us = min(alarm.ended_us or first_us, first_us)
                alarm.is_open &= stretch.last_us - alarm.ended_us < within_us
        slots = round((stretch.last_us - stretch.first_us) / period_s / 1e6) + 1
        if kind and (kind != "fault" or slots >= LASTING_FAULT_SLOTS):
            self._add(kind, stretch, within_us)

    def _add(self, kind: AlarmKind, stretch: Stretch, within_us: int) -> None:
        first_us, last_us, _, worst = stretch
        limit, member = limit_of(kind, self._limits), self._member
        joining = [
            alarm
            for alarm in self.alarms
            if (alarm.kind, alarm.limit) == (kind, limit)
            and last_us >= alarm.opened_us - within_us
            and (alarm.is_open or first_us < (alarm.ended_us or 0))
        ]
        if not joining:
            self.alarms.append(Alarm(member.number, member.agent, kind, first_us, last_us, limit, worst))
            return
        alarm = min(joining, key=lambda alarm: alarm.opened_us)
        if not alarm.is_open and last_us >= (alarm.ended_us or 0):
            # A change of its limit closed it, and the limit has been changed back.
            self._add(kind, stretch._replace(first_us=alarm.ended_us or 0), within_us)
            return
        alarm.opened_us, alarm.last_us = min(alarm.opened_us, first_us), max(alarm.last_us, last_us)
        if last_us >= (alarm.ended_us or 0):
            alarm.ended_us = None
        if worst is not None and alarm.value is not None:
            alarm.value = (max if kind == "above" else min)(alarm.value, worst)
