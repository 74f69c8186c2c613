"""`hushwire simulate` on every core. It fails if a promise breaks, and names each such seed."""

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
EXCUSED = "readings of unknown time, hidden by others", "readings that share a slot with the next or the last"


def main(data: Path | None) -> None:
    command = python_command("hushwire_testbed.cli", "main", "simulate", "--seeds", str(SEEDS))
    report = subprocess.check_output(command, text=True)
    counts = {name: count for count, name in re.findall(r"^ *([\d,]+)  (.+)", report, re.MULTILINE)}
    rows = [("seeds, with no promise broken", SEEDS), *((name, counts[name]) for name in SHOWN)]
    rows += [(name, counts.get(name, 0)) for name in EXCUSED]
    table("The fault simulation", ["Checked", "Count"], rows)
