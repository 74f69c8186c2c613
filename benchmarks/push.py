"""What `EmbeddedAgent.push` costs the program that calls it, while the agent delivers to a real service."""

import tempfile
import time
from pathlib import Path

from benchmarks.measure import table
from hushwire_agent.embedded import EmbeddedAgent
from tests.support.rig import Rig

PUSHES = 200_000
OPTIONS = {"last": {}, "mean": {"reduce": "mean"}, "scaled": {"scale": 0.1, "offset": -0.4}}


def main(data: Path | None) -> None:
    sensors = {name: {"kind": "push"} | options for name, options in OPTIONS.items()}
    rows = []
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.fleet("pushed", period_s=0.1)
        with EmbeddedAgent(rig.agent_config("pushed", "program", sensors)) as agent:
            agent.wait_until_ready()
            for sensor in sensors:
                began_s = time.thread_time()
                for number in range(PUSHES):
                    agent.push(sensor, number / 100)
                rows.append((sensor, 1e6 * (time.thread_time() - began_s) / PUSHES))
    table("One push", ["Sensor", "µs of the caller's CPU"], rows)
