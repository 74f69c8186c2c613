"""How often the default time limit is enough for 14 unknowns. It takes up to a minute for each problem."""

from pathlib import Path

from benchmarks.solver_reach import report


def main(data: Path | None) -> None:
    report([(14, 10)])
