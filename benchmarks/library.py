"""What a program calls: the file reader, `push` and `solve`. Each call has a process of its own."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import walks
from benchmarks.measure import Cost, growth_table, python
from benchmarks.solver import problem
from hushwire_testbed.toml import toml
from tests.support.rig import Rig

_PROGRAM = """
import os, sys, time
from benchmarks.measure import peak_mb
argument = sys.argv[1]
{setup}
began_s = time.perf_counter()
{call}
print(time.perf_counter() - began_s, peak_mb(os.getpid()), flush=True)
os._exit(0)
"""
_READER = "from hushwire.tables import read_recording", "read_recording(argument)"
_AGENT = """
from hushwire_agent.embedded import EmbeddedAgent
agent = EmbeddedAgent(argument).__enter__()
agent.wait_until_ready()
"""
_PAHO = """
import paho.mqtt.client as paho
client = paho.Client(paho.CallbackAPIVersion.VERSION2)
client.connect("127.0.0.1", {port})
"""
_PROBLEM = "import numpy; A, y = numpy.load(argument).values()"
US_DATES = "%m/%d/%y %I:%M:%S %p"


def main(data: Path | None) -> None:
    growth_table("Call", jobs)


def jobs(scale):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from reading(folder / "table.csv", scale)
        yield "`push`, 20,000 times", pushing(folder, 20_000 * scale)
        A, _, y = problem(np.random.default_rng(scale), 10_000 * scale, 4)
        np.savez(path := folder / "problem.npz", A=A, y=y)
        ours = f"{_PROBLEM}; from hushwire_fusion.aiem import solve", "assert solve(A, y).trusted"
        peer = f"{_PROBLEM}; from benchmarks.solver import on_pypolsys", "on_pypolsys(A, y)"
        yield "`solve`, 10,000 × 4", compared(ours, peer, path)


def reading(path, scale):
    """pandas is told the layout and the form of the dates."""

    def beside_pandas(dates="ISO8601", then=""):
        read = f"pandas.read_csv(argument, index_col=0, parse_dates=True, date_format={dates!r}){then}"
        return compared(_READER, ("import pandas", read), path)

    walks(50_000 * scale, 20).to_csv(path)
    yield "`read_recording`, a million readings", beside_pandas()
    walks(5000 * scale, 20).rename_axis(columns="sensor").stack().rename("value").to_csv(path)
    yield "100,000 in long form", beside_pandas(then=".pivot(columns='sensor')")
    walks(50_000 * scale, 1).to_csv(path, date_format=US_DATES)
    yield "50,000 with US dates", beside_pandas(US_DATES)


def pushing(folder, count):
    """While the agent delivers to a real service. The peer publishes each number."""
    with Rig(folder) as rig:
        rig.fleet("pushed", period_s=0.1)
        config = rig.agent_config("pushed", "program", {"s": {"kind": "push", "reduce": "mean"}})
        (path := folder / "agent.toml").write_text(toml(config))
        each = f"for number in range({count}): "
        peer = _PAHO.format(port=rig.broker.port), each + "client.publish('s', number / 100)"
        return compared((_AGENT, each + "agent.push('s', number / 100)"), peer, path)


def compared(ours, peer, argument):
    """Each side is its untimed set-up and its call."""
    own, other = (
        subprocess.check_output(python(_PROGRAM.format(setup=setup, call=call), argument)).split()
        for setup, call in (ours, peer)
    )
    return Cost(*map(float, own), float(other[0]))
