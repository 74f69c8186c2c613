// The list of an events fleet's sensors. The service searches and pages it, so its size does not matter.

import { count, duration, measured } from "./format.js";
import { $, element, link, list, refresh, row, stateLabel, write, writeCells } from "./page.js";

const PAGE_ROWS = 50;

let fleetName = null;
let cursors = [""];
let nextCursor = null;

function turnTo(pages) {
  [cursors, nextCursor] = [pages, null];
  $("sensors").closest(".scroll").scrollTop = 0;
  refresh();
}

$("search").oninput = $("state-filter").onchange = () => turnTo([""]);
$("next").onclick = () => nextCursor && turnTo([...cursors, nextCursor]);
$("previous").onclick = () => cursors.length > 1 && turnTo(cursors.slice(0, -1));

export function rosterQuery(fleet) {
  if (fleet.name !== fleetName) {
    [fleetName, cursors] = [fleet.name, [""]];
    $("search").value = $("state-filter").value = "";
  }
  return { after: cursors.at(-1), search: $("search").value.trim(), state: $("state-filter").value, limit: PAGE_ROWS };
}

export function drawRoster(fleet, { estimates, next }, states, chosen) {
  // Relabelling the options of an open menu would make it flicker.
  if (document.activeElement !== $("state-filter")) {
    list($("state-filter"), [["", fleet.sensors], ...Object.entries(states)], () => element("option"), paintOption);
  }
  list($("sensors"), estimates, sensorRow, (tr, { sensor, state, value, age_s }) => {
    const anchor = tr.querySelector("a");
    anchor.href = link(fleet.name, sensor);
    anchor.title = sensor;
    write(anchor, sensor);
    tr.setAttribute("aria-current", sensor === chosen);
    stateLabel(tr.cells[1], state);
    writeCells(tr, [measured(value, fleet.threshold), duration(age_s)], 2);
  });
  nextCursor = next;
  const before = (cursors.length - 1) * PAGE_ROWS;
  write($("page-note"), estimates.length ? `${count(before + 1)} to ${count(before + estimates.length)}` : "");
  $("no-match").hidden = estimates.length > 0;
  $("pager").hidden = !before && !next;
  $("previous").disabled = !before;
  $("next").disabled = !next;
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
