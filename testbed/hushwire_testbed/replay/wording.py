"""A report in words and tables, for the terminal and the page alike."""

import textwrap
from collections.abc import Sequence
from statistics import fmean, median

from hushwire_testbed.replay import schemes
from hushwire_testbed.replay.report import MONTH_S, Events, Report, Score, Sums

AS_GOOD = 1.05
NOTABLE_UPKEEP = 0.25

Rows = list[Sequence[str]]
"""A table, with its header first."""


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


def duration(seconds: float) -> str:
    scale, unit = next(
        (pair for pair in ((86_400, "days"), (3600, "h"), (60, "min")) if seconds >= 2 * pair[0]), (1, "s")
    )
    return amount(seconds / scale, unit)


def per_month(report: Report, score: Score) -> str:
    """For the average device, at the pace of the replay."""
    if score.scheme in (schemes.LIVE, schemes.HISTORY, schemes.SUMS) and not report.data_plan:
        return size(fmean(report.monthly_bytes))
    device_s = len(report.monthly_bytes) * report.slots * report.settings.period_s
    return size(score.wire_bytes * MONTH_S / device_s)


def scheme_rows(report: Report) -> Rows:
    rows: Rows = [("scheme", "messages", "wire bytes", "a month", "RMS error", "worst error", "known")]
    for score in report.comparison:
        cost = f"{score.messages:,}", f"{score.wire_bytes:,}", per_month(report, score)
        rows.append((score.scheme, *cost, number(score.rmse), number(score.worst_error), score.known))
    return [(*row[:4], row[-1]) for row in rows] if report.device else rows


def device_rows(report: Report, details: Events) -> Rows:
    """Each sensor's live errors, in its own unit."""
    others = (report.score(scheme).rmse_by_sensor or () for scheme in (schemes.EQUAL_ERROR, schemes.BATCHER))
    rows: Rows = [("sensor", "median bound", "worst error", "RMS error", "deadband's", "batcher's")]
    for sensor, *theirs in zip(details.by_sensor, *others, strict=True):
        name = sensor.name if sensor.unit in sensor.name else f"{sensor.name} ({sensor.unit})"
        rows.append((name, *map(number, (sensor.median_bound, sensor.worst_error, sensor.rmse, *theirs))))
    return rows


def extent(report: Report) -> str:
    sensors = f"{report.sensors:,} sensor{'s' * (report.sensors != 1)}"
    return (
        f"{'One device with ' * report.device}{sensors}, "
        f"{report.slots:,} slots of {report.period_s:g} s, {report.readings:,} readings"
    )


def verdict(report: Report) -> list[str]:
    """Sentences that say what was spent, at what error, and whether something simpler did as well."""
    details = report.details
    return [
        *_spending(report),
        *(_of_events(report, details) if isinstance(details, Events) else _of_sums(report, details)),
    ]


def _spending(report: Report) -> list[str]:
    ours, everything = report.comparison[0], report.score(schemes.EVERYTHING)
    pace = f"That is {size(fmean(report.monthly_bytes))} a month"
    if len(report.monthly_bytes) > 1:
        pace += f" for the average device, and {size(max(report.monthly_bytes))} for the busiest"
    sentences = [
        f"The {'device' if report.device else 'fleet'} sent {report.messages:,} messages for "
        f"{report.readings:,} readings ({report.messages / max(report.readings, 1):.1%}), and used "
        f"{size(ours.wire_bytes)} up and down in place of {size(everything.wire_bytes)}.",
        f"{pace}, on a plan of {report.data_plan}." if report.data_plan else f"{pace}.",
    ]
    if per_month(report, ours) != size(fmean(report.monthly_bytes)):
        sentences.append(
            "The table's pace is higher, since it counts what is spent only at the start as if it recurred."
        )
    if (upkeep := report.upkeep_bytes / ours.wire_bytes) > NOTABLE_UPKEEP:
        sentences.append(
            f"Connecting and pinging, at a --keepalive of {report.keepalive_s:,} s, took {upkeep:.0%} of the "
            "bytes; the other schemes are charged for neither."
        )
    return sentences


def _of_events(report: Report, details: Events) -> list[str]:
    ours, rival, batcher = map(report.score, (schemes.LIVE, schemes.EQUAL_ERROR, schemes.BATCHER))
    exact = (
        "every reading"
        if details.exact_readings == report.readings
        else f"{details.exact_readings:,} of the readings"
    )
    sentences = [f"History has {exact} exactly."]
    if details.bounded_readings:
        outside = f"{details.outside_bound:,} of {details.bounded_readings:,} readings fell outside"
        sentences.append(
            f"Live, {outside} their bound."
            if report.device
            else f"The median bound was ±{amount(details.median_bound, report.settings.unit)}, "
            f"and {outside} theirs."
        )
    if alarms := details.alarms:
        sentences.append(
            f"The limits raised {alarms.alarms:,} alarm{'s' * (alarms.alarms != 1)}, and "
            f"{alarms.shown_safe:,} of the {alarms.readings_past:,} readings past them were shown as safe. "
            f"With no limits that would be {alarms.shown_safe_without:,}, for {alarms.messages_without:,} "
            f"messages and {size(alarms.wire_bytes_without)}."
        )
    sentences.append(
        f"For the same live error a deadband needs {number(rival.wire_bytes / ours.wire_bytes)} times "
        "the bytes, and keeps only the readings that it sends."
    )
    pairs = zip(batcher.rmse_by_sensor or [batcher.rmse], ours.rmse_by_sensor or [ours.rmse], strict=True)
    if ratios := [theirs / own for theirs, own in pairs if own and theirs is not None]:
        sentences.append(
            f"A batcher that sends every {duration(batcher.interval_s or 0)} keeps them all for "
            f"{size(batcher.wire_bytes)}, with {number(median(ratios))} times the live RMS error"
            f"{' on the median sensor' * report.device} and no bound."
        )
    return sentences


def _of_sums(report: Report, details: Sums) -> list[str]:
    best = min(map(report.score, (schemes.WINDOW_MEANS, schemes.TURNS)), key=lambda score: score.rmse or 0)
    return [
        f"{details.trusted_windows:,} of {details.windows:,} windows were trusted, and the median "
        f"standard error was {amount(details.median_stderr, report.settings.unit)}. "
        "Errors are against the mean of all the sensors.",
        *_against(report.comparison[0], best),
    ]


def _against(ours: Score, rival: Score) -> list[str]:
    if ours.rmse is None or (theirs := rival.rmse) is None:
        return []
    other = f"the best simpler scheme ({rival.scheme})"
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


def as_text(report: Report) -> str:
    parts = [extent(report), _aligned(scheme_rows(report), words=(0, -1))]
    if report.device and isinstance(report.details, Events):
        parts.append(_aligned(device_rows(report, report.details), words=(0,)))
    return "\n\n".join([*parts, textwrap.fill(" ".join(verdict(report)), 100)])


def _aligned(rows: Rows, words: Sequence[int]) -> str:
    """The columns with `words` are set to the left, and those with figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust] * len(widths)
    for column in words:
        pads[column] = str.ljust
    return "\n".join(
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in rows
    )
