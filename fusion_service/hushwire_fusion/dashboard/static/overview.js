// The first page: is anything wrong, in any fleet?

import { alarmLink, alarmText, drawAlarms, isCrossing, subject } from "./alarms.js";
import { devicesQuery, drawDevices } from "./devices.js";
import { ago, count, counted, moment, quantity, usageText } from "./format.js";
import { $, deviceLink, element, figure, link, list, show, stateLabel, write } from "./page.js";
import { getter } from "./rest.js";

const MOST_ASKED = 200;
const MOST_LISTED = 12;
const PAST_ALARMS = 8;

/** `health` is what the service says of itself. */
export async function showOverview(fleets, { problem: trouble, outputs = {}, config = [] }, { signal }) {
  const get = getter(signal);
  const [page, troubled, open, past] = await Promise.all([
    get("v1/agents", devicesQuery()),
    get("v1/agents", { troubled: true, limit: MOST_ASKED, sensors: MOST_LISTED }),
    get("v1/alarms", { state: "open", limit: MOST_ASKED }),
    get("v1/alarms", { limit: PAST_ALARMS }),
  ]);
  const estimates = troubled.agents.flatMap((agent) => agent.sensors);
  const warnings = [
    ...fleets.map(({ name, warning }) => ({ what: "Fleet", who: name, detail: warning, href: link(name) })),
    // A fleet that exists has this as its own warning.
    ...config.filter((text) => !fleets.some(({ warning }) => warning === text)).map((detail) => ({ what: "Config", who: "", detail, href: "#" })),
    ...Object.entries(outputs).map(([name, { problem }]) => ({ what: "Output fails", who: name, detail: problem, href: "#" })),
  ].filter(({ detail }) => detail);
  const found = [
    ...(trouble ? [{ key: "service", tone: "alarm", what: "Service", who: "This instance", detail: trouble, href: "#" }] : []),
    ...open.alarms.filter(isCrossing).map((alarm) => ofAlarm(alarm, estimates)),
    // A service that cannot listen has every device as silent, through no fault of theirs.
    ...(trouble ? [] : troubled.agents.flatMap(ofAgent)),
    ...open.alarms.filter((alarm) => !isCrossing(alarm)).map((alarm) => ofAlarm(alarm, estimates)),
    ...warnings.map((warning) => ({ ...warning, key: JSON.stringify(warning), tone: "warning" })),
  ];
  // A fault or a silence shows in the estimates at once, and is an alarm too once it has lasted.
  const problems = found.filter((problem, index) => found.findIndex(({ key }) => key === problem.key) === index);
  problems.sort((a, b) => (b.tone === "alarm") - (a.tone === "alarm"));

  show("overview");
  drawVerdict(problems, Boolean(open.next || troubled.next), page.total, fleets);
  drawTile("open-alarms", open.alarms.filter(isCrossing).length, "alarm", open.next ? "or more" : "");
  drawTile("silent-devices", page.problems.offline + page.problems.silent, "alarm", `of ${count(page.total)}`);
  drawTile("faulty-devices", page.problems.fault, "alarm");
  drawTile("short-plans", page.problems.data_plan, "warning");
  figure("service-health", trouble ? "Trouble" : warnings.length ? counted(warnings.length, "warning") : "Healthy");
  $("service-health").dataset.state = trouble ? "alarm" : warnings.length ? "warning" : "";
  drawDevices(page);
  drawAlarms("all-alarms", past.alarms);
}

/** An old verdict must not stand while the page cannot be brought up to date. */
export function doubtOverview() {
  stateLabel($("verdict"), "offline", "Not known just now");
}

function ofAlarm(alarm, estimates) {
  const now = estimates.find(({ fleet, sensor }) => fleet === alarm.fleet && sensor === alarm.sensor);
  const value = now?.value == null ? null : `now ${quantity(now.value, alarm.unit, now.bound)}`;
  return {
    key: alarm.kind === "silent" ? `silent ${alarm.agent}` : `${alarm.kind} ${link(alarm.fleet, alarm.sensor)}`,
    tone: "alarm",
    what: alarmText(alarm),
    who: subject(alarm),
    detail: [alarm.location, value, `since ${moment(alarm.opened)}`].filter(Boolean).join(" · "),
    href: alarmLink(alarm),
  };
}

function ofAgent({ name, state, problems, last_heard, usage, sensors }) {
  const [found, href] = [[], deviceLink(name)];
  if (state !== "online") {
    const what = state === "silent" ? "Silent" : "Offline";
    found.push({ key: `silent ${name}`, tone: "alarm", what, who: name, detail: `last heard ${ago(last_heard)}`, href });
  }
  for (const own of state === "online" ? sensors.filter(({ state }) => state === "fault" || state === "stale") : []) {
    found.push({
      key: `${own.state} ${link(own.fleet, own.sensor)}`,
      tone: own.state === "fault" ? "alarm" : "warning",
      what: own.state === "fault" ? "Cannot be read" : "Stale",
      who: subject(own),
      detail: [own.location, `on ${name}`].filter(Boolean).join(" · "),
      href: deviceLink(name, own.fleet, own.sensor),
    });
  }
  if (problems.includes("data_plan")) {
    const detail = `its live bounds are wider${usage ? ` · ${usageText(usage)}` : ""}`;
    found.push({ key: `plan ${name}`, tone: "warning", what: "Plan runs short", who: name, detail, href });
  }
  return found;
}

function drawVerdict(problems, hasMore, devices, fleets) {
  const sensors = fleets.reduce((sum, fleet) => sum + fleet.sensors, 0);
  const worst = problems.some(({ tone }) => tone === "alarm") ? "alarm" : "warning";
  const things = `${hasMore ? "At least " : ""}${counted(problems.length, "thing")} need${problems.length === 1 ? "s" : ""} attention`;
  stateLabel($("verdict"), problems.length ? worst : "inferred", problems.length ? things : "Nothing is wrong");
  write($("verdict-note"), `${counted(devices, "device")}, ${counted(sensors, "sensor")}, ${counted(fleets.length, "fleet")}`);
  const make = () => element("a", {}, element("span"), element("b"), element("span", { className: "note" }));
  list($("problems"), problems.slice(0, MOST_LISTED), make, (anchor, { tone, what, who, detail, href }) => {
    anchor.href = href;
    stateLabel(anchor.children[0], tone, what);
    write(anchor.children[1], who);
    write(anchor.children[2], detail);
  });
  write($("more-problems"), problems.length > MOST_LISTED ? "There are more. Filter the devices below to see them all." : "");
}

function drawTile(id, number, tone, aside) {
  figure(id, count(number), aside);
  $(id).dataset.state = number ? tone : "";
}
