// Calls to the REST interface. Paths are relative, so the dashboard works under a proxy's prefix.

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

let skewMs = 0;

/** The service's clock, to a second or two. This device's may be far out. */
export const serviceNow = () => Date.now() + skewMs;

export const fleetPath = (fleet, rest = "") => `v1/fleets/${encodeURIComponent(fleet)}${rest}`;

export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export async function call(path, options = {}) {
  const response = await fetch(path, options);
  skewMs = Date.parse(response.headers.get("Date")) - Date.now() || 0;
  if (response.ok) return response.status === 204 ? null : response.json();
  // A proxy's refusal is not JSON.
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.detail ?? body.problem ?? `the answer was ${response.status}`);
}

/** A function that gets a path under `base` with a query, until `signal` aborts it. */
export const getter = (signal, base = "") => (path, query = {}) => call(withQuery(base + path, query), { signal });
