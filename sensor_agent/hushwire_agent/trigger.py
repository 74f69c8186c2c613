"""Decides which of a sensor's readings to send."""

import struct
from collections import deque
from typing import Any

from hushwire import forecast
from hushwire.errors import MalformedPacket
from hushwire.settings import FleetSettings


class Trigger:
    def __init__(self, settings: FleetSettings) -> None:
        self._settings = settings
        self._steps: deque[float] = deque(maxlen=50)
        self._last: float | None = None
        self._forecast: forecast.Forecast | None = None
        self._threshold: float | None = None
        self._epoch = self._answered = 0

    def configure(self, settings: FleetSettings) -> None:
        self._settings = settings

    def hear(self, bulletin: bytes) -> None:
        if len(bulletin) != 12:
            raise MalformedPacket("a bulletin has the wrong length")
        self._epoch, threshold = struct.unpack(">Id", bulletin)
        self._threshold = threshold if threshold >= 0 else None

    def observe(self, slot: int, value: float, force: bool) -> bytes | None:
        if self._last is not None:
            self._steps.append(min(abs(value - self._last), 1e300))
        self._last = value
        if not force and self._forecast is not None:
            error = abs(value - self._forecast.value)
            if error == 0 or error < self._forecast.threshold:
                return None
        body = forecast.plain(value, self._own() if self._threshold is None else self._threshold)
        self._forecast = forecast.decode(body)
        return body

    def _own(self) -> float:
        return 3 * sum(self._steps) / max(len(self._steps), 1)

    def summary(self, slot: int) -> bytes | None:
        if self._answered == self._epoch or len(self._steps) < 20:
            return None
        self._answered = self._epoch
        return struct.pack(">Id", self._epoch, self._own())

    def state(self) -> dict[str, Any]:
        return {"steps": list(self._steps)}

    def restore(self, state: dict[str, Any]) -> None:
        self._steps.extend(state["steps"])
