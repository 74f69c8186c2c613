"""What `hushwire replay` and its file reader take in time and memory, each in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import table

_REPLAY = "from hushwire_testbed.cli import main; main()"
_READ = "import sys; from hushwire.tables import read_recording; read_recording(sys.argv[1])"
_PEER = "import sys, numpy; numpy.genfromtxt(sys.argv[1], delimiter=',', skip_header=1)"
_BLOCK_READINGS = 100_000


def main(data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small, million = _save(folder / "small.csv", 1000, 4), _save(folder / "million.csv", 50_000, 20)
        files = {"4 sensors, 4,000 readings": small, "20 sensors, a million readings": million}
        if data:
            files["intel-temp.csv, 187,200 readings"] = data / "fleets" / "intel-temp.csv"
        table(
            "hushwire replay, from start to exit",
            ["file", "wall time (s)", "peak memory (MB)"],
            (
                (name, *_cost(_REPLAY, "replay", path, "--out", folder / "out"))
                for name, path in files.items()
            ),
        )
        files = {
            "a million readings": million,
            "ten million readings": _save(folder / "ten.csv", 500_000, 20),
        }
        table(
            "Reading alone",
            [
                "file",
                "size (MB)",
                "reader (s)",
                "reader (MB)",
                "numpy.genfromtxt (s)",
                "numpy.genfromtxt (MB)",
            ],
            (
                (name, path.stat().st_size / 1e6, *_cost(_READ, path), *_cost(_PEER, path))
                for name, path in files.items()
            ),
        )


def _save(path: Path, slots: int, sensors: int) -> Path:
    """Random walks, written in blocks: a child's peak memory starts from this process's."""
    rng = np.random.default_rng(0)
    level = np.full(sensors, 20.0)
    with path.open("w") as file:
        print("time", *(f"s{sensor}" for sensor in range(sensors)), sep=",", file=file)
        for block in np.array_split(np.arange(slots), max(1, slots * sensors // _BLOCK_READINGS)):
            values = level + rng.normal(0, 0.05, (len(block), sensors)).cumsum(axis=0)
            level = values[-1]
            for moment, row in zip(np.datetime64("2024-01-01T00:00:00") + 60 * block, values, strict=True):
                print(moment, ",".join(map(repr, row.round(2).tolist())), sep=",", file=file)
    return path


def _cost(program: str, *arguments: object) -> tuple[float, float]:
    start = time.perf_counter()
    command = [sys.executable, "-c", program, *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
