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

/** A line inside its band, with the sent readings as dots. Points have `time`, `value` and `bound`. */
export function drawEstimate(id, points, readings = []) {
  const band = { ...outline(points), mode: "none", fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" };
  const line = {
    x: dates(points),
    y: points.map((point) => point.value),
    customdata: points.map((point) => point.bound),
    mode: "lines",
    line: { color: colour("inferred"), width: 2 },
    hovertemplate: "%{y:.6~g} ± %{customdata:.2~g}<extra></extra>",
  };
  const crowded = 20 * readings.length > $(id).clientWidth;
  const dots = {
    x: dates(readings),
    y: readings.map((reading) => reading.value),
    mode: "markers",
    marker: { color: colour("measured"), size: crowded ? 5 : 8, line: { color: colour("card"), width: 1 } },
    cliponaxis: false,
    hoverinfo: "skip",
  };
  const range = points.length > 1 ? dates([points[0], points.at(-1)]) : undefined;
  draw(id, [band, line, dots], { range });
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

/** One closed shape for each run of points that have a bound. */
function outline(points) {
  const runs = [[]];
  for (const point of points) {
    if (point.value !== null && point.bound !== null) runs.at(-1).push(point);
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
