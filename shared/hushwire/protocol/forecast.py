"""What a sensor promises about the silence after a reading: a path, and a threshold around it.

The path is spelled out, so the service needs no model and an agent may forecast as it likes. It gives the
forecast at the first few `KNOTS`, as whole steps of about an eighth of the threshold away from the reading.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Final, NamedTuple

KNOTS: Final = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 128)
"""The ages at which a path is given. It is straight between them, and level after the last one sent."""

_WIDEST_STEP = 1e250  # no path of such steps can carry a finite reading to infinity
_MOST_STEPS = 2.0**40
_GAPS = [later - earlier for earlier, later in pairwise((0, *KNOTS))]
# What carries one knot's rise on to the next. The first rise is a jump, and no slope.
_CARRY = [0, *(later // earlier for earlier, later in pairwise(_GAPS[1:])), 0]
_BETWEEN = [(knot, age / gap) for knot, gap in enumerate(_GAPS) for age in range(gap)]


class Limit(IntEnum):
    """What set a threshold."""

    BUDGET = 1
    MAX_ERROR = 2
    RESERVE = 3
    PLAN = 4
    DEADBAND = 5
    """The sensor runs no agent, and sends a plain number when it sees fit."""


class Forecast(NamedTuple):
    threshold: float | None
    """Every silent reading is at most this far from the path. None promises nothing."""
    limit: Limit
    bends: Sequence[int] = ()
    """Each knot's departure, in steps, from the line through the two before. None at all is a hold."""
    heartbeat_slots: int = 0
    """The longest silence, if the data plan makes it longer than the fleet's."""
    collided: bool = False
    """An emulated channel destroyed the reading, so only the path may be shown live."""

    def path(self, reading: float) -> list[float]:
        """The forecast at age 0 and at each knot sent."""
        path, step, level, rise = [reading], _step(self.threshold or 0), 0, 0
        for bend, carry in zip(self.bends, _CARRY, strict=False):
            rise += bend
            level += rise
            rise *= carry
            path.append(reading + level * step)
        return path


def value_at(path: Sequence[float], age: int) -> float:
    """The forecast `age` slots after the reading."""
    if age < KNOTS[-1]:
        knot, part = _BETWEEN[age]
        if not part and knot < len(path):
            return path[knot]
        if knot + 1 < len(path):
            return path[knot] + (path[knot + 1] - path[knot]) * part
    return path[-1]


def bends_for(changes: Sequence[float], threshold: float, lowest: float, highest: float) -> list[int]:
    """The path nearest to these changes from the reading, one a knot, that keeps within the two limits."""
    step = _step(threshold)
    fewest, most = _levels(step, lowest, highest)
    steps = [change / step for change in changes]
    levels = [fewest if count < fewest else most if count > most else round(count) for count in steps]
    while levels and levels[-1] == (levels[-2] if len(levels) > 1 else 0):
        levels.pop()
    bends, level, rise = [], 0, 0
    for wanted, carry in zip(levels, _CARRY, strict=False):
        bends.append(wanted - level - rise)
        level, rise = wanted, (wanted - level) * carry
    return bends


def has_level(threshold: float, lowest: float, highest: float) -> bool:
    """Whether any path keeps within these two changes from the reading."""
    fewest, most = _levels(_step(threshold), lowest, highest)
    return lowest <= highest and fewest <= most


def _levels(step: float, lowest: float, highest: float) -> tuple[int, int]:
    fewest, most = (min(max(change / step, -_MOST_STEPS), _MOST_STEPS) for change in (lowest, highest))
    return math.ceil(fewest), math.floor(most)


def _step(threshold: float) -> float:
    """A power of two, so that whole numbers can be forecast exactly."""
    return math.ldexp(1, max(math.frexp(min(threshold, _WIDEST_STEP))[1] - 4, -1074))
