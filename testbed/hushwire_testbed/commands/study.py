"""`hushwire study`: the two papers' experiments."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="hushwire-study",
    show_default=True,
    help="The folder for the figures and study.md.",
)
@click.option(
    "--runs",
    type=click.IntRange(10, 10_000),
    default=400,
    show_default=True,
    help="Sample paths for each point. The regression uses a tenth as many.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def command(out: Path, runs: int, seed: int) -> None:
    """Repeat the two papers' experiments, with our defaults beside their methods."""
    import numpy as np

    from hushwire_testbed.study import regression, thresholds

    out.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    sections = [f"# hushwire study --runs {runs} --seed {seed}\n"]
    for exhibits in (thresholds.exhibits(rng, runs), regression.exhibits(rng, runs // 10)):
        for exhibit in exhibits:
            image = exhibit.save(out)
            click.echo(exhibit.markdown())
            sections += [exhibit.markdown(), f"![{exhibit.title}]({image.name})\n"]
    (out / "study.md").write_text("\n".join(sections), encoding="utf-8")
    click.echo(f"The figures are in {out}, and {out / 'study.md'} shows them with these tables.")
