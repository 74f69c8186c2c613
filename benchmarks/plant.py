"""A real service with one fleet, and a crowd of simulated agents that sends to it over Mosquitto."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.inputs import PERIOD_S
from benchmarks.measure import cost_to
from tests.support.crowd import RUN_SLOTS, Crowd
from tests.support.rig import Rig, eventually

FLEET = "plant"


class Plant(ExitStack):
    """`prepare` is given the path of the SQLite file before the service starts."""

    def __init__(self, agents, each, *, config=None, prepare=lambda _: None, **settings):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        prepare(folder / "hushwire.db")
        self.sensors = agents * each
        self.rig = self.enter_context(Rig(folder, kind="mosquitto", config=config))
        self.rig.fleet(FLEET, period_s=PERIOD_S, **settings)
        eventually(lambda: f"serving fleet {FLEET}" in self.rig.service.log.read_text())
        self.crowd = self.enter_context(Crowd(self.rig.broker.port, FLEET, agents, each, PERIOD_S))

    def cost(self, work):
        return cost_to(self.rig.service.process.pid, work)

    def fresh_frames(self, summary=None):
        """One from each agent, up to the present slot."""
        return self.crowd.frames(self.crowd.agents, int(time.time() / PERIOD_S) - RUN_SLOTS + 1, summary)
