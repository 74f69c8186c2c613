// Numbers and times as people read them.

import { serviceNow } from "./rest.js";

export const NONE = "–";
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

export const count = (number) => number.toLocaleString();

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) =>
  Number.isFinite(share) ? share.toLocaleString([], { style: "percent", maximumFractionDigits: 1 }) : NONE;

export function rounded(number, digits = 3) {
  if (number === null) return NONE;
  const size = Math.abs(number);
  const notation = size >= 1e9 || (size > 0 && size < 1e-4) ? "scientific" : "standard";
  return number.toLocaleString([], { notation, maximumSignificantDigits: digits });
}

/** With the decimals that an error of `scale` leaves meaningful. With no error, all that a reading can have. */
export function measured(value, scale) {
  const decimals = Math.max(0, 1 - Math.floor(Math.log10(scale)));
  if (value === null || !(decimals <= 6) || Math.abs(value) >= 1e9) return rounded(value, 9);
  return value.toLocaleString([], { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/** The two parts of a large figure: the value, and its bound or why there is none. */
export function estimateParts({ value, bound, state }, unit, scale = bound) {
  if (value === null) return [NONE, state];
  return [`${measured(value, scale)} ${unit}`, bound ? `± ${rounded(bound, 2)}` : state];
}

export function duration(seconds) {
  if (seconds === null) return NONE;
  const unit = UNITS.find(([size]) => seconds >= size);
  return unit ? `${Math.floor(seconds / unit[0])} ${unit[1]}` : `${seconds.toFixed(1)} s`;
}

export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const style = today ? { timeStyle: "medium" } : { dateStyle: "short", timeStyle: "short" };
  return date.toLocaleString([], { ...style, hourCycle: "h23" });
}

export const ago = (time) => (time ? `${duration(Math.max(1, (serviceNow() - Date.parse(time)) / 1000))} ago` : "never");

export const quantity = (value, unit, scale) => `${measured(value, scale)} ${unit}`.trim();

export const caption = ({ sensor, label, location }) => [label ?? sensor, location].filter(Boolean).join(" · ");

export function bytes(number) {
  const [size, unit] = [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"]].find(([size]) => number >= size) ?? [1, "B"];
  return `${rounded(number / size)} ${unit}`;
}

export const spanText = (spanS) => ({ 60: "minute", 3600: "hour", 86400: "day", 2678400: "month" })[spanS] ?? duration(spanS);

export const planText = ({ amount, unit, span_s }) => `${unit === "bytes" ? bytes(amount) : counted(amount, "message")}/${spanText(span_s)}`;

export function usageText(usage) {
  if (usage.plan) return `${percent(usage.share)} of ${planText(usage.plan)}`;
  return `${bytes(usage.bytes)} in the last ${spanText(usage.span_s)}`;
}
