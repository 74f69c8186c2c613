// The view of a fleet in events mode.

import { drawRounds } from "./charts.js";
import { NONE, count, moment, percent, rounded } from "./format.js";
import { $, act, element, figure, fill, list, row, show, write, writeCells } from "./page.js";
import { chosenRange } from "./ranges.js";
import { call, fleetPath, withQuery } from "./rest.js";
import { drawRoster, rosterQuery } from "./roster.js";
import { placeSensor, showSensor } from "./sensor.js";
import { downloadQueries } from "./series.js";

const CHARTED_ROUNDS = 60;
const LISTED_ROUNDS = 5;

let shown = { fleet: null, sensor: null, budget: null };

$("budget-form").onsubmit = (event) => {
  event.preventDefault();
  const budget = Number(($("budget").valueAsNumber / 100).toPrecision(12));
  act(async () => {
    await call(fleetPath(shown.fleet), { method: "PATCH", body: JSON.stringify({ budget }) });
    return `The budget is now ${percent(budget)}.`;
  });
};

$("open-round").onclick = () =>
  act(async () => {
    const round = await call(fleetPath(shown.fleet, "/rounds"), { method: "POST" });
    return `Round ${round.epoch} is open until ${moment(round.deadline)}.`;
  });

/** `get` reads a path under the fleet. With no sensor `named`, the chart has the first that has a value. */
export async function showEvents(fleet, get, named, visit) {
  const [page, { states }, { rounds }] = await Promise.all([
    get("/estimates", rosterQuery(fleet)),
    get("/states"),
    get("/rounds", { limit: CHARTED_ROUNDS }),
  ]);
  const same = shown.fleet === fleet.name;
  const first = page.estimates.find((estimate) => estimate.value !== null) ?? page.estimates[0];
  const sensor = named || (same && shown.sensor) || first?.sensor;

  show("events");
  placeSensor("fleet-sensor");
  drawSavings(fleet);
  drawStates(fleet, states);
  drawRoster(fleet, page, states, sensor);
  drawThreshold(fleet, rounds);
  drawControls(fleet, visit.mayChange, !same || shown.budget !== fleet.settings.budget);
  shown = { fleet: fleet.name, sensor, budget: fleet.settings.budget };
  const range = chosenRange("sensor-ranges", fleet);
  $("fleet-report").href = withQuery(fleetPath(fleet.name, "/aggregates"), downloadQueries(range).days);
  try {
    if (sensor) await showSensor(fleet, sensor, range, visit);
  } catch (error) {
    if (error.status === 404) shown.sensor = null; // someone has renamed it
    throw error;
  }
}

function drawSavings({ counters: { messages, readings }, settings: { budget, channel } }) {
  const sent = readings ? messages / readings : NaN;
  const budgeted = channel === "budget";
  const fullScale = budgeted ? Math.min(1, Math.max(1.25 * budget, sent || 0)) : 1;
  figure("saved", percent(Math.max(0, 1 - sent)), readings ? `of ${count(readings)}` : "");
  fill("sent-bar", sent / fullScale);
  $("budget-mark").hidden = !budgeted;
  $("budget-mark").style.left = `${(100 * budget) / fullScale}%`;
  write($("saved-note"), `${percent(sent)} sent since it began${budgeted ? `; the budget is now ${percent(budget)}` : ""}`);
}

function drawStates(fleet, states) {
  const { measured, inferred, ...silent } = states;
  const reporting = measured + inferred;
  figure("reporting", count(reporting), `of ${count(fleet.sensors)}`);
  list($("state-bar"), Object.entries({ inferred: reporting, ...silent }), () => element("i"), (bar, [state, sensors]) => {
    bar.dataset.state = state;
    bar.style.flex = `${sensors} 0 ${sensors ? 4 : 0}px`;
  });
  const troubles = Object.entries(silent).filter(([, sensors]) => sensors);
  const note = troubles.map(([state, sensors]) => `${count(sensors)} ${state}`).join(", ");
  write($("reporting-note"), note || "None is stale, faulty or offline.");
}

function drawThreshold({ threshold, settings }, rounds) {
  if (threshold === null) figure("threshold", NONE, "not agreed yet");
  else figure("threshold", `± ${rounded(threshold)}`, settings.unit);
  drawRounds("rounds-chart", rounds.filter((round) => round.closed && round.threshold !== null).reverse());
  list($("rounds"), rounds.slice(0, LISTED_ROUNDS), () => row(5), (tr, round) => {
    const outcome = round.closed
      ? [moment(round.closed), rounded(round.threshold), `${count(round.answers)} of ${count(round.expected)}`]
      : [`due ${moment(round.deadline)}`, NONE, NONE];
    writeCells(tr, [String(round.epoch), ...outcome, round.wild.length ? count(round.wild.length) : NONE]);
    tr.cells[4].title = round.wild.join(", ");
  });
}

function drawControls({ settings }, mayChange, budgetIsNew) {
  if (budgetIsNew) $("budget").value = Number((100 * settings.budget).toPrecision(12));
  const budgeted = settings.channel === "budget";
  for (const control of $("budget-form").elements) control.disabled = !mayChange || !budgeted;
  $("open-round").disabled = !mayChange;
  let note = "Messages for each reading, in the long run.";
  if (!mayChange) note = "Your token is read-only.";
  if (!budgeted) note = `Unused: the channel takes ${count(settings.capacity)} a slot.`;
  write($("budget-note"), note);
}
