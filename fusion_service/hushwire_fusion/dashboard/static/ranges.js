// The controls that choose what time a chart shows: a span up to now, or any dates.

import { duration } from "./format.js";
import { $, element, list, refresh, write } from "./page.js";
import { serviceNow } from "./rest.js";

const SPANS_S = [3, 15, 60, 300, 1800, 3 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400];
const FEWEST_SLOTS = 150;
const CHOICES = 5;
const DATES = "Dates";

let chosen = null;

/** Draws the controls in `id`. Gives `startMs`, `endMs`, and whether they were `picked` as dates. */
export function chosenRange(id, fleet) {
  const spans = SPANS_S.filter((span) => span >= FEWEST_SLOTS * fleet.settings.period_s).slice(0, CHOICES);
  const spanS = spans.includes(chosen) ? chosen : spans[0];
  const nowMs = serviceNow();
  const latest = { startMs: nowMs - 1000 * spanS, endMs: nowMs, picked: false };
  list($(id), [...spans, DATES], () => element("button"), (button, choice) => {
    write(button, choice === DATES ? DATES : duration(choice));
    button.setAttribute("aria-pressed", choice === (chosen === DATES ? DATES : spanS));
    button.onclick = () => {
      if (choice === DATES && chosen !== DATES) setDates(latest.startMs, latest.endMs + 60_000);
      chosen = choice;
      refresh();
    };
  });
  if ($("dates").previousElementSibling !== $(id).parentElement) $(id).parentElement.after($("dates"));
  $("dates").hidden = chosen !== DATES;
  if (chosen !== DATES) return latest;
  const [startMs, endMs] = ["from", "until"].map((field) => new Date($(field).value).getTime());
  const isSound = startMs >= 0 && startMs < endMs;
  write($("dates-note"), isSound ? "" : "Give two dates, the earlier first.");
  return isSound ? { startMs, endMs, picked: true } : latest;
}

/** Show these dates in the next chart. */
export function pick(startMs, endMs) {
  chosen = DATES;
  setDates(startMs, endMs);
}

function setDates(startMs, endMs) {
  const local = (ms) => new Date(ms - 60_000 * new Date(ms).getTimezoneOffset()).toISOString().slice(0, 16);
  [$("from").value, $("until").value] = [local(startMs), local(endMs)];
}

$("from").onchange = $("until").onchange = refresh;
