"""The level of a GPIO line, or the pulses on it."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from hushwire_agent.sources.feeds import Feeds
from hushwire_agent.sources.source import Blocking, Reader


class Gpio(Blocking):
    """`line` is an offset on the chip, or a name like "GPIO17". With `count`, those edges are counted."""

    kind: Literal["gpio"] = "gpio"
    line: Annotated[StrictInt, Field(ge=0)] | Annotated[str, Field(pattern=r"^[^\x00]+$")]
    chip: Path = Path("/dev/gpiochip0")
    pull: Literal["up", "down", "none"] | None = None
    active_low: bool = False
    debounce_s: float = Field(default=0.0, ge=0, le=60)
    reduce: Literal["last", "min", "max"] = "last"
    count: Literal["rising", "falling", "both"] | None = None
    total: bool = False

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.count and self.reduce != "last":
            raise ValueError("reduce is for levels; count already adds up a period's pulses")
        if self.total and not self.count:
            raise ValueError("total needs count")
        return self

    def reader(self, feeds: Feeds) -> Reader:
        from hushwire_agent.sources.gpio_line import Line

        return feeds.share(object(), lambda: Line(self)).read
