"""Turning the sensors that Linux offers into lines of a config."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hushwire.errors import InputError
from hushwire_agent.config import AgentConfig
from hushwire_agent.sources import Found, Hwmon, SourceConfig, Thermal, discover

_LONGEST_NAME = 64
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


class Survey(NamedTuple):
    units: dict[str, str]
    """By fleet, and empty where it is not known. New sensors get a fleet for each quantity."""
    sensors: dict[str, dict[str, Any]]
    """The options of those that the config lacks, by name."""


def survey(agent: str, sysfs: Path, earlier: AgentConfig | None) -> Survey:
    """A sensor is named for its agent and the options that select it, so a second survey agrees."""
    found = offered(sysfs)
    if not (found or earlier):
        raise InputError(
            f"Linux offers no 1-Wire, hwmon, IIO or thermal sensor in {sysfs}. Check the wiring, and that "
            "the driver is loaded: on a Pi, by a dtoverlay line in /boot/firmware/config.txt and a reboot"
        )
    units, sensors = {}, {}
    for fleet, sources in earlier.fleets.items() if earlier else ():
        unscaled = (each for each in sources.values() if (each.scale, each.offset) == (1, 0))
        units[fleet] = next((each.unit or "" for each in selected(found, unscaled)), "")
    known = earlier.sensors if earlier else {}
    taken = selected(found, known.values())
    for _, config, quantity, unit in (each for each in found if each not in taken):
        selectors = list(_selectors(config).values())
        name = _name("-".join([agent, *(selectors or [config.kind])]))
        if name in sensors or name in known or len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 9]}-{zlib.crc32(repr([agent, selectors]).encode()):08x}"
        units[fleet := _name(quantity)] = unit or ""
        sensors[name] = {"fleet": fleet} | options(config)
    return Survey(units, sensors)


def offered(sysfs: Path) -> list[Found]:
    """Each sensor once. The kernel shows a thermal zone again as a hwmon chip."""
    found = discover(sysfs)
    zones = {(each.config.type or "").replace("-", "_") for each in found if isinstance(each.config, Thermal)}
    return [each for each in found if not (isinstance(each.config, Hwmon) and each.config.name in zones)]


def selected(found: list[Found], sources: Iterable[SourceConfig]) -> list[Found]:
    """Those that the sources read. A source that fits several reads none."""
    fitting = ([each for each in found if _fits(source, each)] for source in sources)
    return [fits[0] for fits in fitting if len(fits) == 1]


def options(source: SourceConfig) -> dict[str, Any]:
    return {"kind": source.kind} | source.model_dump(mode="json", exclude_defaults=True)


def assignments(values: Mapping[str, Any]) -> list[str]:
    """TOML for the values that are set."""
    return [
        f"{key if _BARE_KEY.fullmatch(key) else inline(key)} = {inline(value)}"
        for key, value in values.items()
        if value is not None
    ]


def inline(value: object) -> str:
    """JSON spells all but a table as TOML does."""
    if isinstance(value, Mapping):
        return f"{{ {', '.join(assignments(value))} }}"
    return json.dumps(value, ensure_ascii=False, default=str)


def _fits(source: SourceConfig, found: Found) -> bool:
    return source.kind == found.config.kind and all(
        getattr(source, key) in (None, value) for key, value in _selectors(found.config).items()
    )


def _selectors(source: SourceConfig) -> dict[str, Any]:
    return source.model_dump(exclude_defaults=True, exclude={"sysfs"})


def _name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")
