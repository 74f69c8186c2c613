"""Time, memory and tables for every benchmark."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path


def timed(work, *arguments, **options):
    """The wall time of one call, and its result."""
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def median_s(work: Callable[[], object], repeats: int = 5) -> float:
    """The median wall time of `work`."""
    return statistics.median(timed(work)[0] for _ in range(repeats))


def cpu_s(process) -> float:
    """The user and system time of a psutil process, without its children's."""
    return sum(process.cpu_times()[:2])


def peak_mb(pid: int) -> float:
    """The most resident memory that a running process has had. Needs Linux."""
    return peak_mb_in(Path(f"/proc/{pid}/status").read_text())


def peak_mb_in(status: str) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, a row at a time, with floats to three significant figures."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
