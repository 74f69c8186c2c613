// What to do while there is no fleet, or no sensor in it.

import { $, show, write } from "./page.js";
import { fleetPath } from "./rest.js";

export function showWelcome(fleet, needsToken) {
  const name = fleet?.name ?? "greenhouse";
  const command = [
    `curl -X PUT ${new URL(fleetPath(name), document.baseURI)}`,
    ...(needsToken ? [`-H "Authorization: Bearer $HUSHWIRE_API_TOKEN"`] : []),
    `-d '{"period_s": 1, "unit": "°C", "budget": 0.1}'`,
  ];
  const config = [
    `fleet = "${name}"`,
    `broker.host = "127.0.0.1"  # the MQTT broker that this service uses`,
    "",
    "[sensors.first]",
    `kind = "synthetic"  # or "w1" for a DS18B20`,
  ];
  $("welcome-fleet").hidden = Boolean(fleet);
  write($("welcome-command"), command.join(" \\\n  "));
  write($("welcome-config"), config.join("\n"));
  show("welcome");
}
