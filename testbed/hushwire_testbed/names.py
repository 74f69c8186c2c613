"""Names and units for fleets and sensors, made from a file's headings."""

import re
from collections.abc import Iterable


def safe_names(headings: Iterable[str]) -> list[str]:
    """All different, and fit for a topic on any broker or a bare TOML key."""
    names: dict[str, None] = {}
    for number, heading in enumerate(headings, 1):
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", heading).strip("_-")[:48] or "sensor"
        while name in names:
            name += f"-{number}"
        names[name] = None
    return list(names)


def safe_unit(unit: str) -> str:
    """As much of it as a fleet's settings take."""
    return unit[:32] if unit.isprintable() else ""
