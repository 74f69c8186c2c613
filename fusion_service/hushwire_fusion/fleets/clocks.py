"""The clocks by which a fleet's readings were timed, and which of them the present one contradicts.

Stored times never change. A reading whose clock is *doubted* is unconfirmed and gives way to any other, and
is confirmed again if that clock's time returns.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from hushwire_fusion.records import Stint, WallClock

LEAST_CONTRADICTION_S = 2.0
"""Clocks agree if they are within the fleet's shortest period of each other, or within this."""
DRIFT = 100e-6
"""What a poor crystal gains or loses. A step that only makes up for that contradicts nothing."""


class _Account(NamedTuple):
    """When a boot's stints began and ended, by one of their clocks."""

    first_s: float
    last_s: float
    stints: list[Stint]


def continued(stints: Sequence[Stint], clock: WallClock, now: float, period_s: float) -> list[Stint]:
    """The stints, oldest first, once `clock` is in use. Each says whether it is doubted.

    Within one boot of a machine the monotonic clock shows every step, and the later clock is believed. Two
    boots contradict each other if the earlier ended after the later began. Then the present one is believed,
    and otherwise the longer.
    """
    if not stints or stints[-1].clock != clock.id:
        stints = [*stints, Stint(len(stints), clock.id, clock.boot, clock.offset_s, now, now, False)]
    slack_s = max(period_s, LEAST_CONTRADICTION_S)
    *past, present = (list(boot) for _, boot in groupby(stints, lambda stint: stint.boot))
    believed = [_account(present, present[-1], slack_s)]
    for boot in sorted(past, key=lambda boot: sum(stint.first_s - stint.last_s for stint in boot)):
        for account in (_account(boot, stint, slack_s) for stint in reversed(boot)):
            if all(_are_in_order(account, other, slack_s) for other in believed):
                believed.append(account)
                break
    sound = {stint.clock for account in believed for stint in account.stints}
    return [stint._replace(doubted=stint.clock not in sound) for stint in stints]


def stepped_at(stints: Sequence[Stint], period_s: float) -> float | None:
    """When the present clock came into use, if agents may have been more than a period from it then."""
    if len(stints) < 2:
        return None
    before, present = stints[-2:]
    is_small = before.boot == present.boot and abs(before.offset_s - present.offset_s) <= period_s
    return None if is_small else present.first_s


def _account(boot: list[Stint], by: Stint, slack_s: float) -> _Account:
    """Clocks on either side of `by` may contradict each other, and then the nearer one is believed."""
    agreeing: list[Stint] = []
    for stint in sorted(boot, key=lambda stint: abs(stint.offset_s - by.offset_s)):
        if abs(stint.offset_s - by.offset_s) <= slack_s + _drift_s(stint) and all(
            abs(stint.offset_s - other.offset_s) <= slack_s + _drift_s(stint) + _drift_s(other)
            for other in agreeing
        ):
            agreeing.append(stint)
    first, last = boot[0], boot[-1]
    return _Account(
        first.first_s - first.offset_s + by.offset_s, last.last_s - last.offset_s + by.offset_s, agreeing
    )


def _drift_s(stint: Stint) -> float:
    return DRIFT * (stint.last_s - stint.first_s)


def _are_in_order(one: _Account, other: _Account, slack_s: float) -> bool:
    earlier, later = sorted([one, other], key=lambda account: account.stints[0].number)
    return earlier.last_s <= later.first_s + slack_s
