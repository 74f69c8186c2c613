"""What a sensor's stored entries say of each slot."""

from collections.abc import Sequence

import numpy as np

from hushwire.settings import FleetSettings
from hushwire_fusion.query.live import Point
from hushwire_fusion.series import Kind, Series, Times

_STATES = np.array(["stale", "offline", "inferred", "fault", "measured"], object)


def stored_points(times_us: Times, found: Series, settings: FleetSettings) -> list[Point]:
    """What is stored says this of each time. `found` has the last entry up to each.

    A slot with no entry of its own is a gap, except after a plain number, which stands until it is stale.
    """
    exact = found.time_us == times_us
    measured, failed = exact & (found.kind <= Kind.HELD), exact & (found.kind == Kind.FAILED)
    age_slots = (times_us - found.time_us) / 1e6 / found.period_s
    held = ~exact & (found.kind == Kind.HELD) & (age_slots < settings.stale_slots + 0.5)
    states = _STATES[np.select([measured, failed, held, found.kind == Kind.STOPPED], [4, 3, 2, 1])]
    values = np.where(measured | held, found.value, np.nan)
    bounds = np.select([measured, held], [found.bound, found.deadband], np.nan)
    confirmed = (measured | failed) & ~np.isnan(found.bound)
    return list(map(Point, with_none(values), with_none(bounds), states.tolist(), confirmed.tolist()))


def with_none(numbers: np.ndarray) -> Sequence[float | None]:
    """None in place of NaN."""
    known: list[float | None] = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
    return known
