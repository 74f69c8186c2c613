"""Turning the sensors that Linux offers into lines of a config."""

import json
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from hushwire.errors import InputError
from hushwire_agent.sources import Hwmon, Thermal, discover

_LONGEST_NAME = 64


class Survey(NamedTuple):
    units: dict[str, str]
    """By fleet: there is one for each quantity."""
    lines: list[str]


def survey(agent: str, sysfs: Path) -> Survey:
    """A sensor is named for its agent and the options that select it, so a second survey agrees."""
    found = discover(sysfs)
    if not found:
        raise InputError(
            f"Linux offers no 1-Wire, hwmon, IIO or thermal sensor in {sysfs}. Check the wiring, and that "
            "the driver is loaded: on a Pi, by a dtoverlay line in /boot/firmware/config.txt and a reboot"
        )
    # The kernel shows each thermal zone again as a hwmon chip.
    zones = {(each.config.type or "").replace("-", "_") for each in found if isinstance(each.config, Thermal)}
    units, lines = {}, {}
    for _, config, quantity, unit in found:
        if isinstance(config, Hwmon) and config.name in zones:
            continue
        options = config.model_dump(mode="json", exclude_defaults=True)
        selectors = [value for key, value in options.items() if key != "sysfs"]
        name = _name("-".join([agent, *(selectors or [config.kind])]))
        if name in lines or len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 9]}-{zlib.crc32(repr([agent, selectors]).encode()):08x}"
        units[fleet := _name(quantity)] = unit or ""
        pairs = assignments({"fleet": fleet, "kind": config.kind} | options)
        lines[name] = f"{name} = {{ {', '.join(pairs)} }}"
    return Survey(units, list(lines.values()))


def assignments(values: dict[str, Any]) -> list[str]:
    """TOML for the values that are set. JSON spells strings and numbers as TOML does."""
    return [
        f"{key} = {json.dumps(value, ensure_ascii=False, default=str)}"
        for key, value in values.items()
        if value is not None
    ]


def _name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")
