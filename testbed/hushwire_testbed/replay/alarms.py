"""What a replay's alarm limits caught, and what they cost."""

from collections.abc import Sequence

import numpy as np

from hushwire.alarms import NO_LIMITS
from hushwire.arrays import Floats
from hushwire.settings import FleetSettings
from hushwire_fusion.alarms.episodes import Episodes, stretches
from hushwire_fusion.records import Member
from hushwire_fusion.series import slot_us
from hushwire_testbed.playback import EventsRun
from hushwire_testbed.replay.report import Alarms
from hushwire_testbed.replay.trial import Trial


def without_limits(trial: Trial) -> Trial:
    return trial.changed(alarm_above=None, alarm_below=None)


def has_limits(trial: Trial) -> bool:
    return any(column.limits != NO_LIMITS for column in trial.columns)


def score(values: Floats, played: EventsRun, trial: Trial, without: EventsRun) -> Alarms:
    """`without` is the same recording played without limits."""
    sides = _sides(values, trial.columns)

    def shown_safe(live: Floats) -> int:
        return int(((sides != 0) & np.isfinite(live) & (_sides(live, trial.columns) != sides)).sum())

    return Alarms(
        alarms=sum(map(_count, played.history.T, trial.columns)),
        readings_past=int(np.count_nonzero(sides)),
        shown_safe=shown_safe(played.live),
        shown_safe_without=shown_safe(without.live),
        messages_without=without.messages,
        wire_bytes_without=without.wire_bytes,
    )


def _sides(values: Floats, columns: Sequence[FleetSettings]) -> Floats:
    """1 above a column's limit, -1 below, and otherwise 0."""
    above, below = np.array([column.limits for column in columns], float).T  # None becomes NaN
    return np.select([values > above, values < below], [1.0, -1.0])


def _count(history: Floats, settings: FleetSettings) -> int:
    episodes, period_s = Episodes(Member(0, "", ""), settings.limits, []), settings.period_s
    count = 0
    for stretch in stretches(history.tolist(), slot_us(len(history), period_s), period_s, settings.limits):
        if stretch.kind != "fault":
            episodes.take(stretch, period_s)
            count += sum(not alarm.is_open for alarm in episodes.alarms)
            episodes.alarms = [alarm for alarm in episodes.alarms if alarm.is_open]
    return count + len(episodes.alarms)
