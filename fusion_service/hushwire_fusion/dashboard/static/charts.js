// Charts, by Plotly. It reads markup in labels, so it is given only numbers, dates and our own words.

import { $, element } from "./page.js";

// The library is large, so the figures and tables do not wait for it.
const loaded = new Promise((resolve) => {
  // As it loads it adds inline styles for its maps, which the security policy would block with an error.
  document.head.appendChild = (node) => node;
  const onload = () => resolve(delete document.head.appendChild);
  document.head.append(element("script", { src: "static/plotly.min.js", onload }));
});

const FILLED = { fill: "toself", hoverinfo: "skip" };

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const dates = (points) => points.map((point) => new Date(point.time));

/** A line inside its band. Points have `time`, `value` and `bound`. */
export function drawEstimate(id, points) {
  draw(id, [band(points), line(points, "inferred")], { range: span(points) });
}

/** The readings, broken at each gap, and then the forecast inside its band. */
export function drawHistory(id, points, range, limits, alarms) {
  const only = (keep) => points.map((point, i) => (keep(point, points[i + 1]) ? point : { ...point, value: null }));
  const readings = only((point) => point.state === "measured");
  // A forecast is drawn from the reading before it.
  const forecast = only((point, next) => point.state === "inferred" || next?.state === "inferred");
  const traces = [band(points), line(forecast, "inferred"), dotted(readings)];
  // The service's clock is known only to a second, so a live chart ends with its last slot.
  drawWithLimits(id, traces, (!range.picked && span(points)) || edges(range), limits, alarms);
}

/** Each interval's mean, inside a band from its lowest reading to its highest, so that no peak is lost. */
export function drawIntervals(id, rows, range, limits = [], alarms = []) {
  const middle = (row) => (Date.parse(row.start) + Date.parse(row.end)) / 2;
  const means = rows.map((row) => ({ time: middle(row), value: row.mean }));
  const corners = rows.flatMap(({ start, end, min, max }) =>
    [start, end].map((time) => ({ time, low: min, high: max })),
  );
  const extremes = { ...shape(corners), ...FILLED, mode: "lines", fillcolor: colour("spread"), line: { color: colour("spread-edge"), width: 1 } };
  const mean = {
    ...dotted(means),
    customdata: rows.map((row) => [row.min, row.max, row.gaps]),
    hovertemplate: rows.map(({ min, gaps }) => {
      const spread = min === null ? "" : ", from %{customdata[0]:.9~g} to %{customdata[1]:.9~g}";
      return `mean %{y:.6~g}${spread}${gaps ? "<br>%{customdata[2]} slots without a reading" : ""}<extra></extra>`;
    }),
  };
  // An interval that lacks only some readings still has a mean, so its gaps are marked on the line.
  const patchy = means.filter((_, i) => rows[i].readings && rows[i].gaps);
  const marker = { symbol: "circle", size: 6, color: colour("card"), line: { color: colour("faint"), width: 1.5 } };
  const gaps = { ...line(patchy, "faint"), mode: "markers", marker, hovertemplate: null, hoverinfo: "skip" };
  drawWithLimits(id, [extremes, mean, gaps], edges(range), limits, alarms);
}

/** A dashed line for each limit, and a shade for the time of each alarm. */
function drawWithLimits(id, traces, [start, end], limits, alarms) {
  const dashed = { mode: "lines", line: { color: colour("fault"), width: 1.5, dash: "5px,4px" }, hoverinfo: "skip" };
  const shade = { type: "rect", yref: "paper", y0: 0, y1: 1, layer: "below", fillcolor: colour("alarm-wash"), line: { width: 0 } };
  const shapes = alarms
    .map(({ opened, closed }) => ({ ...shade, x0: new Date(opened), x1: closed ? new Date(closed) : end }))
    .filter(({ x0, x1 }) => x0 <= end && x1 >= start);
  const lines = limits.map((limit) => ({ ...dashed, x: [start, end], y: [limit, limit] }));
  draw(id, [...traces, ...lines], { range: [start, end] }, {}, shapes);
}

/** A reading between two gaps has no line to show it, so it gets a dot. */
function dotted(points) {
  const isAlone = (i) => (points[i - 1]?.value ?? points[i + 1]?.value ?? null) === null;
  const marker = { size: points.map((_, i) => (isAlone(i) ? 5 : 0)), line: { width: 0 }, opacity: 1 };
  return { ...line(points, "measured"), mode: "lines+markers", marker };
}

const edges = ({ startMs, endMs }) => [new Date(startMs), new Date(endMs)];

const span = (points) => (points.length > 1 ? dates([points[0], points.at(-1)]) : undefined);

/** The points that have a bound, each stretch from the exact reading before it. */
function band(points) {
  const corners = points.map(({ time, value, bound }, i) => {
    const isInside = value !== null && (bound || (bound === 0 && points[i + 1]?.bound));
    return { time, low: isInside ? value - bound : null, high: value + bound };
  });
  return { ...shape(corners), ...FILLED, mode: "none", fillcolor: colour("band") };
}

function line(points, hue) {
  return {
    x: dates(points),
    y: points.map((point) => point.value),
    customdata: points.map((point) => point.bound),
    mode: "lines",
    line: { color: colour(hue), width: 2 },
    hovertemplate: points.map(({ bound }) => `%{y:.9~g}${bound ? " ± %{customdata:.2~g}" : ""}<extra></extra>`),
  };
}

export function drawRounds(id, rounds) {
  const steps = {
    x: rounds.map((round) => new Date(round.closed)),
    y: rounds.map((round) => round.threshold),
    mode: "lines+markers",
    line: { color: colour("inferred"), width: 2, shape: "hv" },
    marker: { size: 6 },
    cliponaxis: false,
    hovertemplate: "%{y:.3~g}<extra></extra>",
  };
  draw(id, [steps], {}, { rangemode: "tozero" });
}

export function drawWindows(id, windows) {
  const [x, trusted, doubted] = [dates(windows), colour("inferred"), colour("warning")];
  const received = {
    type: "bar",
    x,
    y: windows.map((window) => window.packets),
    marker: { color: windows.map((window) => (window.trusted ? trusted : doubted)), line: { width: 0 } },
    hovertemplate: "%{y} received<extra></extra>",
  };
  const expected = {
    x,
    y: windows.map((window) => window.expected),
    mode: "lines",
    line: { color: colour("faint"), width: 1.5, shape: "hvh" },
    hovertemplate: "%{y} expected<extra></extra>",
  };
  draw(id, [received, expected], {}, { rangemode: "tozero" });
}

/** One closed shape for each stretch of corners that have a `low` and a `high`. */
function shape(corners) {
  const runs = [[]];
  for (const corner of corners) {
    if (corner.low !== null) runs.at(-1).push(corner);
    else if (runs.at(-1).length) runs.push([]);
  }
  const back = (run) => [...run].reverse();
  return {
    x: runs.flatMap((run) => [...dates(run), ...dates(back(run)), null]),
    y: runs.flatMap((run) => [...run.map((corner) => corner.high), ...back(run).map((corner) => corner.low), null]),
  };
}

async function draw(id, traces, xaxis, yaxis = {}, shapes = []) {
  await loaded;
  const { clientWidth: width, clientHeight: height } = $(id);
  if (!width) return;
  const empty = traces.every((trace) => trace.y.every((value) => value === null));
  const axis = { visible: !empty, fixedrange: true, zerolinecolor: colour("rule"), automargin: true, ticklabelstandoff: 6 };
  const layout = {
    width,
    height,
    margin: { l: 40, r: 8, t: 8, b: 24 },
    font: { family: "system-ui, sans-serif", size: 11.5, color: colour("faint") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    shapes,
    showlegend: false,
    bargap: width > 6 * traces[0].x.length ? 0.25 : 0,
    dragmode: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("rule"), font: { color: colour("ink") } },
    xaxis: { ...axis, ...timeAxis(width), ...xaxis },
    yaxis: { ...axis, gridcolor: colour("rule"), nticks: 6, exponentformat: "e", ...yaxis },
    annotations: empty ? [{ text: "Nothing to show yet", showarrow: false, xref: "paper", yref: "paper" }] : [],
  };
  Plotly.react(id, traces, layout, { displayModeBar: false });
}

function timeAxis(width) {
  const formats = [[999, "%H:%M:%S.%1f"], [59e3, "%H:%M:%S"], [4e7, "%H:%M"], [8e7, "%e %b %H:%M"], [null, "%e %b"]];
  return {
    type: "date",
    showgrid: false,
    nticks: Math.ceil(width / 110),
    tickangle: 0,
    tickformatstops: formats.map(([mostMs, value]) => ({ dtickrange: [null, mostMs], value })),
    hoverformat: "%e %b %H:%M:%S",
    spikecolor: colour("faint"),
    spikethickness: -1,
  };
}
