// The dialog for a sensor's name, label, location and limits, and its fleet's limits.

import { $, refresh, toast, write } from "./page.js";
import { call, fleetPath } from "./rest.js";

const form = $("settings-form");
const fields = (id) => [...$(id).querySelectorAll("input")];

/** Only what the user changed is sent, so that someone else's change to another field stays. */
function changes(id) {
  const valueOf = (field) => (field.value === "" ? null : field.type === "number" ? field.valueAsNumber : field.value);
  const changed = fields(id).filter((field) => field.value !== field.defaultValue);
  return changed.length ? Object.fromEntries(changed.map((field) => [field.name, valueOf(field)])) : null;
}

export function editSettings(fleet, sensor) {
  for (const field of fields("own-settings")) field.defaultValue = sensor[field.name] ?? "";
  for (const field of fields("fleet-settings")) field.defaultValue = fleet.settings[field.name] ?? "";
  form.reset();
  write($("settings-fleet"), `Every sensor in ${fleet.name} without its own`);
  for (const unit of form.querySelectorAll(".unit")) write(unit, fleet.settings.unit);
  $("settings-refusal").hidden = true;
  form.onsubmit = (event) => {
    event.preventDefault();
    save(fleet.name, sensor.name).catch((error) => Object.assign($("settings-refusal"), { textContent: error.message, hidden: false }));
  };
  $("settings").showModal();
}

async function save(fleet, sensor) {
  const patch = (path, body) => body && call(fleetPath(fleet, path), { method: "PATCH", body: JSON.stringify(body) });
  await patch("", changes("fleet-settings"));
  const saved = await patch(`/sensors/${encodeURIComponent(sensor)}`, changes("own-settings"));
  $("settings").close();
  toast("Saved.");
  if (saved && saved.name !== sensor) dispatchEvent(new CustomEvent("renamed", { detail: { fleet, sensor: saved.name } }));
  refresh();
}

$("settings-cancel").onclick = () => $("settings").close();
