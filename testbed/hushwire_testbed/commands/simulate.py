"""`hushwire simulate`."""

import sys
from collections import Counter

import click


@click.command("simulate")
@click.option("--seeds", type=click.IntRange(1, 10**7), default=100, show_default=True, help="How many runs.")
@click.option("--first", type=click.IntRange(0), default=0, show_default=True, help="The first run's seed.")
def command(seeds: int, first: int) -> None:
    """Run the real cores through seeded faults, and check that the promises hold."""
    from concurrent.futures import ProcessPoolExecutor

    from hushwire_testbed.simulation import Broken, simulate

    tally: Counter[str] = Counter()
    with ProcessPoolExecutor() as pool:
        runs = pool.map(simulate, range(first, first + seeds), chunksize=10)
        try:
            with click.progressbar(runs, seeds, file=sys.stderr) as progress:
                for counts in progress:
                    tally += counts
        except Broken as broken:
            raise click.ClickException(f"{broken.__notes__[0]}: {broken}") from broken
        finally:
            pool.shutdown(cancel_futures=True)
    for name, count in sorted(tally.items()):
        click.echo(f"{count:>12,}  {name}")
    click.echo(f"Every promise held in {seeds:,} runs.")
