// The view of one device: its sensors side by side, and what its link has cost.

import { drawAlarms, isPastLimit } from "./alarms.js";
import { condition, toneOf, unlisted } from "./devices.js";
import { NONE, ago, bytes, count, counted, estimateParts, moment, percent, planText, spanText } from "./format.js";
import { $, deviceLink, element, figure, fill, link, list, show, stateLabel, write } from "./page.js";
import { chosenRange } from "./ranges.js";
import { fleetPath, getter } from "./rest.js";
import { placeSensor, showSensor } from "./sensor.js";
import { intervals } from "./series.js";

const MOST_CARDS = 60;
const MOST_SKETCHES = 12;
const SKETCH_INTERVALS = 120;
const LISTED_ALARMS = 8;

let shown = {};

/** With no sensor `named`, the chart has one that is past a limit, or else the first. */
export async function showDevice(name, named, fleets, visit) {
  const get = getter(visit.signal);
  const [agent, { alarms }] = await Promise.all([
    get(`v1/agents/${encodeURIComponent(name)}`, { sensors: MOST_CARDS }),
    get("v1/alarms", { agent: name, limit: LISTED_ALARMS }),
  ]);
  const same = (one) => agent.sensors.find(({ fleet, sensor }) => fleet === one.fleet && sensor === one.sensor);
  const chosen = named.sensor ? named : ((shown.agent === name && same(shown)) || agent.sensors.find(isPastLimit) || agent.sensors[0]);
  shown = { ...chosen, agent: name };

  show("device");
  placeSensor("device-sensor");
  $("device-sensor").hidden = !chosen;
  drawTiles(agent);
  drawCards(agent, chosen);
  drawAlarms("device-alarms", alarms);
  if (!chosen) return;

  const fleet = await get(fleetPath(chosen.fleet));
  const range = chosenRange("sensor-ranges", fleet);
  const sketches = agent.sensors.slice(0, MOST_SKETCHES).map(async (own, index) => {
    const itsFleet = fleets.find((listed) => listed.name === own.fleet);
    const getInFleet = getter(visit.signal, fleetPath(own.fleet));
    const path = `/sensors/${encodeURIComponent(own.sensor)}`;
    if (itsFleet) drawSketch($("cards").children[index], await intervals(getInFleet, itsFleet, path, range, SKETCH_INTERVALS), range);
  });
  await Promise.all([showSensor(fleet, chosen.sensor, range, visit), ...sketches]);
}

function drawTiles(agent) {
  const { name, last_heard, usage, problems, sensor_count } = agent;
  figure("device-name", name);
  const [tone, word] = condition(agent);
  stateLabel($("device-state"), tone, `${word} · ${counted(sensor_count, "sensor")}`);
  figure("last-heard", ago(last_heard));
  write($("last-heard-note"), last_heard ? moment(last_heard) : "");
  const inBytes = usage?.plan?.unit !== "messages";
  figure("used", usage ? (inBytes ? bytes(usage.bytes) : counted(usage.messages, "message")) : NONE);
  const other = usage && (inBytes ? counted(usage.messages, "message") : bytes(usage.bytes));
  write($("used-note"), usage ? `${other} in the last ${spanText(usage.span_s)}` : "This device does not count its traffic.");
  $("used").title = usage ? `Counted ${moment(usage.counted)}` : "";
  figure("plan", usage?.plan ? percent(usage.share) : "None");
  const isShort = problems.includes("data_plan");
  Object.assign($("plan-bar").parentElement, { hidden: !usage?.plan }).dataset.state = isShort ? "warning" : "inferred";
  fill("plan-bar", usage?.share);
  const note = usage?.plan ? `of ${planText(usage.plan)}` : "Its traffic has no cap.";
  write($("plan-note"), isShort ? `${note}; it runs short, so live bounds are wider` : note);
}

function drawCards(agent, chosen) {
  const { name, sensors, sums } = agent;
  list($("cards"), [...sensors, ...sums], () => $("card").content.firstElementChild.cloneNode(true), (card, own) => {
    const [title, value, note] = card.children;
    const href = own.sensor ? deviceLink(name, own.fleet, own.sensor) : link(own.fleet);
    if (card.getAttribute("href") !== href) card.querySelector("path").removeAttribute("d");
    card.href = href;
    card.setAttribute("aria-current", Boolean(own.sensor) && own.fleet === chosen?.fleet && own.sensor === chosen.sensor);
    card.dataset.state = toneOf(own);
    // Where each quantity of a device has the device's own name, the fleet tells them apart.
    write(title, own.label ?? (!own.sensor || own.sensor === name ? own.fleet : `${own.sensor} · ${own.fleet}`));
    const [main, aside] = own.sensor ? estimateParts(own, own.unit) : [count(own.online), `of ${count(own.sensors)} send sums`];
    write(value, main);
    write(note, [isPastLimit(own) && "alarm", aside, own.location].filter(Boolean).join(" · "));
  });
  const hidden = unlisted(agent);
  write($("more-cards"), hidden ? `${count(hidden)} more are listed in their fleets.` : "");
}

/** A line through each interval's lowest and highest reading, in a box of 100 by 100. */
function drawSketch(card, rows, { startMs, endMs }) {
  const extremes = rows.map((row) => (row.readings ? [row.min ?? row.mean, row.max ?? row.mean] : null));
  const values = extremes.flatMap((pair) => pair ?? []);
  const [lowest, highest] = [Math.min(...values), Math.max(...values)];
  const x = (time) => ((100 * (Date.parse(time) - startMs)) / (endMs - startMs)).toFixed(2);
  const y = (value) => (highest > lowest ? (100 * (highest - value)) / (highest - lowest) : 50).toFixed(2);
  const steps = rows.map((row, index) => {
    const [pair, before] = [extremes[index], extremes[index - 1]];
    if (!pair) return "";
    const [first, last] = before && row.mean < rows[index - 1].mean ? [pair[1], pair[0]] : pair;
    return `${before ? "L" : "M"}${x(row.start)} ${y(first)}L${x(row.end)} ${y(last)}`;
  });
  card?.querySelector("path").setAttribute("d", steps.join(""));
}
