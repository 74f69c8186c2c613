// Charts, by Plotly. It reads markup in labels, so it is given only numbers, dates and our own words.

import { $, element } from "./page.js";

// The library is large, so the figures and tables do not wait for it.
const loaded = new Promise((resolve) => {
  // As it loads it adds inline styles for its maps, which the security policy would block with an error.
  document.head.appendChild = (node) => node;
  const onload = () => resolve(delete document.head.appendChild);
  document.head.append(element("script", { src: "static/plotly.min.js", onload }));
});

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const dates = (points) => points.map((point) => new Date(point.time));

/** A line inside its band. Points have `time`, `value` and `bound`. */
export function drawEstimate(id, points) {
  draw(id, [band(points), line(points, "inferred")], { range: span(points) });
}

/** The readings, broken at each gap, and then the forecast inside its band. */
export function drawHistory(id, points) {
  const only = (keep) => points.map((point, i) => (keep(point, points[i + 1]) ? point : { ...point, value: null }));
  const readings = only((point) => point.state === "measured");
  // A forecast is drawn from the reading before it.
  const forecast = only((point, next) => point.state === "inferred" || next?.state === "inferred");
  // A reading between two gaps has no line to show it.
  const alone = (_, i) => (readings[i - 1]?.value ?? readings[i + 1]?.value ?? null) === null;
  const marker = { size: readings.map((point, i) => (alone(point, i) ? 5 : 0)), line: { width: 0 }, opacity: 1 };
  const measured = { ...line(readings, "measured"), mode: "lines+markers", marker };
  draw(id, [band(points), line(forecast, "inferred"), measured], { range: span(points) });
}

const span = (points) => (points.length > 1 ? dates([points[0], points.at(-1)]) : undefined);

function band(points) {
  return { ...outline(points), mode: "none", fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" };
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
  const [x, trusted, doubted] = [dates(windows), colour("inferred"), colour("measured")];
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

/** One closed shape for each run of points that have a bound, from the exact reading before it. */
function outline(points) {
  const runs = [[]];
  for (const [i, point] of points.entries()) {
    if (point.value !== null && (point.bound || (point.bound === 0 && points[i + 1]?.bound))) runs.at(-1).push(point);
    else if (runs.at(-1).length) runs.push([]);
  }
  const back = (run) => [...run].reverse();
  return {
    x: runs.flatMap((run) => [...dates(run), ...dates(back(run)), null]),
    y: runs.flatMap((run) => [...run.map((p) => p.value + p.bound), ...back(run).map((p) => p.value - p.bound), null]),
  };
}

async function draw(id, traces, xaxis, yaxis = {}) {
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
