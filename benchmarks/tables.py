"""The file reader beside plain `pandas.read_csv`, in CPU time and memory, each in a process of its own.

`python -m benchmarks.tables --released DIR` adds the reader of the checkout in DIR.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.measure import peak_mb_in, table

_OURS = "from hushwire.tables import read_recording as read"
_PANDAS = "from pandas import read_csv as read"
_MEASURE = """
import pathlib, sys, time
start = time.process_time()
read(sys.argv[1])
print(start, time.process_time() - start, pathlib.Path("/proc/self/status").read_text())
"""


def main(data: Path | None, released: Path | None = None) -> None:
    readers = {"hushwire": (_OURS, None), "pandas": (_PANDAS, None)}
    if released:
        readers["released"] = (_OURS, released / "shared")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "table.csv"
        table(
            "Reading a file: CPU seconds to start + to read, and peak memory",
            ["file", *readers],
            ((name, *(_cost(*reader, path) for reader in readers.values())) for name in _saved(path)),
        )


def _saved(path: Path) -> Iterator[str]:
    """Save each file in turn at `path`, and give its description."""
    wide = _walks(50_000, 20)
    wide.round(2).to_csv(path)
    yield "20 sensors, a million readings"
    wide.to_csv(path)
    yield "the same with 17 digits"
    wide.round(2).to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    yield "the same with decimal commas"
    wide.round(2).rename_axis(columns="sensor").stack().rename("value").to_csv(path)
    yield "the same, long"
    narrow = _walks(500_000, 1).round(2)
    narrow.to_csv(path)
    yield "1 sensor, 500,000 readings"
    narrow.to_csv(path, date_format="%m/%d/%y %I:%M:%S %p")
    yield "the same with US dates"
    _walks(500_000, 20).round(2).to_csv(path)
    yield "20 sensors, ten million readings"


def _walks(slots: int, sensors: int) -> pd.DataFrame:
    values = 20 + np.random.default_rng(0).normal(0, 0.05, (slots, sensors)).cumsum(axis=0)
    times = pd.date_range("2024-01-01", periods=slots, freq="min", name="time")
    return pd.DataFrame(values, times).add_prefix("s")


def _cost(reader: str, source: Path | None, path: Path) -> str:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | ({"PYTHONPATH": str(source)} if source else {})
    command = [sys.executable, "-c", reader + _MEASURE, path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        return "fails"
    start_s, read_s, status = done.stdout.split(maxsplit=2)
    return f"{float(start_s):.2f} + {float(read_s):.2f} s, {peak_mb_in(status):.0f} MB"


@click.command()
@click.option("--released", type=click.Path(exists=True, file_okay=False, path_type=Path))
def _command(released: Path | None) -> None:
    main(None, released)


if __name__ == "__main__":
    _command()
