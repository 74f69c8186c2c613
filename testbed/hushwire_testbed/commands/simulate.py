"""`hushwire simulate`."""

import logging
import sys
from collections import Counter

import click


@click.command("simulate")
@click.option("--seeds", type=click.IntRange(1, 10**7), default=100, show_default=True, help="How many runs.")
@click.option("--first", type=click.IntRange(0), default=0, show_default=True, help="The first run's seed.")
def command(seeds: int, first: int) -> None:
    """Run the real cores through seeded faults, and check that the promises hold."""
    from concurrent.futures import ProcessPoolExecutor

    tally: Counter[str] = Counter()
    broken: list[str] = []
    # The cores log the faults that they are dealt.
    with ProcessPoolExecutor(initializer=logging.disable) as pool:
        runs = pool.map(_run, range(first, first + seeds), chunksize=10)
        try:
            with click.progressbar(runs, seeds, file=sys.stderr) as progress:
                for outcome in progress:
                    if isinstance(outcome, str):
                        broken.append(outcome)
                        click.echo(outcome, err=True)
                    else:
                        tally += outcome
        finally:
            pool.shutdown(cancel_futures=True)
    for name, count in sorted(tally.items()):
        click.echo(f"{count:>12,}  {name}")
    if broken:
        raise click.ClickException(f"a promise broke in {len(broken):,} of {seeds:,} runs")
    click.echo(f"Every promise held in {seeds:,} runs.")


def _run(seed: int) -> Counter[str] | str:
    """What was counted, or which promise broke."""
    from hushwire_testbed.simulation import Broken, simulate

    try:
        return simulate(seed)
    except Broken as broken:
        return f"seed {seed}: {broken}"
