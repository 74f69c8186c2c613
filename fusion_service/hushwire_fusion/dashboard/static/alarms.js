// Alarms in words, and in a table.

import { NONE, duration, moment, quantity } from "./format.js";
import { $, deviceLink, element, list, refresh, row, stateLabel, write, writeCells } from "./page.js";
import { pick } from "./ranges.js";
import { serviceNow } from "./rest.js";

const LEAST_MARGIN_MS = 60_000;

export const isCrossing = ({ kind }) => kind === "above" || kind === "below";

export const isPastLimit = (estimate) => isCrossing({ kind: estimate.alarm });

export function alarmText({ kind, limit, unit }) {
  return { fault: "Cannot be read", silent: "Silent" }[kind] ?? `${kind === "above" ? "Above" : "Below"} ${quantity(limit, unit)}`;
}

export const alarmLink = ({ agent, fleet, sensor }) => deviceLink(agent, fleet, sensor);

/** A silent device's alarm has no sensor. */
export const subject = ({ agent, fleet, sensor, label }) => label ?? (sensor ? `${sensor} · ${fleet}` : agent);

/** A link leads to the chart around the alarm. */
export function drawAlarms(id, alarms) {
  $(`${id}-none`).hidden = alarms.length > 0;
  $(id).closest(".scroll").hidden = !alarms.length;
  list($(id), alarms, alarmRow, (tr, alarm) => {
    const anchor = tr.querySelector("a");
    const [openedMs, closedMs] = [Date.parse(alarm.opened), alarm.closed ? Date.parse(alarm.closed) : serviceNow()];
    const marginMs = Math.max(closedMs - openedMs, LEAST_MARGIN_MS);
    anchor.href = alarmLink(alarm);
    anchor.onclick = () => {
      pick(openedMs - marginMs, closedMs + marginMs);
      refresh();
    };
    write(anchor, subject(alarm));
    stateLabel(tr.cells[1], alarm.closed ? "offline" : "alarm", alarmText(alarm));
    const lasted = duration(Math.max(0, closedMs - openedMs) / 1000);
    writeCells(tr, [alarm.value === null ? NONE : quantity(alarm.value, alarm.unit), moment(alarm.opened), alarm.closed ? lasted : "open"], 2);
  });
}

function alarmRow() {
  const tr = row(5);
  tr.cells[0].append(element("a"));
  return tr;
}
