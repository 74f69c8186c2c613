"""`python -m benchmarks [TOPIC ...] [--data DIR]`: every topic, or the named ones."""

import importlib
import os
import pkgutil
from pathlib import Path

import click

FOLDER = Path(__file__).parent
TOPICS = [m.name for m in pkgutil.iter_modules([str(FOLDER)]) if m.name not in ("__main__", "measure")]


@click.command()
@click.argument("topics", nargs=-1, type=click.Choice(TOPICS))
@click.option(
    "--data",
    envvar="HUSHWIRE_DATA",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of public recordings. Without it, the tables that need them are left out.",
)
def main(topics: tuple[str, ...], data: Path | None) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for topic in topics or TOPICS:
        print(f"\n## {topic}", flush=True)
        importlib.import_module(f"benchmarks.{topic}").main(data)


if __name__ == "__main__":
    main()
