"""`hushwire simulate` on every core. It stops at the first broken promise, and names its seed."""

import re
import subprocess
from pathlib import Path

from benchmarks.measure import table
from hushwire_testbed.processes import python_command

SEEDS = 10_000
SHOWN = (
    "readings in history",
    "live values within their bounds",
    "plans kept",
    "sums in the window of their time",
)


def main(data: Path | None) -> None:
    command = python_command("hushwire_testbed.cli", "main", "simulate", "--seeds", str(SEEDS))
    report = subprocess.check_output(command, text=True)
    counts = {name: count for count, name in re.findall(r"^ *([\d,]+)  (.+)", report, re.MULTILINE)}
    rows = [("seeds, with no promise broken", SEEDS), *((name, counts[name]) for name in SHOWN)]
    table("The fault simulation", ["Checked", "Count"], rows)
