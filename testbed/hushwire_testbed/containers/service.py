"""What the service says about the testbed's two fleets, through REST as any user would ask."""

import math
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from hushwire.config import checked
from hushwire.settings import FleetSettings, Schedule
from hushwire_testbed.client import Client

Row = Mapping[str, Any]


class Service:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._schedules = {
            fleet["name"]: Schedule(
                settings=checked(FleetSettings, fleet["settings"], "the service"),
                origin_s=_unix_s(fleet["origin"]),
            )
            for fleet in client.get("/v1/fleets")
        }

    def slots(self, fleet: str, start_s: float, end_s: float) -> range:
        position = self._schedules[fleet].position
        return range(math.ceil(position(start_s)), math.floor(position(end_s)))

    def period_s(self, fleet: str) -> float:
        return self._schedules[fleet].settings.period_s

    def history(self, sensor: str, slots: range) -> dict[int, Row]:
        return self._points("events", f"sensors/{sensor}/history", slots)

    def signal(self, slots: range) -> dict[int, Row]:
        return self._points("sums", "signal", slots)

    def _silences_s(self) -> dict[str, float]:
        """The time since each sensor's latest reading. Sensors that have no value now are left out."""
        estimates = self._pages("events/estimates", "estimates", "after")
        return {each["sensor"]: each["age_s"] for each in estimates if each["value"] is not None}

    def has_heard(self, sensors_of: Mapping[str, int], since_s: float) -> bool:
        """Whether all of each agent's sensors have a value, and one of them a reading taken since."""
        elapsed_s = time.time() - since_s
        silences_s = self._silences_s()
        for agent, sensors in sensors_of.items():
            own = [age_s for sensor, age_s in silences_s.items() if sensor.startswith(f"{agent}.")]
            if len(own) < sensors or min(own) > elapsed_s:
                return False
        return True

    def has_whole_window(self, sensors: int, since_s: float) -> bool:
        """Whether a window that ended since has been solved from every sensor's sum."""
        slots = self.slots("sums", since_s, time.time())
        return any(point["packets"] >= sensors for point in self.signal(slots).values())

    def _points(self, fleet: str, path: str, slots: range) -> dict[int, Row]:
        if not slots:
            return {}
        schedule = self._schedules[fleet]
        start, end = (datetime.fromtimestamp(schedule.time_s(slots[i]), UTC).isoformat() for i in (0, -1))
        points = self._pages(f"{fleet}/{path}", "points", "start", start=start, end=end)
        return {round(schedule.position(_unix_s(point["time"]))): point for point in points}

    def _pages(self, path: str, rows: str, cursor: str, **query: str) -> Iterator[Row]:
        while True:
            page = self._client.get(f"/v1/fleets/{path}?{urlencode(query)}")
            yield from page[rows]
            if not page["next"]:
                return
            query[cursor] = page["next"]


def _unix_s(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
