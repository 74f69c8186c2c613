"""One run of `hushwire testbed chaos`, with each kind of fault once. Needs Docker."""

import json
import secrets
import subprocess
from pathlib import Path

from benchmarks.measure import table
from hushwire_testbed.processes import free_port, python_command


def main(data: Path | None) -> None:
    name = f"hushwire-bench-{secrets.token_hex(3)}"

    def testbed(*arguments):
        command = python_command("hushwire_testbed.cli", "main", "testbed", *arguments, "--name", name)
        return subprocess.check_output(command, text=True)

    try:
        testbed("up", "--port", str(free_port()), "--source", str(Path(__file__).parents[1]))
        report = json.loads(testbed("chaos", "--json"))
    finally:
        testbed("down")
    events, sums = report["events"], report["sums"]
    counts = (events[key] for key in ("exact", "forfeited", "lost", "violations"))
    table(
        "Chaos in containers",
        ["Faults", "Exact readings", "Forfeited", "Lost", "Wrong", "Sums' slots solved"],
        [(len(report["faults"]), *counts, f"{sums['solved']} of {sums['slots']}")],
    )
