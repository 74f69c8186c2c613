"""The present estimate of every sensor, from the store."""

import math
from typing import NamedTuple

from hushwire_fusion import estimation
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.store.reader import Reader

SIGNAL = "signal"
"""The name under which a sums fleet reports the one signal that all its sensors watch."""
BOUND_STDERRS = 3
STALE_WINDOWS = 5
STALE_SIGNAL_S = 10


class Estimate(NamedTuple):
    sensor: str
    point: estimation.Point
    heard_slot: int | None


def estimates(
    reader: Reader,
    fleet: FleetRecord,
    now: float,
    *,
    after: str = "",
    prefix: str = "",
    limit: int | None = None,
) -> list[Estimate]:
    """By sensor name."""
    settings = fleet.schedule.settings
    slot = math.floor(fleet.schedule.position(now))
    if settings.mode == "sums":
        return [_signal(reader, fleet, slot)] if after < SIGNAL and SIGNAL.startswith(prefix) else []
    # An agent's clock may be a little ahead, and its stop names the slot after its last.
    horizon = slot + 2 + math.floor(1 / settings.period_s)
    stale_slots = settings.stale_slots
    return [
        Estimate(
            name,
            estimation.live(latest, slot, stale_slots, online=online and not fleet.retired),
            latest.slot if latest else None,
        )
        for name, _, online, latest in reader.sensors(fleet, horizon, after=after, prefix=prefix, limit=limit)
    ]


def _signal(reader: Reader, fleet: FleetRecord, slot: int) -> Estimate:
    """The last slot of the latest solved window."""
    settings = fleet.schedule.settings
    result = reader.latest_window(fleet, slot // settings.window)
    if result is None:
        return Estimate(SIGNAL, estimation.Point(slot, None, None, "offline", False), None)
    last = (result.window + 1) * settings.window - 1
    if (
        not result.values
        or slot - last > STALE_WINDOWS * settings.window + STALE_SIGNAL_S / settings.period_s
    ):
        return Estimate(SIGNAL, estimation.Point(slot, None, None, "stale", False), last)
    point = estimation.Point(last, result.values[-1], BOUND_STDERRS * result.stderr[-1], "inferred", False)
    return Estimate(SIGNAL, point, last)
