// What a chart shows of a range: every slot if they are few, and otherwise each interval's lowest, mean and highest.

const MOST_SLOTS = 1300;
const MOST_INTERVALS = 600;
const LONGEST_REUSE_MS = 30_000;
const INTERVALS = [["s", 1, [1, 2, 5, 10, 30]], ["m", 60, [1, 2, 5, 10, 30]], ["h", 3600, [1, 2, 6, 12]], ["d", 86400, [1, 7, 28]]]
  .flatMap(([unit, unitS, counts]) => counts.map((count) => ({ every: `${count}${unit}`, lengthS: count * unitS })));

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const iso = (ms) => new Date(ms).toISOString();

const kept = new Map();

/** The query for a range's slots, thinned to fit. They stay on one grid, or a thinned line would shimmer. */
export function slotQuery(fleet, { startMs, endMs, picked }) {
  const periodS = fleet.settings.period_s;
  const stepS = periodS * Math.ceil((endMs - startMs) / 1000 / periodS / MOST_SLOTS);
  const origin = Date.parse(fleet.origin);
  const start = iso(origin + Math.floor((startMs - origin) / (1000 * stepS)) * 1000 * stepS);
  return { start, end: picked && iso(endMs), step_s: stepS, limit: 2 * MOST_SLOTS };
}

export const isLong = (fleet, range) => slotQuery(fleet, range).step_s > fleet.settings.period_s;

/** `get` reads a path under the fleet. A long range takes work, so its answer serves for an interval's length. */
export async function intervals(get, fleet, path, { startMs, endMs, picked }, most = MOST_INTERVALS) {
  const leastS = Math.max((endMs - startMs) / 1000 / most, fleet.settings.period_s);
  const { every, lengthS } = INTERVALS.find((interval) => interval.lengthS >= leastS) ?? INTERVALS.at(-1);
  const key = JSON.stringify([fleet.name, path, every, picked ? [startMs, endMs] : endMs - startMs]);
  for (const [old, { until }] of kept) if (until < Date.now()) kept.delete(old);
  if (kept.has(key)) return kept.get(key).rows;
  const query = { every, tz: ZONE, start: iso(startMs), end: picked && iso(endMs), limit: 10_000 };
  const { aggregates: rows } = await get(`${path}/aggregates`, query);
  kept.set(key, { rows, until: Date.now() + Math.min(1000 * lengthS, LONGEST_REUSE_MS) });
  return rows;
}

/** The queries for downloads: a range's slots, and daily figures for the picked dates or else for all time. */
export function downloadQueries({ startMs, endMs, picked }) {
  const dates = { start: iso(startMs), end: picked && iso(endMs) };
  return { slots: { ...dates, format: "csv" }, days: { ...(picked && dates), every: "1d", tz: ZONE, format: "csv" } };
}
