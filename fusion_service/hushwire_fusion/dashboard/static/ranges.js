// The buttons that choose how much time a chart shows.

import { duration } from "./format.js";
import { $, element, list, refresh, write } from "./page.js";
import { serviceNow } from "./rest.js";

const SPANS_S = [3, 15, 60, 300, 1800, 3 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400];
const FEWEST_SLOTS = 150;
const MOST_POINTS = 600;
const CHOICES = 5;

let chosenS = null;

/** Draws the buttons in `id`, and gives the query for the chosen span. */
export function rangeQuery(id, fleet) {
  const periodS = fleet.settings.period_s;
  const spans = SPANS_S.filter((span) => span >= FEWEST_SLOTS * periodS).slice(0, CHOICES);
  const spanS = spans.includes(chosenS) ? chosenS : spans[0];
  list($(id), spans, () => element("button"), (button, span) => {
    write(button, duration(span));
    button.setAttribute("aria-pressed", span === spanS);
    button.onclick = () => {
      chosenS = span;
      refresh();
    };
  });
  // Points stay on one grid from update to update, or a sampled line would shimmer.
  const stepS = periodS * Math.ceil(spanS / periodS / MOST_POINTS);
  const origin = Date.parse(fleet.origin);
  const steps = Math.floor((serviceNow() - 1000 * spanS - origin) / (1000 * stepS));
  return { start: new Date(origin + steps * 1000 * stepS).toISOString(), step_s: stepS, limit: 2 * MOST_POINTS };
}
