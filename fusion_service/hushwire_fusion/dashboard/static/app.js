// Signing in, choosing a view, and keeping the page live.
// The address holds the choice: #fleet/sensor, #@agent/fleet/sensor, or nothing for the overview.

import { showDevice } from "./device.js";
import { showEvents } from "./events.js";
import { doubtOverview, showOverview } from "./overview.js";
import { $, act, deviceLink, element, link, list, show, stateLabel, write } from "./page.js";
import { Refusal, call, fleetPath, getter } from "./rest.js";
import { showSums } from "./sums.js";
import { showWelcome } from "./welcome.js";

const UPDATE_MS = 1000;
const FLEETS_MS = 10_000;
const PATIENCE_MS = 30_000;
const MOST_TABS = 8;

let fleets = [];
let fleetsDue = 0;
let timer;
let current;

async function update(signal) {
  const session = await call("v1/session", { signal });
  $("sign-out").hidden = !session.needs_token || !session.role;
  if (!session.role) {
    drawFleets([]);
    show("sign-in");
    return null;
  }
  const [named, ...rest] = location.hash.slice(1).split("/");
  const visit = { signal, mayChange: session.role === "operator" };
  const health = await healthOfService(signal);
  if (!fleets.some((fleet) => fleet.sensors) || Date.now() > fleetsDue) {
    fleets = await call("v1/fleets", { signal });
    fleetsDue = Date.now() + FLEETS_MS;
  }
  const said = health.problem && `The service says: ${health.problem}.`;
  const listed = fleets.find((fleet) => fleet.name === named);
  drawFleets(fleets, listed?.name ?? (named.startsWith("@") ? named : ""));
  if (listed) return (await showFleet(listed.name, rest[0], session, visit)) ?? said;
  if (named.startsWith("@")) await showDevice(named.slice(1), { fleet: rest[0], sensor: rest[1] }, fleets, visit);
  else if (fleets.some((fleet) => fleet.sensors)) await showOverview(fleets, health, visit);
  else showWelcome(fleets[0], session.needs_token);
  return said;
}

/** While it is degraded, the service refuses with the cause. */
async function healthOfService(signal) {
  try {
    return await call("healthz", { signal });
  } catch (error) {
    if (error instanceof Refusal) return { problem: error.message };
    throw error;
  }
}

/** Gives the fleet's warning. */
async function showFleet(name, sensor, session, visit) {
  const get = getter(visit.signal, fleetPath(name));
  const fleet = await get("");
  if (!fleet.sensors) showWelcome(fleet, session.needs_token);
  else if (fleet.mode === "sums") await showSums(fleet, get);
  else await showEvents(fleet, get, sensor, visit);
  return fleet.warning;
}

/** The overview's name is empty. */
function drawFleets(all, chosen) {
  const names = all.length ? ["", ...all.map((fleet) => fleet.name)] : [];
  const many = all.length > MOST_TABS;
  document.title = chosen ? `${chosen.replace("@", "")} · hushwire` : "hushwire";
  list($("fleet-tabs"), many ? [""] : names, () => element("a"), (tab, name) => {
    write(tab, name || "Overview");
    tab.href = link(name);
    tab.setAttribute("aria-current", name === chosen);
  });
  $("fleet-menu").hidden = !many;
  list($("fleet-menu"), many ? names : [], () => element("option"), (option, name) => {
    option.value = name;
    write(option, name || "Choose a fleet");
  });
  if (document.activeElement !== $("fleet-menu")) $("fleet-menu").value = names.includes(chosen) ? chosen : "";
}

function report(state, word, trouble) {
  stateLabel($("pulse"), state, word);
  write($("trouble"), trouble ?? "");
  $("trouble").hidden = !trouble;
}

/** Update now, dropping any update under way. A slow service or device is asked less often. */
async function restart() {
  clearTimeout(timer);
  current?.abort();
  const mine = (current = new AbortController());
  const started = performance.now();
  const patience = setTimeout(() => mine.abort(), PATIENCE_MS);
  try {
    report("inferred", "live", await update(mine.signal));
    document.body.classList.remove("outdated");
  } catch (error) {
    if (mine !== current) return;
    document.body.classList.add("outdated");
    doubtOverview();
    if (error instanceof Refusal) report("fault", "trouble", `The service says: ${error.message}.`);
    else report("offline", "offline", "The service does not answer, so this page is out of date. Trying again.");
  } finally {
    clearTimeout(patience);
  }
  const waitMs = Math.min(Math.max(UPDATE_MS, performance.now() - started), 5 * UPDATE_MS);
  if (mine === current && !document.hidden) timer = setTimeout(restart, waitMs);
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  act(async () => {
    const headers = { Authorization: `Bearer ${$("token").value.trim()}` };
    $("token").value = "";
    try {
      return `Signed in as ${(await call("v1/session", { method: "POST", headers })).role}.`;
    } catch (error) {
      if (error.status !== 401) throw error;
      return "That token is not valid.";
    }
  });
};

$("sign-out").onclick = () => act(() => call("v1/session", { method: "DELETE" }).then(() => "Signed out."));
$("fleet-menu").onchange = () => (location.hash = link($("fleet-menu").value));
addEventListener("renamed", ({ detail: { fleet, sensor } }) => {
  const [named] = location.hash.slice(1).split("/");
  location.replace(named.startsWith("@") ? deviceLink(named.slice(1), fleet, sensor) : link(fleet, sensor));
});
for (const event of ["refresh", "hashchange", "resize", "visibilitychange"]) addEventListener(event, restart);
restart();
