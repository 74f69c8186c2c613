"""A simulated sensor, with a log of the truth."""

import math
from dataclasses import dataclass
from random import Random

SUMS_FLEET = "sums"


@dataclass(slots=True)
class Boot:
    """One run of an agent. Readings taken since `forfeit_from_s` may have ended with it."""

    met_service: bool = False
    forfeit_from_s: float = math.inf


@dataclass(slots=True)
class Taken:
    """A reading, with its true time and the slot that the agent asked for.

    `numbering` counts the agent's starts, the settings of its clock and the changes of period before it.
    """

    value: float
    time_s: float
    slot_us: int
    boot: Boot
    numbering: int


class Probe:
    """A random walk with jumps. No value comes twice, so a value in history names its reading."""

    def __init__(self, fleet: str, name: str, rng: Random) -> None:
        self.fleet, self.name = fleet, name
        self.failing_share = 0.0
        self.loudness = 1.0
        self.taken: dict[float, Taken] = {}
        self.last: Taken | None = None
        """None after a failed read."""
        self._rng, self._level = rng, 20.0

    def read(self, time_s: float, slot_us: int, boot: Boot, numbering: int) -> float | None:
        rng, self.last = self._rng, None
        if self.failing_share and rng.random() < self.failing_share:
            return None
        while (value := float(f"{self._level:.8g}")) in self.taken:
            self._level += rng.gauss(0, 5 if rng.random() < 0.02 else 0.1 * self.loudness)
        self.last = self.taken[value] = Taken(value, time_s, slot_us, boot, numbering)
        return value
