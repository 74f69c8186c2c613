"""What a command takes from start to exit, beside the import of the libraries beneath it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import median_s, table
from hushwire_testbed.processes import python_command


def main(data: Path | None) -> None:
    rng = np.random.default_rng(11)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [
            _row(f"`{name} --help`", module, ["--help"], "import click")
            for name, module in (
                ("hushwire", "testbed"),
                ("hushwire-agent", "agent"),
                ("hushwire-fusion", "fusion"),
            )
        ]
        for packets, suffix in ((500, "csv"), (100_000, "csv"), (1_000_000, "npy")):
            a = rng.normal(size=(packets, 4))
            y = rng.permutation(a @ rng.normal(size=4) + rng.normal(0, 0.01, packets))
            paths = [str(folder / f"{name}.{suffix}") for name in "ay"]
            for path, values in zip(paths, (a, y), strict=True):
                np.save(path, values) if suffix == "npy" else np.savetxt(path, values, "%.9g", ",")
            read = "numpy.load(path)" if suffix == "npy" else "numpy.loadtxt(path, delimiter=',')"
            floor = f"import click, numpy; [{read} for path in {paths}]"
            rows.append(
                _row(f"`hushwire solve`, {packets:,} × 4, .{suffix}", "testbed", ["solve", *paths], floor)
            )
        table("Commands, from start to exit", ["Command", "Seconds", "Libraries and reading alone"], rows)


def _row(label: str, package: str, arguments: list[str], floor: str) -> tuple[str, float, float]:
    command = python_command(f"hushwire_{package}.cli", "main", *arguments)
    return label, _run_s(command), _run_s([sys.executable, "-c", floor])


def _run_s(command: list[str]) -> float:
    return median_s(lambda: subprocess.run(command, check=True, capture_output=True))
