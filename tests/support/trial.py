"""Agent processes under load, and an audit through REST of every reading that they took."""

import math
import shutil
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise

from hushwire_agent.runtime.journal import Journal
from hushwire_agent.sources import Feeds, Synthetic
from tests.support.rig import eventually

PERIOD_S = 0.02
DECIMALS = 6
SKEWS = sorted(range(-250, 251), key=abs)
"""Readings taken before the service's first answer are moved by the correction that it brings, in slots."""


class Trial:
    """A synthetic source is a function of the slot alone, so every true reading is known.

    Each agent has `sensors` in `fleet`, and as many in each of `more_fleets`, which gives their periods.
    All questions go to `rig`, which a test may replace with another instance.
    """

    def __init__(self, rig, fleet, *, agents=2, sensors=15, more_fleets=None, state_dir=None):
        self.rig, self.fleet = rig, fleet
        self._state_dir = state_dir or rig.folder
        self._periods_s = {fleet: PERIOD_S} | (more_fleets or {})
        self._origins_s = {
            name: _unix_s(rig.fleet(name, period_s=period_s, budget=0.25, resolution=10**-DECIMALS)["origin"])
            for name, period_s in self._periods_s.items()
        }
        self._sensors, self._truth, self.agents = {}, {}, {}
        self._ends_s = defaultdict(list)
        self.journalled = defaultdict(set)
        """By sensor, the readings that a killed agent left in its journal."""
        for agent in (f"pi{number}" for number in range(agents)):
            sources = {}
            for k, own in enumerate(list(self._periods_s) * sensors):
                name = f"{agent}-{k}"
                sources[name] = {
                    "kind": "synthetic",
                    "fleet": own,
                    "seed": k,
                    "sensor_seed": len(self._truth),
                }
                self._sensors[name] = own, agent
                self._truth[name] = Synthetic(**sources[name]).open(Feeds()).read
            self.agents[agent] = rig.agent_process(fleet, agent, sources, state_dir=self._state_dir, sync_s=1)
        self.flow()

    def flow(self):
        """Wait until the service has, from every sensor, a reading taken after this call."""
        since_s = time.time()

        def has_heard():
            return all(
                each["value"] is not None and _unix_s(each["time"]) - each["age_s"] > since_s
                for each in self._estimates()
            )

        eventually(has_heard)

    def wait(self, slots):
        time.sleep(slots * PERIOD_S)

    def kill(self, agent):
        self.agents[agent].kill()
        self._ends_s[agent].append(time.time())
        # The journal is read from a copy, so that the agent does its own recovery.
        copy = self.rig.folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for file in self._state_dir.glob(f"{self.fleet}+{agent}.db*"):
            shutil.copy(file, copy)
        with closing(Journal(copy / f"{self.fleet}+{agent}.db")) as journal:
            for entry in journal.entries():
                values = (round(value, DECIMALS) for value in entry.values() if not math.isnan(value))
                self.journalled[entry.channel.sensor].update(values)

    def stop(self, agent):
        assert self.agents[agent].stop() == 0
        assert "Traceback" not in self.agents[agent].log.read_text()
        self._ends_s[agent].append(time.time())

    def history(self, sensor):
        """By slot, every point that has a value, or that the agent says it did not read."""
        fleet, _ = self._sensors[sensor]
        origin_s, period_s = self._origins_s[fleet], self._periods_s[fleet]
        points, start = [], datetime.fromtimestamp(origin_s, UTC).isoformat()
        while start:
            page = self.rig.get(f"/{fleet}/sensors/{sensor}/history", start=start, limit=10_000)
            points, start = points + page["points"], page["next"]
        return {
            round((_unix_s(point["time"]) - origin_s) / period_s): point
            for point in points
            if point["value"] is not None or point["confirmed"]
        }

    def audit(self):
        """Let the backlog drain, stop the agents, and check every reading. Returns how many there were."""
        self.flow()
        for sensor in self._sensors:
            eventually(partial(self._is_whole, sensor))
        for agent in self.agents:
            self.stop(agent)
        eventually(lambda: all(each["state"] == "offline" for each in self._estimates()))
        return sum(map(self._audit_history, self._sensors))

    def _estimates(self):
        """One for each sensor, with no value if the service has none to give."""
        found = {sensor: {"value": None, "state": None} for sensor in self._sensors}
        for fleet in self._periods_s:
            if (answer := self.rig.http.get(f"/v1/fleets/{fleet}/estimates")).is_success:
                found |= {each["sensor"]: each for each in answer.json()["estimates"]}
        return [found[sensor] for sensor in self._sensors]

    def _is_whole(self, sensor):
        return not self._missing(sensor, self.history(sensor))

    def _missing(self, sensor, history):
        """Holes at which the agent did not end, and readings of a journal that have not arrived."""
        fleet, agent = self._sensors[sensor]
        ends = [(end_s - self._origins_s[fleet]) / self._periods_s[fleet] for end_s in self._ends_s[agent]]
        told = {slot: point["value"] for slot, point in history.items() if point["state"] != "inferred"}
        holes = [range(a + 1, b) for a, b in pairwise(told) if b > a + 1]
        unexplained = [hole for hole in holes if not any(hole.start - 3 <= end <= hole.stop for end in ends)]
        return [*unexplained, *self.journalled[sensor].difference(told.values())]

    def _audit_history(self, sensor):
        history, truth = self.history(sensor), self._truth[sensor]
        assert not self._missing(sensor, history), f"{sensor} has lost readings"
        skews = {}
        for slot, point in history.items():
            if point["state"] == "fault":
                # The sampler makes up no slots across a correction backwards.
                assert skews[max(skews)] < 0, f"{sensor} skipped slot {slot}"
                continue
            assert point["state"] == "measured", f"{sensor} has a value where nothing was read: {point}"
            matching = (skew for skew in SKEWS if round(truth(slot - skew), DECIMALS) == point["value"])
            skews[slot] = next(matching, None)
            assert skews[slot] is not None, f"{sensor} never read {point}"
            assert not point["confirmed"] or abs(truth(slot - skews[slot]) - point["value"]) <= point["bound"]
        # After a correction backwards the agent reads some of the source's slots again.
        read_slots = [slot - skew for slot, skew in skews.items() if skew >= 0]
        assert len(set(read_slots)) == len(read_slots), "a reading was stored twice"
        assert 0 in skews.values()
        return len(skews)


def _unix_s(moment):
    return datetime.fromisoformat(moment).timestamp()
