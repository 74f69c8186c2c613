"""Agent processes under load, and an audit of what the service stored against their true readings."""

import shutil
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from contextlib import closing
from datetime import datetime

from hushwire.protocol.frames import STOP, decode_event
from hushwire_agent.runtime.journal import Journal
from hushwire_agent.sources import Feeds, Synthetic
from tests.support.rig import eventually

PERIOD_S = 0.02
SKEWS = sorted(range(-250, 251), key=abs)
"""Readings taken before the service's first answer are moved by the correction that it brings, in slots."""


class Trial:
    """One fleet. A synthetic source is a function of the slot alone, so every true reading is known."""

    def __init__(self, rig, fleet, *, agents=2, sensors=15, state_dir=None):
        self.rig, self.fleet = rig, fleet
        self._state_dir = state_dir or rig.folder
        self._origin = datetime.fromisoformat(rig.fleet(fleet, period_s=PERIOD_S, budget=0.25)["origin"])
        self._truth, self.journalled, self.agents = {}, set(), {}
        for agent in (f"pi{number}" for number in range(agents)):
            sources = {
                f"{agent}-{k}": {"kind": "synthetic", "seed": k, "sensor_seed": len(self._truth) + k}
                for k in range(sensors)
            }
            self._truth |= {name: Synthetic(**source).open(Feeds()).read for name, source in sources.items()}
            self.agents[agent] = rig.agent_process(fleet, agent, sources, state_dir=self._state_dir, sync_s=1)
        self.flow()

    def flow(self):
        """Wait until the service stores every sensor's events as they come."""
        since = self.slot_now()
        eventually(lambda: all(events and events[-1].slot > since for events in self.stored().values()))

    def wait(self, slots):
        until = self.slot_now() + slots
        eventually(lambda: self.slot_now() >= until)

    def slot_now(self):
        return self._slot(datetime.now().astimezone())

    def kill(self, agent):
        self.agents[agent].kill()
        self.journalled |= self._unsent(agent)

    def _unsent(self, agent):
        """The keys in a stopped agent's journal, read from a copy so that the agent does its own recovery."""
        copy = self.rig.folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for file in self._state_dir.glob(f"{self.fleet}+{agent}.db*"):
            shutil.copy(file, copy)
        with closing(Journal(copy / f"{self.fleet}+{agent}.db")) as journal:
            return {(agent, *entry.key) for entry in journal.entries()}

    def stored(self):
        """Each sensor's events in slot order, from the service's database file."""
        query = """
            SELECT sensors.name, slot, payload FROM events
            JOIN fleets ON fleets.id = events.fleet
            JOIN sensors ON sensors.fleet = events.fleet AND sensors.number = events.sensor
            WHERE fleets.name = ? ORDER BY slot, serial
        """
        events = {sensor: [] for sensor in self._truth}
        with closing(sqlite3.connect(self.rig.database, timeout=30)) as db:
            for sensor, slot, payload in db.execute(query, [self.fleet]):
                events[sensor].append(decode_event(payload, slot))
        return events

    def history(self, sensor, **span):
        points = self.rig.get(f"/{self.fleet}/sensors/{sensor}/history", limit=10_000, **span)["points"]
        return {self._slot(datetime.fromisoformat(point["time"])): point for point in points}

    def audit(self):
        """Let the backlog drain, stop the agents, and check all that was ever stored."""
        self.flow()
        eventually(self._whole)
        for process in self.agents.values():
            assert process.stop() == 0
            assert "Traceback" not in process.log.read_text()
        eventually(lambda: all(events[-1].kind == STOP for events in self.stored().values()))
        keys = self._keys()
        assert len(keys) == len(set(keys)), "an event was stored twice"
        assert self._whole(), "an event was lost"
        for sensor, events in self.stored().items():
            self._audit_history(sensor, events)

    def _keys(self):
        stored = self.stored().items()
        return [(sensor.split("-")[0], e.boot, e.seq) for sensor, events in stored for e in events]

    def _whole(self):
        """Whether every event is stored.

        A boot numbers its events in a row, and each sensor's first confirms nothing. A boot that was killed
        left its last events in the journal.
        """
        keys, numbers = set(self._keys()), defaultdict(list)
        for agent, boot, seq in keys:
            numbers[agent, boot].append(seq)
        sent = {(*boot, seq) for boot, seqs in numbers.items() for seq in range(min(seqs), max(seqs))}
        firsts = (boot[0] for events in self.stored().values() for boot in _by_boot(events))
        return keys >= sent | self.journalled and all(first.span == 0 for first in firsts)

    def _audit_history(self, sensor, events):
        history, truth = self.history(sensor), self._truth[sensor]
        for boot in _by_boot(events):
            if not boot[0].unplaced:
                slots = range(boot[0].slot, boot[-1].slot + 1)
                assert all(history[slot]["confirmed"] for slot in slots), "a silence was never confirmed"

        confirmed = {slot: p for slot, p in history.items() if p["confirmed"] and p["value"] is not None}
        measured = [slot for slot, point in confirmed.items() if point["state"] == "measured"]
        skews = [next(s for s in SKEWS if truth(slot - s) == history[slot]["value"]) for slot in measured]
        assert skews.count(0) > 0
        assert len(confirmed) > len(measured)
        for slot, point in confirmed.items():
            index = bisect_right(measured, slot)
            error = min(
                abs(truth(slot - skew) - point["value"]) for skew in [*skews, 0][index - 1 : index + 1]
            )
            assert error <= point["bound"], f"{sensor} is outside its bound at slot {slot}"

    def _slot(self, moment):
        return round((moment - self._origin).total_seconds() / PERIOD_S)


def _by_boot(events):
    boots = defaultdict(list)
    for event in events:
        boots[event.boot].append(event)
    return boots.values()
