"""A report as one HTML page that needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire_testbed.replay import schemes, wording
from hushwire_testbed.replay.charts import Chart, log_ticks
from hushwire_testbed.replay.report import Events, Report
from hushwire_testbed.replay.wording import amount, number, size

TRACE_SLOTS = 400
LISTED_SENSORS = 100

_STYLES = {
    schemes.LIVE: "ours",
    schemes.HISTORY: "ours later",
    schemes.SUMS: "ours",
    schemes.EQUAL_ERROR: "deadband",
    schemes.BATCHER: "door",
    schemes.PERIODIC: "periodic",
    schemes.DEADBAND: "deadband",
    schemes.DOOR: "door later",
    schemes.WINDOW_MEANS: "deadband",
    schemes.TURNS: "periodic",
    schemes.EVERYTHING: "truth",
}
_HOW_COMPARED = {
    "events": "A live scheme answers at every moment from what has arrived. Hindsight needs the next message "
    "first. The deadband at equal error has the width that suits this file, which nobody knows beforehand. "
    "The batcher sends every reading at a fixed interval, coded as tightly as hushwire's.",
    "sums": "Each scheme sends one message for each sensor and window: a weighted sum, the window's mean, "
    "or one reading, with the sensors taking turns.",
}
_AT_EQUAL_MESSAGES = (
    "Periodic sampling, the plain deadband and the swinging door get as many messages as hushwire sent, or "
    "the nearest number that they can use."
)
_HOW_COUNTED = (
    "Bytes are on the wire in both directions, with MQTT, TLS and TCP/IP. A month is 31 days of one device, "
    "at this file's pace. The other schemes pay for no connection, ping, heartbeat or acknowledgement."
)


@dataclass(frozen=True)
class Trace:
    """A series to draw: the `truth`, its `estimate` give or take `margin`, and the slots `sent`."""

    name: str
    times: Sequence[str]
    truth: Floats
    estimate: Floats
    margin: Floats
    sent: NDArray[np.bool_]


def as_html(report: Report, traces: Sequence[Trace], service_config: str, agent_config: str) -> str:
    details, config = report.details, _config(report, service_config, agent_config)
    sections = [_comparison(report), _traces(report, traces)]
    if not isinstance(details, Events):
        sections.append(config)
    elif report.device:
        sections[1:1] = [_device_errors(report, details)]
        sections += [_device_budgets(report, details), config]
    else:
        sections += [_curve(report, details), config, _sensors(report, details)]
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
    plain = wording.per_month(report, report.score(schemes.EVERYTHING))
    figures = [
        (f"{report.messages / max(report.readings, 1):.1%}", "as many messages as readings"),
        (size(fmean(report.monthly_bytes)), f"a device a month, in place of {plain}"),
    ]
    if isinstance(report.details, Events):
        share = report.details.exact_readings * 1000 // report.readings / 10  # rounded down, so 100% is all
        figures.append((f"{share:g}%", "of readings exact in history"))
    if not report.device:
        figures += [(amount(ours.rmse, unit), "RMS error"), (amount(ours.worst_error, unit), "worst error")]
    cards = "".join(f"<div><b>{escape(figure)}</b>{escape(caption)}</div>" for figure, caption in figures)
    return f'<div class="figures">{cards}</div>'


def _comparison(report: Report) -> str:
    """The bars show errors; for a device, whose errors have no one unit, they show bytes."""
    lengths = [score.wire_bytes if report.device else score.rmse or 0 for score in report.comparison]
    (*header, _), *cells = wording.scheme_rows(report)
    rows = []
    for (scheme, *figures, known), length in zip(cells, lengths, strict=True):
        bar = f'<i class="bar {_STYLES[scheme]}" style="width:{length / (max(lengths) or 1):.1%}"></i>'
        rows.append([f"{scheme}<small>{known}</small>", *figures, bar])
    table = _table([[*header, "bytes" if report.device else "RMS error"], *rows], "schemes")
    more = _AT_EQUAL_MESSAGES if report.mode == "events" and not report.device else ""
    return _section(
        "Beside other schemes", table, _small(f"{_HOW_COMPARED[report.mode]} {more} {_HOW_COUNTED}")
    )


def _device_errors(report: Report, details: Events) -> str:
    rows = [list(map(escape, row)) for row in wording.device_rows(report, details)]
    caption = "Each in its sensor's own unit. The last two are the RMS errors of the schemes above."
    return _section("Live errors", _table(rows), _small(caption))


def _device_budgets(report: Report, details: Events) -> str:
    points = details.curve.points
    errors = zip(details.by_sensor, *(point.rmse_by_sensor or () for point in points), strict=True)
    rows = [
        ["", *(f"budget {point.budget:g}" for point in points)],
        ["bytes a month", *(size(point.monthly_bytes) for point in points)],
        *([escape(sensor.name), *map(number, rmse)] for sensor, *rmse in errors),
    ]
    caption = f"The cost, and each sensor's live RMS error.{_curve_limits(report, details)}"
    return _section("Error against budget", _table(rows), _small(caption))


def _traces(report: Report, traces: Sequence[Trace]) -> str:
    caption = f"{min(TRACE_SLOTS, len(traces[0].truth)):,} slots from the middle of the file"
    if report.mode == "sums":
        title = "The recovered signal"
        legend = {"mean of the sensors": "truth", "estimate": "ours", "two standard errors": "ours area"}
    else:
        title = "What the service would have answered"
        legend = {
            "reading": "truth",
            "live estimate": "ours",
            "bound": "ours area",
            "caused a frame": "sent spot",
        }
        caption += "" if report.device else ", for a sensor that sent a median amount"
    charts = [
        f"<h3>{escape(trace.name)}</h3>" * bool(trace.name) + _wide(_trace(title, trace)) for trace in traces
    ]
    return _section(title, _legend(legend), *charts, _small(f"{caption}."))


def _trace(title: str, trace: Trace) -> str:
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
    return chart.svg(title, ticks)


def _curve(report: Report, details: Events) -> str:
    curve = details.curve
    points = sorted(curve.points, key=lambda point: point.share_sent)
    x = np.log10([point.share_sent or np.nan for point in points])
    lines = {name: np.log10([point.rmse[name] or np.nan for point in points]) for name in points[0].rmse}
    del lines[schemes.HISTORY]
    y = np.concatenate(list(lines.values()))
    chart = Chart(np.concatenate([x - 0.03, x + 0.03]), y)
    for name, line in reversed(lines.items()):
        chart.line(x, line, _STYLES[name])
        chart.dots(x, line, _STYLES[name])
    title = "Error against budget"
    caption = (
        "RMS error against messages for each reading, on logarithmic axes; an error of zero is not drawn."
    )
    rows = [
        [
            f"budget {point.budget:g}",
            f"{point.share_sent:.1%}",
            size(point.monthly_bytes),
            *(number(point.rmse[name]) for name in lines),
        ]
        for point in curve.points
    ]
    return _section(
        title,
        _legend({name: _STYLES[name] for name in lines}),
        _wide(chart.svg(title, log_ticks(x, 100, "%"), log_ticks(y))),
        _small(caption + _curve_limits(report, details)),
        _folded("The figures", _table([["", "sent", "a month", *lines], *rows])),
    )


def _curve_limits(report: Report, details: Events) -> str:
    curve, text = details.curve, ""
    if (curve.sensors, curve.slots) != (report.sensors, report.slots):
        text += f" To save time this uses a part of the file: the first {curve.slots:,} slots"
        text += f" of {curve.sensors:,} of the sensors." if curve.sensors < report.sensors else "."
    return text + " These runs have only the budget: no data plan, largest error or collision channel."


def _config(report: Report, service: str, agent: str) -> str:
    whose = "the agent's" if report.device else "each device's"
    return _section(
        "Recommended config",
        f"<h3>For hushwire-fusion serve</h3><pre>{escape(service, quote=False)}</pre>",
        _small(wording.advice(report)),
        f"<h3>For hushwire-agent run</h3><pre>{escape(agent, quote=False)}</pre>",
        _small(
            f"This plays the file. In {whose} config, put your broker and the real source of each sensor."
        ),
    )


def _sensors(report: Report, details: Events) -> str:
    devices = zip(details.by_sensor, report.monthly_bytes, strict=True)
    worst = sorted(devices, key=lambda device: -(device[0].rmse or 0))[:LISTED_SENSORS]
    rows = [
        [
            escape(sensor.name),
            f"{sensor.readings:,}",
            f"{sensor.sent:,}",
            size(monthly_bytes),
            *map(number, (sensor.median_bound, sensor.worst_error, sensor.rmse)),
        ]
        for sensor, monthly_bytes in worst
    ]
    table = _table(
        [["sensor", "readings", "frames", "a month", "median bound", "worst error", "RMS error"], *rows]
    )
    summary = f"{len(worst):,} of {len(details.by_sensor):,}, with the largest error first"
    return _section("Sensors", table if len(worst) <= 12 else _folded(summary, table))


def _section(title: str, *parts: str) -> str:
    return f"<section>\n<h2>{title}</h2>\n{''.join(parts)}\n</section>\n"


def _table(rows: Sequence[Sequence[str]], style: str = "") -> str:
    """The header comes first, and the cells are HTML already. On a phone each cell shows its own heading."""
    header, *body = rows
    lines = [
        "".join(
            f'<td data-heading="{heading}">{cell}</td>' for heading, cell in zip(header, row, strict=True)
        )
        for row in body
    ]
    head = "".join(f"<th>{cell}</th>" for cell in header)
    return (
        f'<table class="{style}">\n' + "".join(f"<tr>{line}</tr>\n" for line in [head, *lines]) + "</table>"
    )


def _legend(styles: Mapping[str, str]) -> str:
    keys = "".join(f'<span><i class="key {style}"></i>{name}</span>' for name, style in styles.items())
    return f'<p class="legend">{keys}</p>'


def _folded(summary: str, html: str) -> str:
    return f"<details><summary>{summary}</summary>{html}</details>"


def _wide(html: str) -> str:
    return f'<div class="wide">{html}</div>'


def _small(text: str) -> str:
    return f'<p class="small">{escape(text)}</p>'
