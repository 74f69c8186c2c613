"""Alarm limits, and the rule by which an alarm ends. The agent and the service must agree on both."""

import math
from typing import Literal, NamedTuple

Side = Literal["above", "below"]

LASTING_FAULT_SLOTS = 3
"""Fewer failed reads in a row cause no frame and no alarm, and the forecast goes on through them."""
CALM_S = 900.0
CALM_SLOTS = (3, 30)


class Limits(NamedTuple):
    """A reading equal to a limit is safe."""

    above: float | None = None
    below: float | None = None

    def side(self, value: float) -> Side | None:
        """The limit that a value is past."""
        if self.above is not None and value > self.above:
            return "above"
        return "below" if self.below is not None and value < self.below else None

    def over(self, fleet: "Limits") -> "Limits":
        """A sensor's own limits, with its fleet's wherever it has none."""
        return Limits(*(theirs if own is None else own for own, theirs in zip(self, fleet, strict=True)))


NO_LIMITS = Limits()


def calm_slots(period_s: float) -> int:
    """An alarm ends so many slots after the first good reading, if no bad one has come since.

    So a reading that hovers at a limit is one alarm.
    """
    return min(max(math.ceil(CALM_S / period_s), CALM_SLOTS[0]), CALM_SLOTS[1])
