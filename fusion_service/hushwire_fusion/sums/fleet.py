"""The core of a fleet in sums mode: hands out rows, collects packets, and turns windows into jobs."""

import math
from collections import defaultdict

from hushwire.errors import MalformedPacket
from hushwire.protocol import topics
from hushwire.protocol.control import FleetNotice, Group, Row
from hushwire_fusion.fleets import clocks
from hushwire_fusion.fleets.base import MOST_SENSORS, Fleet
from hushwire_fusion.records import FleetRecord, Saved, WindowEstimate
from hushwire_fusion.sums.windows import Windows

ASSIGNMENT_INTERVAL_S = 0.25
SENSORS_PER_INTERVAL = 10_000
"""Assigning rows takes time in proportion to the fleet, so a larger one gets them less often."""
QUIET_S = 0.2
LONGEST_QUEUE_S = 60.0
HELLO_WAIT_S = 3.0
"""An agent that has heard an announcement has said hello by then."""


class SumsFleet(Fleet):
    agents_resend = False

    def __init__(self, record: FleetRecord, saved: Saved, most_sensors: int = MOST_SENSORS) -> None:
        super().__init__(record, saved, most_sensors)
        self.windows = Windows(self.schedule.settings, saved.state["windows"] if saved.state else None)
        self._needs_rows = bool(self.roster.present)  # the last owner may not have assigned them
        self._assigned_at = self._heard_at = -math.inf
        self._heard_window = 0
        self._may_have_row = set(self.roster.members)
        if (stepped_at := clocks.stepped_at(saved.stints, self.schedule.settings.period_s)) is not None:
            self.windows.begin_at(self.schedule.position(stepped_at))

    @property
    def subscriptions(self) -> list[str]:
        return [*super().subscriptions, topics.sums(self.name, None)]

    def announce(self, owner: int, now: float) -> None:
        self.windows.rewind(self.schedule.position(now))
        super().announce(owner, now)
        # No acknowledgement would tell an agent that misses this of a new clock.
        behind = (name for name, enrolment in self.enrolments.items() if enrolment.clock != self.clock)
        self._recalls.add(self._unheard.intersection(behind), now + HELLO_WAIT_S)

    def greet(self, agent: str, group: Group, now: float, *, probe: bool) -> FleetNotice:
        answer = super().greet(agent, group, now, probe=probe)
        admitted = [sensor for sensor in group.sensors if sensor not in answer.refused]
        rows = {sensor: row for sensor in admitted if (row := self.windows.row(sensor))}
        return answer.model_copy(update={"rows": rows, "warning": self.windows.warning})

    def tick(self, now: float) -> None:
        self._needs_rows |= bool(self.roster.changed)
        interval_s = ASSIGNMENT_INTERVAL_S * max(1, len(self.roster.present) / SENSORS_PER_INTERVAL)
        if self._needs_rows and abs(now - self._assigned_at) >= interval_s:
            self._assign_rows(now)
        self._changes.jobs += self.windows.close(self._read_up_to(now))
        super().tick(now)
        self._needs_rows |= bool(self.roster.changed)  # the roll call may have ended

    def learn(self, result: WindowEstimate, now: float) -> None:
        super().learn(result, now)
        if bulletin := self.windows.learn(result, self.schedule.position(now)):
            self._publish_bulletin(bulletin)
            self._save()

    def flush(self) -> None:
        """Close the open windows, since no other instance has their packets."""
        self._changes.jobs += self.windows.flush()

    def take_sum(self, uplink: topics.SumsTopic, payload: bytes, now: float) -> None:
        if (window := uplink.window) is None:
            raise MalformedPacket("the topic of a sum must end with its window's number")
        if dropped := self.windows.receive(window, payload, self.schedule.position(now)):
            self.counters[dropped] += 1
        else:
            self.counters["readings"] += self.schedule.settings.window
            self._heard_window, self._heard_at = window, now

    def _read_up_to(self, now: float) -> float:
        """The slot up to which packets have been read.

        After a stall, packets that were sent in time are still queued. While they keep coming, their own
        windows tell the time, so that they are not dropped as late.
        """
        position = self.schedule.position(now)
        if abs(now - self._heard_at) > QUIET_S:
            return position
        sent_at = (self._heard_window + 1) * self.schedule.settings.window - 1
        return min(position, max(sent_at, self.schedule.position(now - LONGEST_QUEUE_S)))

    def _assign_rows(self, now: float) -> None:
        self._needs_rows, self._assigned_at = False, now
        rows: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        changed = self.windows.assign(list(self.roster.present), self.schedule.position(now))
        for sensor, row in changed.items():
            rows[self.roster.members[sensor].agent][sensor] = row
        for agent, its_rows in rows.items():
            self._notices.append((agent, FleetNotice(rows=its_rows, warning=self.windows.warning)))
        # An agent asks for a row that it lacks, but would go on with an old one if this notice were lost.
        self._recalls.add(self.roster.members[sensor].agent for sensor in changed.keys() & self._may_have_row)
        self._may_have_row.update(changed)
        self._save()

    def _save(self) -> None:
        self._changes.state = {"windows": self.windows.state(), "warning": self.windows.warning}
