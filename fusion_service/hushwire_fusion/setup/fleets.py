"""Setting up an agent's fleets through the REST interface of the service on this machine."""

import json
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any

from hushwire.config import secret
from hushwire.errors import InputError
from hushwire.settings import FleetSettings
from hushwire_fusion.config import HttpConfig

PATIENCE_S = 60.0
"""A service that was started a moment ago takes a while on a Pi."""


def ensure(http: HttpConfig, fleets: Mapping[str, FleetSettings], say: Callable[[str], None]) -> None:
    """Set up those that are missing. One that exists is left as it is, and must have the same unit."""
    present = {name: _request(http, name, say) for name in fleets}
    for name, fleet in present.items():
        unit, own_unit = fleet and fleet["settings"]["unit"], fleets[name].unit
        if unit and own_unit and unit != own_unit:
            raise InputError(
                f"the fleet {name} is in {unit}, and this agent reads {own_unit}. "
                "Give its sensors a `scale` or another `fleet` in its config, and change --fleet to match"
            )
    for name, settings in fleets.items():
        if not present[name]:
            _request(http, name, say, settings.model_dump_json(exclude_unset=True).encode())
            say(f"set up the fleet {name} ({settings.unit or 'no unit'}), read every {settings.period_s:g} s")
            continue
        if present[name]["retired"]:
            _request(http, name, say, json.dumps(present[name]["settings"]).encode())
            say(f"brought back the retired fleet {name}")
        if (period_s := present[name]["settings"]["period_s"]) != settings.period_s:
            say(f"the fleet {name} exists, and is still read every {period_s:g} s, not {settings.period_s:g}")


def _request(http: HttpConfig, fleet: str, say: Callable[[str], None], body: bytes | None = None) -> Any:
    """PUT the body, or else GET. None if there is no such fleet."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http.host, http.host)
    origin = f"http://[{host}]:{http.port}" if ":" in host else f"http://{host}:{http.port}"
    headers = {"Content-Type": "application/json"}
    if token := secret(http.token_file, "HUSHWIRE_API_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    method = "PUT" if body else "GET"
    request = urllib.request.Request(f"{origin}/v1/fleets/{fleet}", body, headers, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline, has_waited = time.monotonic() + PATIENCE_S, False
    while True:
        try:
            with opener.open(request, timeout=PATIENCE_S) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code == 404 and body is None:
                return None
            answer = error.read().decode(errors="replace")
            raise InputError(f"the service refuses the fleet {fleet}: {answer}") from None
        except urllib.error.URLError as error:
            if time.monotonic() > deadline:
                raise InputError(
                    f"no service answers at {origin} ({error.reason}); see `journalctl -u hushwire-fusion`"
                ) from None
            if not has_waited:
                say(f"waiting for the service at {origin}")
            has_waited = True
            time.sleep(0.2)
