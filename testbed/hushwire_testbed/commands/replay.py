"""`hushwire replay`: what would this save me?"""

import gc
import logging
import re
from pathlib import Path
from typing import Any, Literal

import click

_UNITS_S = {"": 1.0, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86_400.0}


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+(?:e[+-]?\d+)?) ?(ms|s|min|m|h|d|)", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a time such as 30, 30s, 5min or 1h")
    return float(match[1]) * _UNITS_S[match[2]]


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--budget", type=float, help="The share of readings to send.  [default: 0.1]")
@click.option("--data-plan", metavar="PLAN", help='A cap for each device, such as "1 MB/month".')
@click.option("--device", is_flag=True, help="The columns are one device's sensors, each in its own fleet.")
@click.option("--columns", multiple=True, metavar="A,B", help="The columns or sensors to play.")
@click.option("--missing", multiple=True, metavar="V", help="A word or number that means no reading.")
@click.option("--period", type=_seconds, metavar="TIME", help="Resample, for example every 30s, 5min or 1h.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if 1,234 is unclear.")
@click.option("--dates", type=click.Choice(["dmy", "mdy", "ymd"]), help="The order, if 01/02/24 is unclear.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the results.  [default: FILE's name with -replay, here]",
)
@click.option("--mode", type=click.Choice(["events", "sums"]), help="[default: events]")
@click.option("--window", type=int, help="Slots in each weighted sum.  [default: 4]")
@click.option(
    "--method", type=click.Choice(["default", "paper"]), help="Of sums; paper is AIEM on Gaussian weights."
)
@click.option(
    "--max-error", multiple=True, metavar="[COLUMN=]X", help="Cap the threshold, whatever the budget."
)
@click.option("--alarm-above", multiple=True, metavar="[COLUMN=]X", help="A higher reading is an alarm.")
@click.option("--alarm-below", multiple=True, metavar="[COLUMN=]X", help="A lower reading is an alarm.")
@click.option("--resolution", multiple=True, metavar="[COLUMN=]X", help="Round history to multiples of this.")
@click.option("--kind", multiple=True, metavar="[COLUMN=]KIND", help="gauge, state, total or angle.")
@click.option(
    "--unit", multiple=True, metavar="[COLUMN=]UNIT", help="In place of the file's; deg is an angle."
)
@click.option(
    "--keepalive", type=click.IntRange(5, 65_535), metavar="SECONDS", help="The agents' keepalive_s."
)
@click.option("--channel", type=click.Choice(["budget", "collision"]), help="[default: budget]")
@click.option("--capacity", type=int, help="Packets a slot that the collision channel takes.  [default: 1]")
@click.option("--forecast", type=click.Choice(["learned", "constant"]), help="[default: learned]")
@click.option("--rule", type=click.Choice(["pooled", "average"]), help="[default: pooled]")
@click.option("--buffer", type=int, help="Forecast errors that a sensor learns from.  [default: 1000]")
def command(
    file: Path,
    device: bool,
    columns: tuple[str, ...],
    missing: tuple[str, ...],
    period: float | None,
    decimal: Literal[".", ","] | None,
    dates: Literal["dmy", "mdy", "ymd"] | None,
    out: Path | None,
    **options: Any,
) -> None:
    """Play a CSV file through the agent and the service, and report what it saves.

    FILE has a column for each sensor, or a row for each reading.
    """
    from hushwire.tables import read_recording
    from hushwire_testbed import replay

    # A replay keeps every run until its end, and the collector would go through them all again and again.
    gc.set_threshold(100_000)
    # Every simulated agent would repeat the service's warning, which the replay gives once.
    logging.getLogger("hushwire_agent").addHandler(logging.NullHandler())
    folder = replay.Folder(out or Path(f"{file.stem}-replay"), keep=file)
    given = {"missing": missing or None, "period_s": period, "decimal": decimal, "dates": dates}
    read_as: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    recording = read_recording(file, columns=",".join(columns), device=device, **read_as)
    for note in recording.notes:
        click.echo(f"Note: {note}", err=True)
    report = replay.run(file.name, recording, replay.trial_of(recording, options), folder, read_as)
    click.echo(replay.as_text(report))
    click.echo(f"\nCharts and a config to paste: {folder.path / 'report.html'}")
