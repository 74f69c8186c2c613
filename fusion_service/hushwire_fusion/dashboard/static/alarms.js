// Alarms in words, and in a table.

import { NONE, duration, moment, quantity } from "./format.js";
import { $, deviceLink, element, link, list, refresh, row, stateLabel, write, writeCells } from "./page.js";
import { pick } from "./ranges.js";
import { serviceNow } from "./rest.js";

const LEAST_MARGIN_MS = 60_000;

export function alarmText({ kind, limit }, unit) {
  return { fault: "Cannot be read", silent: "Silent" }[kind] ?? `${kind === "above" ? "Above" : "Below"} ${quantity(limit, unit)}`;
}

export const alarmLink = ({ agent, fleet, sensor }) => (agent ? deviceLink(agent, fleet, sensor) : link(fleet, sensor));

/** `names` gives a fleet's `unit` and a sensor's `caption`. A link leads to the chart around the alarm. */
export function drawAlarms(id, alarms, names) {
  $(`${id}-none`).hidden = alarms.length > 0;
  $(id).closest(".scroll").hidden = !alarms.length;
  list($(id), alarms, alarmRow, (tr, alarm) => {
    const [anchor, unit] = [tr.querySelector("a"), names.unit(alarm.fleet)];
    const [openedMs, closedMs] = [Date.parse(alarm.opened), alarm.closed ? Date.parse(alarm.closed) : serviceNow()];
    const marginMs = Math.max(closedMs - openedMs, LEAST_MARGIN_MS);
    anchor.href = alarmLink(alarm);
    anchor.onclick = () => {
      pick(openedMs - marginMs, closedMs + marginMs);
      refresh();
    };
    write(anchor, alarm.sensor ? names.caption(alarm) : alarm.agent);
    stateLabel(tr.cells[1], alarm.closed ? "offline" : "alarm", alarmText(alarm, unit));
    const lasted = duration(Math.max(0, closedMs - openedMs) / 1000);
    writeCells(tr, [alarm.value === null ? NONE : quantity(alarm.value, unit), moment(alarm.opened), alarm.closed ? lasted : "open"], 2);
  });
}

function alarmRow() {
  const tr = row(5);
  tr.cells[0].append(element("a"));
  return tr;
}

/** Looks units up in `fleets`, and labels in the sensors of `agents`. */
export function namesIn(fleets, agents) {
  const units = new Map(fleets.map((fleet) => [fleet.name, fleet.settings.unit]));
  const sensors = new Map(agents.flatMap((agent) => agent.sensors).map((own) => [link(own.fleet, own.sensor), own]));
  const find = ({ fleet, sensor }) => sensors.get(link(fleet, sensor));
  return {
    find,
    unit: (fleet) => units.get(fleet) ?? "",
    caption: (named) => find(named)?.label ?? `${named.sensor} · ${named.fleet}`,
  };
}
