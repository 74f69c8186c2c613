"""`hushwire solve`: shuffled regression on files."""

import json
from pathlib import Path

import click

from hushwire.errors import InputError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("a_file", type=_FILE)
@click.argument("y_file", type=_FILE)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option(
    "--method",
    type=click.Choice(["default", "paper"]),
    default="default",
    help="'paper' is AIEM as published: at most six unknowns, and no packet lost.",
)
@click.option(
    "--time-limit",
    "time_limit_s",
    type=float,
    metavar="SECONDS",
    help="Stop after this long, 60 by default, and give the best answer so far as untrusted.",
)
def command(a_file: Path, y_file: Path, as_json: bool, method: str, time_limit_s: float | None) -> None:
    """Recover x from the shuffled values of A x + noise.

    A_FILE has a row of weights for each sensor. Y_FILE has the values received, in any order, as one
    column or one row; it may be shorter or longer than A. Both are tables or .npy files.
    """
    from hushwire.tables import read_matrix
    from hushwire_fusion import aiem

    notes: list[str] = []
    weights, packets = read_matrix(a_file, notes), read_matrix(y_file, notes)
    for note in notes:
        click.echo(f"Note: {note}", err=True)
    if min(packets.shape) > 1:
        rows, columns = packets.shape
        raise InputError(f"{y_file} must be one column or one row, but it has {rows} rows of {columns}")
    if time_limit_s is None:
        time_limit_s = aiem.DEFAULT_TIME_LIMIT_S
    solution = aiem.solve(weights, packets.ravel(), method=method, time_limit_s=time_limit_s)
    if packets.size != len(weights):
        # An empty line is no value, which in one column is easy to overlook.
        click.echo(f"Note: read {packets.size} values for {len(weights)} rows of weights.", err=True)

    if as_json:
        click.echo(json.dumps(solution.as_dict()))
        return
    for index, (value, stderr) in enumerate(zip(solution.x, solution.stderr, strict=True)):
        click.echo(f"x[{index}] = {value: .12g} ± {stderr:.2g}")
    click.echo(f"residual {solution.residual:.3g}")
    click.echo("trusted" if solution.trusted else f"not trusted: {solution.reason}")
