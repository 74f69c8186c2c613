"""What every kind of source has in common: calibration, a valid range, and one way to fail."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from hushwire.config import Strict

if TYPE_CHECKING:
    from hushwire_agent.sources.feeds import Feeds

Reader = Callable[[int], float]
"""Gives the uncalibrated value for a slot, or raises ReadError or OSError."""


class ReadError(Exception):
    """This read gave no usable value. The message names the cause, and the next read tries again."""


@dataclass(frozen=True, slots=True)
class Source:
    """An open source. One with no `timeout_s` is instant."""

    reader: Reader
    timeout_s: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    lowest: float = -math.inf
    highest: float = math.inf

    @property
    def instant(self) -> bool:
        """Whether a read never blocks and depends only on the slot, so missed slots can be read later."""
        return self.timeout_s is None

    def read(self, slot: int) -> float:
        """The calibrated value, finite and in range, or ReadError."""
        try:
            value = self.reader(slot) * self.scale + self.offset
        except OSError as error:
            raise ReadError(str(error)) from None
        if not math.isfinite(value):
            raise ReadError(f"{value} is not a finite number")
        if not self.lowest <= value <= self.highest:
            raise ReadError(f"{value:g} is outside the valid range, {self.lowest:g} to {self.highest:g}")
        return value


class Calibrated(Strict):
    """The options of every source. A reading is value × scale + offset, and the range applies to that."""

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
        return Source(
            self.reader(feeds),
            self.timeout_s if isinstance(self, Blocking) else None,
            self.scale,
            self.offset,
            -math.inf if self.min is None else self.min,
            math.inf if self.max is None else self.max,
        )

    @abstractmethod
    def reader(self, feeds: "Feeds") -> Reader: ...


class Blocking(Calibrated):
    """A source whose read may take time."""

    timeout_s: float = Field(default=5.0, gt=0, le=3600)
