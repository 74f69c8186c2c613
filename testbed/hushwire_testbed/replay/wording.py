"""A report in words: the verdict, the table and the config, for the terminal and the page alike."""

import json
import re
import textwrap
from pathlib import PurePath

from hushwire.settings import FleetSettings
from hushwire_testbed.replay import report as schemes
from hushwire_testbed.replay.report import Events, Report, Score

HEADER = ("scheme", "messages", "bytes up", "RMS error", "worst error", "known")
AS_GOOD = 1.05


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def amount(value: float | None, unit: str) -> str:
    return f"{number(value)} {unit}".strip()


def size(count: float) -> str:
    scale, unit = next(
        (pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if count >= pair[0]), (1, "B")
    )
    return amount(count / scale, unit)


def cells(score: Score) -> tuple[str, ...]:
    cost = f"{score.messages:,}", f"{score.uplink_bytes:,}"
    return score.scheme, *cost, number(score.rmse), number(score.worst_error), score.known


def extent(report: Report) -> str:
    sensors = f"{report.sensors:,} sensor{'s' * (report.sensors != 1)}"
    return f"{sensors}, {report.slots:,} slots of {report.period_s:g} s, {report.readings:,} readings"


def verdict(report: Report) -> list[str]:
    """Sentences that say what was saved, at what error, and whether something simpler did as well."""
    ours, unit = report.comparison[0], report.settings.unit
    traffic = report.uplink_bytes + report.downlink_bytes
    sentences = [
        f"The fleet sent {report.messages:,} messages for {report.readings:,} readings "
        f"({report.messages / max(report.readings, 1):.1%}), and used {size(traffic)} up and down "
        f"in place of {size(report.score(schemes.EVERYTHING).uplink_bytes)}."
    ]
    if isinstance(details := report.details, Events):
        if details.bounded_readings:
            sentences.append(
                f"The median bound was ±{amount(details.median_bound, unit)}, and "
                f"{details.outside_bound:,} of {details.bounded_readings:,} readings fell outside theirs."
            )
        rivals = [schemes.PERIODIC, schemes.DEADBAND]
    else:
        sentences.append(
            f"{details.trusted_windows:,} of {details.windows:,} windows were trusted, and the median "
            f"standard error was {amount(details.median_stderr, unit)}. "
            "Errors are against the mean of all the sensors."
        )
        rivals = [schemes.WINDOW_MEANS, schemes.TURNS]
    best = min(map(report.score, rivals), key=lambda score: score.fair_rmse or 0)
    return [*sentences, *_against(ours, best)]


def _against(ours: Score, rival: Score) -> list[str]:
    if ours.rmse is None or (theirs := rival.fair_rmse) is None:
        return []
    scheme = "live scheme" if ours.known == "live" else "scheme"
    how = (
        "" if number(theirs) == number(rival.rmse) else f", at {number(theirs)} for exactly as many messages"
    )
    other = f"the best simpler {scheme} ({rival.scheme}{how})"
    if ours.rmse * AS_GOOD < theirs:
        return [f"The RMS error was {1 - ours.rmse / theirs:.0%} below that of {other}."]
    if theirs * AS_GOOD < ours.rmse:
        return [f"On this file {other} had {1 - theirs / ours.rmse:.0%} less RMS error."]
    return [f"The RMS error was about that of {other}."]


def advice(report: Report) -> str:
    """What the other budgets suggest."""
    if not isinstance(report.details, Events) or report.settings.channel != "budget":
        return ""
    rmse = {point.budget: point.rmse[schemes.LIVE] for point in report.details.curve.points}
    nearest = min(rmse, key=lambda budget: abs(budget - report.settings.budget))
    if not (error := rmse[nearest]):
        return ""
    cheapest = min(budget for budget, other in rmse.items() if other is not None and other <= AS_GOOD * error)
    if cheapest < nearest:
        return f"A budget of {cheapest:g} had much the same error as {nearest:g}, so consider lowering it."
    changes = [
        f"A budget of {budget:g} had {other / error:.2g} times the error of {nearest:g}."
        for budget, other in rmse.items()
        if other is not None and budget != nearest and 0.39 < budget / nearest < 2.6
    ]
    return " ".join(changes)


def config(report: Report) -> str:
    """The service's TOML for the fleet as it was replayed."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", PurePath(report.file).stem)[:24].strip("-") or "fleet"
    settings = report.settings
    always = {"mode", "period_s", "window" if settings.mode == "sums" else "budget"}
    defaults = FleetSettings().model_dump(mode="json")
    lines = [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in settings.model_dump(mode="json").items()
        if key in always or value != defaults[key]
    ]
    return "\n".join([f"[fleets.{name}]", *lines, ""])


def as_text(report: Report) -> str:
    rows = [HEADER, *map(cells, report.comparison)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join([scheme.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), known])
        for scheme, *figures, known in rows
    ]
    return "\n".join([extent(report), "", *table, "", textwrap.fill(" ".join(verdict(report)), 100)])
