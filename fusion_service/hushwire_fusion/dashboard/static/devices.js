// The list of devices. The service searches and pages it.

import { isPastLimit } from "./alarms.js";
import { NONE, ago, bytes, percent, quantity, usageText } from "./format.js";
import { $, deviceLink, element, list, row, stateLabel, write } from "./page.js";
import { Pager } from "./pager.js";

const SHOWN_SENSORS = 6;
const pager = new Pager("devices", 25);

$("device-search").oninput = $("device-filter").onchange = () => pager.restart();

export function devicesQuery() {
  return { ...pager.query, search: $("device-search").value.trim(), troubled: $("device-filter").value, sensors: SHOWN_SENSORS };
}

/** The tone and the word for an agent's worst problem. */
export function condition({ problems: [worst] }) {
  if (!worst) return ["inferred", "online"];
  return worst === "data_plan" ? ["warning", "plan short"] : [worst === "stale" ? "warning" : "alarm", worst];
}

export const toneOf = (estimate) => (isPastLimit(estimate) || estimate.state === "fault" ? "alarm" : "");

/** How many of an agent's sensors its answer leaves out. */
export const unlisted = ({ sensors, sums, sensor_count }) => sensor_count - sensors.length - sums.reduce((sum, own) => sum + own.sensors, 0);

export function drawDevices({ agents, next }) {
  list($("devices"), agents, deviceRow, (tr, agent) => {
    const [name, state, values, heard, use] = tr.cells;
    name.firstChild.href = deviceLink(agent.name);
    write(name.firstChild, agent.name);
    stateLabel(state, ...condition(agent));
    list(values, chips(agent), () => element("span", { className: "chip" }), (chip, { text, title, tone }) => {
      write(chip, text);
      chip.title = title;
      chip.dataset.state = tone;
    });
    write(heard, ago(agent.last_heard));
    drawUsage(use, agent);
  });
  pager.draw(agents.length, next);
}

function chips(agent) {
  const shown = agent.sensors.map((own) => ({
    // At a glance, one digit fewer than the bound allows is enough.
    text: `${own.unit ? "" : own.fleet} ${own.value === null ? own.state : quantity(own.value, own.unit, 10 * own.bound)}`.trim(),
    title: own.label ?? `${own.sensor} · ${own.fleet}`,
    tone: toneOf(own),
  }));
  const summed = agent.sums.map(({ fleet, sensors }) => ({ text: `${sensors} in ${fleet}`, title: "Sensors that send sums", tone: "" }));
  const more = unlisted(agent);
  return [...shown, ...summed, ...(more ? [{ text: `+${more}`, title: "More sensors", tone: "" }] : [])];
}

function drawUsage(cell, { usage, problems }) {
  const [meter, text] = cell.firstChild.children;
  meter.hidden = !usage?.plan;
  meter.firstChild.style.width = `${100 * Math.min(1, usage?.share ?? 0)}%`;
  meter.dataset.state = problems.includes("data_plan") ? "warning" : "inferred";
  write(text, !usage ? NONE : usage.plan ? percent(usage.share) : `${bytes(usage.bytes)} in 24 h`);
  cell.title = usage ? usageText(usage) : "";
}

function deviceRow() {
  const [tr, anchor] = [row(5), element("a")];
  tr.cells[0].append(anchor);
  tr.cells[4].append(element("div", { className: "usage" }, element("div", { className: "meter" }, element("i")), element("span")));
  tr.onclick = () => (location.hash = anchor.hash);
  return tr;
}
