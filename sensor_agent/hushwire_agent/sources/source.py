"""What every kind of source has in common: calibration, a valid range, and one way to fail."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, SupportsFloat

from pydantic import Field, model_validator

from hushwire.config import Name, Strict
from hushwire_agent.sources.errors import ReadError
from hushwire_agent.sources.numbers import number, scaled

if TYPE_CHECKING:
    from hushwire_agent.sources.feeds import Feeds

Reader = Callable[[int], float]
"""Gives the value for a slot, or raises ReadError or OSError."""


@dataclass(frozen=True, slots=True)
class Source:
    """An open source. It is instant with no `timeout_s`, pushed with `when_heard`, and otherwise blocks."""

    reader: Reader
    timeout_s: float | None = None
    bus: Hashable = None
    """Sources on one bus take turns, so they need only one thread."""
    when_heard: Callable[[Callable[[], None]], None] | None = None
    """Takes a function to call once there is something to read. The read itself never blocks."""

    @property
    def instant(self) -> bool:
        """Whether a read never blocks and depends only on the slot, so missed slots can be read later."""
        return self.timeout_s is None

    def read(self, slot: int) -> float:
        """A finite value, or ReadError."""
        try:
            return number(self.reader(slot))
        except OSError as error:
            raise ReadError(str(error)) from None


class Calibrated(Strict):
    """The options of every source. A reading is value × scale + offset, and the range applies to that."""

    fleet: Name | None = Field(default=None, description="By default, the agent's.")
    sensor: Name | None = Field(
        default=None, description="Its name in the fleet, if not its key in the config."
    )
    scale: float = 1.0
    offset: float = 0.0
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self

    def open(self, feeds: "Feeds") -> Source:
        """Raises InputError for what waiting cannot cure. Absent hardware only makes reads fail."""
        read = self.reader(feeds)
        timeout_s = self.timeout_s if isinstance(self, Blocking) else None
        return Source(lambda slot: self.calibrate(read(slot)), timeout_s)

    def calibrate(self, raw: SupportsFloat) -> float:
        value = number(scaled(number(raw), self.scale, self.offset))
        lowest = -math.inf if self.min is None else self.min
        highest = math.inf if self.max is None else self.max
        if not lowest <= value <= highest:
            raise ReadError(f"{value:g} is outside the valid range, {lowest:g} to {highest:g}")
        return value

    def reader(self, feeds: "Feeds") -> Reader:
        """Reads the uncalibrated value. A kind defines either this or `open`."""
        raise NotImplementedError


class Blocking(Calibrated):
    """A source whose read may take time."""

    timeout_s: float = Field(default=5.0, gt=0, le=3600)
