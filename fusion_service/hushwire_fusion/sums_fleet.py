"""The core of a fleet in sums mode: hands out rows, collects packets, and turns windows into jobs."""

import math
from collections import defaultdict

from hushwire import topics
from hushwire.control import Notice, Presence, Row
from hushwire.errors import MalformedPacket
from hushwire_fusion.fleet import MOST_SENSORS, Fleet
from hushwire_fusion.records import FleetRecord, Saved
from hushwire_fusion.sums import WindowEstimate, Windows

SEATING_INTERVAL_S = 0.25
SAVING_INTERVAL_S = 5.0


class SumsFleet(Fleet):
    def __init__(self, record: FleetRecord, saved: Saved, most_sensors: int = MOST_SENSORS) -> None:
        super().__init__(record, saved, most_sensors)
        self.windows = Windows(self.schedule.settings, saved.state["windows"] if saved.state else None)
        self._unseated = False
        self._seated_at = self._saved_at = -math.inf

    @property
    def subscription(self) -> str:
        return topics.sums(self.name, None)

    def tick(self, now: float) -> None:
        super().tick(now)
        self._unseated |= bool(self.roster.changed)
        if self._unseated and abs(now - self._seated_at) >= SEATING_INTERVAL_S:
            self._seat(now)
        self._changes.jobs += self.windows.close(self.schedule.position(now))

    def learn(self, result: WindowEstimate, now: float) -> None:
        """Take a solved window. Results come in the order of their windows."""
        self._changes.windows.append(result)
        if bulletin := self.windows.learn(result):
            self._publish_bulletin(bulletin)
        if abs(now - self._saved_at) >= SAVING_INTERVAL_S:
            self._save(now)

    def _take_data(
        self, agent: str | None, sensor: str | None, window: int | None, payload: bytes, now: float
    ) -> None:
        if window is None:
            raise MalformedPacket("the topic of a sum must end with its window's number")
        if dropped := self.windows.receive(window, payload, self.schedule.position(now)):
            self.counters[dropped] += 1
        else:
            self.counters["readings"] += self.schedule.settings.window

    def _welcome(self, agent: str, hello: Presence, answer: Notice, now: float) -> None:
        admitted = [sensor for sensor in hello.sensors if sensor not in answer.refused]
        rows = {sensor: row for sensor in admitted if (row := self.windows.row(sensor))}
        self._notify(agent, answer.model_copy(update={"rows": rows, "warning": self.windows.warning}))

    def _seat(self, now: float) -> None:
        self._unseated, self._seated_at = False, now
        rows: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        for sensor, row in self.windows.seat(list(self.roster.present), self.schedule.position(now)).items():
            rows[self.roster.members[sensor].agent][sensor] = row
        for agent, its_rows in rows.items():
            self._notify(agent, Notice(rows=its_rows, warning=self.windows.warning))
        self._save(now)

    def _save(self, now: float) -> None:
        self._saved_at = now
        self._changes.state = {"windows": self.windows.state(), "warning": self.windows.warning}
