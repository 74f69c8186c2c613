// Signing in, choosing a fleet, and keeping the page live. The address holds the choice: #fleet/sensor.

import { showEvents } from "./events.js";
import { $, act, element, link, list, show, stateLabel, write } from "./page.js";
import { Refusal, call, fleetPath, withQuery } from "./rest.js";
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
  const [named, sensor] = location.hash.slice(1).split("/");
  if (!fleets.length || Date.now() > fleetsDue) {
    fleets = await call("v1/fleets", { signal });
    fleetsDue = Date.now() + FLEETS_MS;
  }
  const listed = fleets.find((fleet) => fleet.name === named) ?? fleets.find((fleet) => fleet.sensors) ?? fleets[0];
  drawFleets(fleets, listed?.name);

  const get = (path, query = {}) => call(withQuery(fleetPath(listed.name, path), query), { signal });
  const fleet = listed && (await get(""));
  if (!fleet?.sensors) showWelcome(fleet, session.needs_token);
  else if (fleet.mode === "sums") await showSums(fleet, get);
  else await showEvents(fleet, get, fleet.name === named && sensor, session.role === "operator");
  // While it is degraded, this refuses with the cause.
  await call("healthz", { signal });
  return fleet?.warning;
}

function drawFleets(all, chosen) {
  const names = all.map((fleet) => fleet.name);
  const many = names.length > MOST_TABS;
  document.title = chosen ? `${chosen} · hushwire` : "hushwire";
  list($("fleet-tabs"), many ? [] : names, () => element("a"), (tab, name) => {
    write(tab, name);
    tab.href = link(name);
    tab.setAttribute("aria-current", name === chosen);
  });
  $("fleet-menu").hidden = !many;
  list($("fleet-menu"), many ? names : [], () => element("option"), write);
  if (document.activeElement !== $("fleet-menu")) $("fleet-menu").value = chosen;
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
  } catch (error) {
    if (mine !== current) return;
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
for (const event of ["refresh", "hashchange", "resize", "visibilitychange"]) addEventListener(event, restart);
restart();
