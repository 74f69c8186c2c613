// Numbers and times as people read them.

export const NONE = "–";
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

export const count = (number) => number.toLocaleString();

export const percent = (share) =>
  Number.isFinite(share) ? share.toLocaleString([], { style: "percent", maximumFractionDigits: 1 }) : NONE;

export function rounded(number, digits = 3) {
  if (number === null) return NONE;
  const size = Math.abs(number);
  const notation = size >= 1e9 || (size > 0 && size < 1e-4) ? "scientific" : "standard";
  return number.toLocaleString([], { notation, maximumSignificantDigits: digits });
}

/** With the decimals that an error of `scale` leaves meaningful. */
export function measured(value, scale) {
  const decimals = Math.max(0, 1 - Math.floor(Math.log10(scale)));
  if (value === null || !(decimals <= 6) || Math.abs(value) >= 1e9) return rounded(value, 6);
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
