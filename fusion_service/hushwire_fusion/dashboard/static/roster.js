// The list of an events fleet's sensors. The service searches and pages it, so its size does not matter.

import { isPastLimit } from "./alarms.js";
import { caption, count, duration, measured } from "./format.js";
import { $, element, link, list, row, stateLabel, write, writeCells } from "./page.js";
import { Pager } from "./pager.js";

const pager = new Pager("sensors", 50);
let fleetName = null;

$("search").oninput = $("state-filter").onchange = () => pager.restart();

export function rosterQuery(fleet) {
  if (fleet.name !== fleetName) {
    fleetName = fleet.name;
    pager.rewind();
    $("search").value = $("state-filter").value = "";
  }
  return { ...pager.query, search: $("search").value.trim(), state: $("state-filter").value };
}

export function drawRoster(fleet, { estimates, next }, states, chosen) {
  // Relabelling the options of an open menu would make it flicker.
  if (document.activeElement !== $("state-filter")) {
    list($("state-filter"), [["", fleet.sensors], ...Object.entries(states)], () => element("option"), paintOption);
  }
  list($("sensors"), estimates, sensorRow, (tr, estimate) => {
    const { sensor, label, state, value, age_s } = estimate;
    const anchor = tr.querySelector("a");
    anchor.href = link(fleet.name, sensor);
    anchor.title = caption({ ...estimate, label: null });
    write(anchor, label ?? sensor);
    tr.setAttribute("aria-current", sensor === chosen);
    stateLabel(tr.cells[1], isPastLimit(estimate) ? "alarm" : state);
    writeCells(tr, [measured(value, fleet.threshold), duration(age_s)], 2);
  });
  pager.draw(estimates.length, next);
}

function paintOption(option, [state, sensors]) {
  option.value = state;
  write(option, `${state || "all"} (${count(sensors)})`);
}

function sensorRow() {
  const [tr, anchor] = [row(4), element("a")];
  tr.cells[0].append(anchor);
  tr.onclick = () => {
    location.hash = anchor.hash;
    $("sensor-chart").scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
  return tr;
}
