"""The values that a sensor could give, as far as its readings and its fleet's `kind` show."""

import math

from hushwire.settings import FleetSettings

MOST_STATES = 4
"""A sensor that has given no more distinct values than this may be a switch or a mode."""
FULL_CIRCLE = 360.0


class Domain:
    """Forecasts stay between `lowest` and `highest`, which are the extremes that have been read."""

    def __init__(self, settings: FleetSettings) -> None:
        self.lowest, self.highest = math.inf, -math.inf
        self._states: set[float] = set()
        self._has_fallen = False
        self.configure(settings)

    def configure(self, settings: FleetSettings) -> None:
        self._kind = "angle" if settings.is_angle else settings.kind

    @property
    def holds(self) -> bool:
        """Whether the only safe forecast is the last reading.

        A path would pass between a switch's states or the wrong way round a circle. One that overshot a
        total would have to fall.
        """
        if self._kind:
            return self._kind != "gauge"
        return len(self._states) <= MOST_STATES or not self._has_fallen

    def add(self, value: float) -> None:
        if value >= self.highest:
            self.highest = value
        else:
            self._has_fallen = True
        if value < self.lowest:
            self.lowest = value
        if len(self._states) <= MOST_STATES:
            self._states.add(value)

    def error(self, value: float, forecast: float) -> float:
        """An angle's is measured the short way round."""
        error = value - forecast
        return math.remainder(error, FULL_CIRCLE) if self._kind == "angle" and math.isfinite(error) else error
