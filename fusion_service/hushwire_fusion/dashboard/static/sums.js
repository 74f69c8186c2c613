// The view of a fleet in sums mode.

import { drawEstimate, drawIntervals, drawWindows } from "./charts.js";
import { count, estimateParts, moment, percent } from "./format.js";
import { $, figure, fill, list, row, show, stateLabel, write, writeCells } from "./page.js";
import { chosenRange } from "./ranges.js";
import { fleetPath, withQuery } from "./rest.js";
import { downloadQueries, intervals, isLong, slotQuery } from "./series.js";

const BAND_STDERRS = 3;
const LISTED_WINDOWS = 6;

/** `get` reads a path under the fleet. */
export async function showSums(fleet, get) {
  const range = chosenRange("signal-ranges", fleet);
  const query = slotQuery(fleet, range);
  const [{ estimates }, { points }, rows] = await Promise.all([
    get("/estimates"),
    get("/signal", query),
    isLong(fleet, range) && intervals(get, fleet, "", range),
  ]);
  const windows = points.filter((point, index) => point.window !== points[index - 1]?.window);

  show("sums");
  drawTiles(fleet, windows);
  figure("signal-value", ...estimateParts(estimates[0], fleet.settings.unit));
  $("signal-csv").href = withQuery(fleetPath(fleet.name, "/signal"), downloadQueries(range).slots);
  $("signal-report").href = withQuery(fleetPath(fleet.name, "/aggregates"), downloadQueries(range).days);
  $("signal").dataset.chart = rows ? "intervals" : "slots";
  if (rows) drawIntervals("signal-chart", rows, range);
  else drawEstimate("signal-chart", banded(points, query.step_s));
  drawWindows("windows-chart", windows);
  list($("windows"), windows.slice(-LISTED_WINDOWS).reverse(), () => row(4), (tr, window) => {
    writeCells(tr, [String(window.window), moment(window.time), `${count(window.packets)} of ${count(window.expected)}`]);
    const verdict = window.trusted ? "trusted" : `not trusted: ${window.reason}`;
    tr.cells[3].classList.add("wide");
    tr.cells[3].title = verdict;
    stateLabel(tr.cells[3], window.trusted ? "inferred" : "warning", verdict);
  });
}

/** Windows that brought no packet have no points, and the line must not bridge them. */
function banded(points, stepS) {
  return points.flatMap(({ time, value, stderr }, index) => {
    const point = { time, value, bound: BAND_STDERRS * stderr };
    const followsGap = index > 0 && Date.parse(time) - Date.parse(points[index - 1].time) > 1500 * stepS;
    return followsGap ? [{ time, value: null, bound: null }, point] : [point];
  });
}

function drawTiles({ counters, settings, online, sensors, backlog }, windows) {
  const saved = counters.readings ? Math.max(0, 1 - counters.messages / counters.readings) : NaN;
  figure("sums-saved", percent(saved), counters.readings ? `of ${count(counters.readings)}` : "");
  write($("sums-saved-note"), `One sum stands for ${settings.window} readings.`);
  figure("connected", count(online), `of ${count(sensors)}`);
  write($("backlog"), `Windows waiting to be solved: ${count(backlog)}`);

  const total = (key) => windows.reduce((sum, window) => sum + window[key], 0);
  drawShare("received", total("packets"), total("expected"), "expected");
  drawShare("trusted", total("trusted"), windows.length, "windows");
}

function drawShare(id, part, whole, noun) {
  figure(id, percent(part / whole));
  fill(`${id}-bar`, part / whole);
  write($(`${id}-note`), `${count(part)} of ${count(whole)} ${noun} in the chart`);
}
