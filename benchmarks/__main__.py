"""`python -m benchmarks [TOPIC ...] [--data DIR] [--write]`."""

import importlib
import os
import re
from pathlib import Path

import click

from benchmarks import measure

GROUPS = {
    "timed": (
        *("agent", "data_plan", "alarms", "library", "commands", "rest", "mqtt", "outputs"),
        *("silence", "solver", "learner", "containers"),
    ),
    "untimed": (
        *("pacing", "storage", "simulation", "solver_accuracy", "solver_honesty", "solver_twins"),
        *("solver_reach", "sums", "sums_windows", "regret", "events"),
    ),
}
PAGES = sorted(Path(__file__).parents[1].glob("docs/benchmarks*.md"))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *GROUPS["timed"], *GROUPS["untimed"]]))
@click.option(
    "--data",
    envvar="HUSHWIRE_DATA",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of public recordings. Without it, the tables that need them are left out.",
)
@click.option("--write", is_flag=True, help="Put each table into the manual.")
def main(names: tuple[str, ...], data: Path | None, write: bool) -> None:
    """Run the named topics or groups of topics, or else all. Timed ones need a quiet machine."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for topic in (topic for name in names or GROUPS for topic in GROUPS.get(name, [name])):
        print(f"\n## {topic}", flush=True)
        seconds, _ = measure.timed(importlib.import_module(f"benchmarks.{topic}").main, data)
        print(f"\n{topic} took {seconds:.0f} s", flush=True)
        while write and measure.printed_tables:
            publish(measure.printed_tables.pop())


def publish(table: str) -> None:
    """Replace the manual's one table with the same header."""
    header = table.partition("\n")[0]
    old = re.compile(rf"^{re.escape(header)}(\n\|.*)+", re.MULTILINE)
    pages = [page for page in PAGES for _ in old.finditer(page.read_text())]
    if len(pages) != 1:
        raise click.ClickException(f"the manual has {len(pages)} tables that begin {header}")
    pages[0].write_text(old.sub(lambda _: table, pages[0].read_text()))


if __name__ == "__main__":
    main()
