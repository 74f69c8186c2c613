"""Time, memory and tables for every benchmark."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

# A child's peak memory starts from its parent's, so a small process starts the one that is measured.
_LAUNCHER = """
import resource, subprocess, sys, time
began_s = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""

printed_tables: list[str] = []


class Cost(NamedTuple):
    """A job's wall time and peak memory, and the wall time of a peer or floor if there is a fair one."""

    seconds: float
    peak_mb: float
    peer_s: float | None = None


def timed(work, *arguments, **options):
    """The wall time of one call, and its result."""
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def median_s(work: Callable[[], object], repeats: int = 5) -> float:
    """The median wall time of `work`."""
    return statistics.median(timed(work)[0] for _ in range(repeats))


def cost(command: Sequence[object], peer: Sequence[object] = ()) -> Cost:
    """Of a process, from start to exit."""
    done = subprocess.run([*python(_LAUNCHER), *map(str, command)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Cost(*map(float, done.stdout.split()), cost(peer).seconds if peer else None)


def python(code: str, *arguments: object) -> list[str]:
    return [sys.executable, "-c", code, *map(str, arguments)]


def on_processor_time():
    """Makes the solver's time limits count processor time, so that other work cannot change its results."""
    return mock.patch("time.monotonic", time.process_time)


def cpu_s(process) -> float:
    """The user and system time of a psutil process, without its children's."""
    return sum(process.cpu_times()[:2])


def peak_mb(pid: int) -> float:
    """The most resident memory that a running process has had."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def cost_to(pid: int, work: Callable[[], object]) -> Cost:
    """The wall time of `work`, and the peak memory of a running process meanwhile."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    return Cost(timed(work)[0], peak_mb(pid))


def growth_table(heading: str, jobs: Callable[[int], Iterable[tuple[str, Cost]]]) -> None:
    """`jobs(scale)` names each job by its usual size, and measures it at `scale` times that."""
    usual = dict(jobs(1))
    table(
        "The usual size, and ten times that",
        [heading, "s", "MB", "10×: s", "MB", "Peer's s"],
        ((name, *usual[name][:2], *large[:2], large.peer_s or "") for name, large in jobs(10)),
    )


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, a row at a time, with floats to three significant figures."""
    lines = [_line(header), f"|{'---|' * len(header)}"]
    print(f"\n### {title}\n", *lines, sep="\n")
    for row in rows:
        lines.append(_line(row))
        print(lines[-1], flush=True)
    printed_tables.append("\n".join(lines))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"
