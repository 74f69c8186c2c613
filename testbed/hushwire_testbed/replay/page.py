"""A report as one HTML page that needs no network and runs no script."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from hushwire_testbed.deadband import Table
from hushwire_testbed.replay import report as schemes
from hushwire_testbed.replay import wording
from hushwire_testbed.replay.charts import Chart, log_ticks
from hushwire_testbed.replay.report import Events, Report
from hushwire_testbed.replay.wording import amount, number, size

TRACE_SLOTS = 400
LISTED_SENSORS = 100
MONTH_S = 30 * 86_400

_STYLES = {
    schemes.LIVE: "ours",
    schemes.HISTORY: "ours later",
    schemes.SUMS: "ours",
    schemes.PERIODIC: "periodic",
    schemes.DEADBAND: "deadband",
    schemes.DOOR: "door later",
    schemes.WINDOW_MEANS: "deadband",
    schemes.TURNS: "periodic",
    schemes.EVERYTHING: "truth",
}
_HOW_COMPARED = {
    "events": "Each scheme gets as many messages as hushwire sent, or the nearest number that it can use. "
    "A live scheme answers at every moment from what has arrived. Hindsight needs the next message first. "
    "The deadband and the swinging door get the width that suits this file, which nobody knows beforehand.",
    "sums": "Each scheme sends one message for each sensor and window: a weighted sum, the window's mean, "
    "or one reading, with the sensors taking turns.",
}
_HOW_COUNTED = (
    "Bytes include MQTT framing. The other schemes pay for a bare time and value, and for no heartbeat or "
    "acknowledgement, so they cannot tell a quiet sensor from a dead one."
)


@dataclass(frozen=True)
class Trace:
    """A series to draw: the `truth`, its `estimate` give or take `margin`, and the slots `sent`."""

    name: str
    times: Sequence[str]
    truth: Table
    estimate: Table
    margin: Table
    sent: NDArray[np.bool_]


def as_html(report: Report, trace: Trace) -> str:
    sections = [_comparison(report), _trace(report, trace)]
    if isinstance(report.details, Events):
        sections += [_curve(report, report.details), _config(report), _sensors(report.details)]
    else:
        sections.append(_config(report))
    if report.notes:
        notes = "".join(f"<li>{escape(note)}</li>" for note in report.notes)
        sections.append(_section("Notes on this file", f"<ul>{notes}</ul>"))
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>hushwire replay of {escape(report.file)}</title>
<style>{style}</style>
</head>
<body>
<header>
<p class="brand">hushwire replay</p>
<h1>{escape(report.file)}</h1>
{_small(wording.extent(report))}
{_figures(report)}
<p class="verdict">{escape(" ".join(wording.verdict(report)))}</p>
</header>
{"".join(sections)}
</body>
</html>
"""


def _figures(report: Report) -> str:
    ours, unit = report.comparison[0], report.settings.unit
    months = report.sensors * report.slots * report.period_s / MONTH_S
    plain_bytes = report.score(schemes.EVERYTHING).uplink_bytes
    figures = [
        (f"{report.messages / max(report.readings, 1):.1%}", "as many messages as readings"),
        (
            size((report.uplink_bytes + report.downlink_bytes) / months),
            f"a sensor a month, in place of {size(plain_bytes / months)}",
        ),
        (amount(ours.rmse, unit), "RMS error"),
        (amount(ours.worst_error, unit), "worst error"),
    ]
    cards = "".join(f"<div><b>{escape(figure)}</b>{escape(caption)}</div>" for figure, caption in figures)
    return f'<div class="figures">{cards}</div>'


def _comparison(report: Report) -> str:
    largest = max(score.rmse or 0 for score in report.comparison) or 1
    rows = []
    for score in report.comparison:
        scheme, messages, sent_bytes, rmse, worst, known = map(escape, wording.cells(score))
        bar = f'<i class="bar {_STYLES[score.scheme]}" style="width:{(score.rmse or 0) / largest:.1%}"></i>'
        rows.append([f"{scheme}<small>{known}</small>", messages, rmse, bar, worst, sent_bytes])
    table = _table(["scheme", "messages", "RMS error", "", "worst error", "bytes up"], rows, "schemes")
    downlink = f"The service also sent {report.downlink_bytes:,} bytes down."
    explained = _small(f"{_HOW_COMPARED[report.mode]} {_HOW_COUNTED} {downlink}")
    return _section("At the same number of messages", table, explained)


def _trace(report: Report, trace: Trace) -> str:
    known = np.flatnonzero(np.isfinite(trace.truth))
    middle = int(known[len(known) // 2]) if known.size else 0
    start = max(0, min(middle - TRACE_SLOTS // 2, len(trace.truth) - TRACE_SLOTS))
    slots = np.arange(start, min(start + TRACE_SLOTS, len(trace.truth)))
    x, truth, estimate = slots.astype(float), trace.truth[slots], trace.estimate[slots]
    low, high = estimate - trace.margin[slots], estimate + trace.margin[slots]
    chart = Chart(x, np.concatenate([truth, estimate, low, high]))
    chart.band(x, low, high, "ours")
    chart.line(x, truth, "truth")
    chart.line(x, estimate, "ours")
    chart.dots(x, np.where(trace.sent[slots], truth, np.nan), "sent")
    ticks = [
        (slot, trace.times[slot][:26]) for slot in np.linspace(slots[0], slots[-1], 4).astype(int).tolist()
    ]
    if report.mode == "sums":
        title, caption = "The recovered signal", f"{len(slots):,} slots from the middle of the file."
        legend = {"mean of the sensors": "truth", "estimate": "ours", "two standard errors": "ours area"}
    else:
        title = "What the service would have answered"
        caption = f"{len(slots):,} slots from the middle of {trace.name}, a sensor that sent a median amount."
        legend = {"reading": "truth", "live estimate": "ours", "bound": "ours area", "sent": "sent spot"}
    return _section(title, _legend(legend), _wide(chart.svg(title, ticks)), _small(caption))


def _curve(report: Report, details: Events) -> str:
    curve = details.curve
    points = sorted(curve.points, key=lambda point: point.share_sent)
    x = np.log10([point.share_sent or np.nan for point in points])
    lines = {name: np.log10([point.rmse[name] or np.nan for point in points]) for name in points[0].rmse}
    y = np.concatenate(list(lines.values()))
    chart = Chart(np.concatenate([x - 0.03, x + 0.03]), y)
    for name, line in reversed(lines.items()):
        chart.line(x, line, _STYLES[name])
        chart.dots(x, line, _STYLES[name])
    title = "Error against budget"
    caption = (
        "RMS error against messages for each reading, on logarithmic axes; an error of zero is not drawn."
    )
    if (curve.sensors, curve.slots) != (report.sensors, report.slots):
        caption += f" To save time this uses a part of the file: the first {curve.slots:,} slots"
        caption += f" of {curve.sensors:,} of the sensors." if curve.sensors < report.sensors else "."
    if report.settings.max_error is not None or report.settings.channel != "budget":
        caption += " These runs use the budget channel and no largest error."
    rows = [
        [f"{point.budget:g}", f"{point.share_sent:.1%}", *map(number, point.rmse.values())]
        for point in curve.points
    ]
    return _section(
        title,
        _legend({name: _STYLES[name] for name in lines}),
        _wide(chart.svg(title, log_ticks(x, 100, "%"), log_ticks(y))),
        _small(caption),
        _folded("The figures", _table(["budget", "sent", *lines], rows)),
    )


def _config(report: Report) -> str:
    use = f"Paste this into the service's TOML file, for hushwire-fusion serve. {wording.advice(report)}"
    return _section(
        "Recommended config", f"<pre>{escape(wording.config(report), quote=False)}</pre>", _small(use)
    )


def _sensors(details: Events) -> str:
    worst = sorted(details.by_sensor, key=lambda sensor: -(sensor.rmse or 0))[:LISTED_SENSORS]
    rows = [
        [
            escape(sensor.name),
            f"{sensor.readings:,}",
            f"{sensor.sent:,}",
            *map(number, (sensor.median_bound, sensor.worst_error, sensor.rmse)),
        ]
        for sensor in worst
    ]
    table = _table(["sensor", "readings", "sent", "median bound", "worst error", "RMS error"], rows)
    summary = f"{len(worst):,} of {len(details.by_sensor):,}, with the largest error first"
    return _section("Sensors", table if len(worst) <= 12 else _folded(summary, table))


def _section(title: str, *parts: str) -> str:
    return f"<section>\n<h2>{title}</h2>\n{''.join(parts)}\n</section>\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], style: str = "") -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n" for row in rows)
    return _wide(f'<table class="{style}">\n<tr>{head}</tr>\n{body}</table>')


def _legend(styles: Mapping[str, str]) -> str:
    keys = "".join(f'<span><i class="key {style}"></i>{name}</span>' for name, style in styles.items())
    return f'<p class="legend">{keys}</p>'


def _folded(summary: str, html: str) -> str:
    return f"<details><summary>{summary}</summary>{html}</details>"


def _wide(html: str) -> str:
    return f'<div class="wide">{html}</div>'


def _small(text: str) -> str:
    return f'<p class="small">{escape(text)}</p>'
