// The card with one sensor's chart, which a fleet's view and a device's view share.

import { alarmText, isCrossing } from "./alarms.js";
import { drawHistory, drawIntervals } from "./charts.js";
import { caption, estimateParts } from "./format.js";
import { $, deviceLink, figure, link, stateLabel, write } from "./page.js";
import { fleetPath, getter, withQuery } from "./rest.js";
import { downloadQueries, intervals, isLong, slotQuery } from "./series.js";
import { editSettings } from "./settings.js";

const SHADED_ALARMS = 200;
const BOUND_CAUSES = {
  budget: "The bound is set by the fleet's budget.",
  max_error: "The bound is set by the fleet's largest error.",
  reserve: "The bound is wider than the fleet's: this sensor has used up its reserve of messages.",
  data_plan: "The bound is wider than the fleet's, to keep its device within its data plan.",
  deadband: "The bound is the sensor's own deadband.",
};

// Until the next sensor is drawn, the button would open the last one's settings.
addEventListener("hashchange", () => ($("edit").disabled = true));

/** Moves the card to the start of `parent`. Call this before anything in the card is drawn. */
export function placeSensor(parent) {
  if ($("sensor").parentElement !== $(parent)) $(parent).prepend($("sensor"));
  $("sensor").hidden = false;
}

/** `visit` has the update's abort `signal`, and whether the user `mayChange` things. */
export async function showSensor(fleet, sensor, range, { signal, mayChange }) {
  const get = getter(signal, fleetPath(fleet.name));
  const path = `/sensors/${encodeURIComponent(sensor)}`;
  const long = isLong(fleet, range);
  const [{ estimates }, own, { alarms }, series] = await Promise.all([
    get("/estimates", { prefix: sensor, limit: 1 }),
    get(path),
    getter(signal)("v1/alarms", { fleet: fleet.name, sensor, limit: SHADED_ALARMS }),
    long ? intervals(get, fleet, path, range) : get(`${path}/history`, slotQuery(fleet, range)),
  ]);
  const now = estimates.find((estimate) => estimate.sensor === sensor) ?? { value: null, state: "retired" };
  const crossings = alarms.filter(isCrossing);
  const limits = ["alarm_above", "alarm_below"].map((key) => own[key] ?? fleet.settings[key] ?? null).filter((limit) => limit !== null);

  drawHeading(fleet, { ...own, ...now, sensor }, crossings.find((alarm) => !alarm.closed));
  $("edit").disabled = !mayChange;
  $("edit").onclick = () => editSettings(fleet, own);
  const downloads = downloadQueries(range);
  $("sensor-csv").href = withQuery(fleetPath(fleet.name, `${path}/history`), downloads.slots);
  $("sensor-report").href = withQuery(fleetPath(fleet.name, `${path}/aggregates`), downloads.days);
  $("sensor").dataset.chart = long ? "intervals" : "slots";
  $("limit-key").hidden = !limits.length;
  if (long) drawIntervals("sensor-chart", series, range, limits, crossings);
  else drawHistory("sensor-chart", series.points, range, limits, crossings);
}

function drawHeading(fleet, now, alarm) {
  write($("sensor-name"), caption(now));
  const inDevice = !$("device").hidden;
  $("sensor-other").href = inDevice ? link(fleet.name, now.sensor) : deviceLink(now.agent, fleet.name, now.sensor);
  write($("sensor-other"), inDevice ? `Fleet ${fleet.name}` : now.agent ? `Device ${now.agent}` : "");
  figure("sensor-value", ...estimateParts(now, fleet.settings.unit, fleet.threshold));
  write($("sensor-note"), BOUND_CAUSES[now.limited_by] ?? "");
  $("sensor-alarm").hidden = !alarm;
  if (alarm) stateLabel($("sensor-alarm"), "alarm", alarmText(alarm));
}
