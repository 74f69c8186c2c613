"""Every MQTT topic, built and parsed here. Topics are short because each message pays for its own.

    hw/FLEET/u/AGENT/SENSOR   up     events
    hw/FLEET/u/AGENT          up     hello, goodbye and the last will
    hw/FLEET/s/WINDOW         up     sums, shared by the fleet; the window is in hexadecimal
    hw/FLEET/c                down   the announcement, retained
    hw/FLEET/b                down   the bulletin, retained
    hw/FLEET/n/AGENT          down   notices
    hw/FLEET/a/AGENT          down   acknowledgements

Republishing, which is optional, has longer ones. All are retained.

    PREFIX/estimates/FLEET/SENSOR                   an estimate as JSON
    PREFIX/availability/FLEET/SENSOR                whether it has a value
    PREFIX/status/INSTANCE                          whether the instance lives; its last will
    DISCOVERY/sensor/hushwire-FLEET/SENSOR/config   for Home Assistant

A `+` in place of a name gives the matching subscription.
"""

import re
from typing import NamedTuple

from hushwire.config import NAME_PATTERN
from hushwire.errors import MalformedPacket

_NAME = re.compile(NAME_PATTERN)
_WINDOW = re.compile(r"[0-9a-f]{1,12}")


def events(fleet: str, agent: str, sensor: str) -> str:
    return f"hw/{fleet}/u/{agent}/{sensor}"


def presence(fleet: str, agent: str) -> str:
    return f"hw/{fleet}/u/{agent}"


def sums(fleet: str, window: int | None) -> str:
    return f"hw/{fleet}/s/+" if window is None else f"hw/{fleet}/s/{window:x}"


def announcement(fleet: str) -> str:
    return f"hw/{fleet}/c"


def bulletin(fleet: str) -> str:
    return f"hw/{fleet}/b"


def notices(fleet: str, agent: str) -> str:
    return f"hw/{fleet}/n/{agent}"


def acks(fleet: str, agent: str) -> str:
    return f"hw/{fleet}/a/{agent}"


def downlink(fleet: str, agent: str) -> list[str]:
    """All that an agent subscribes to."""
    return [announcement(fleet), bulletin(fleet), notices(fleet, agent), acks(fleet, agent)]


class EventsTopic(NamedTuple):
    fleet: str
    agent: str
    sensor: str


class PresenceTopic(NamedTuple):
    fleet: str
    agent: str


class SumsTopic(NamedTuple):
    fleet: str
    window: int | None
    """None if the topic's last level is not a window's number."""


Uplink = EventsTopic | PresenceTopic | SumsTopic


def parse_uplink(topic: str) -> Uplink | None:
    """Split a topic that sensors publish on; None for any other. Names are checked by `checked_name`."""
    match topic.split("/"):
        case ["hw", fleet, "u", agent, sensor]:
            return EventsTopic(fleet, agent, sensor)
        case ["hw", fleet, "s", window]:
            return SumsTopic(fleet, int(window, 16) if _WINDOW.fullmatch(window) else None)
        case ["hw", fleet, "u", agent]:
            return PresenceTopic(fleet, agent)
    return None


def estimate(prefix: str, fleet: str, sensor: str) -> str:
    return f"{prefix}/estimates/{fleet}/{sensor}"


def availability(prefix: str, fleet: str, sensor: str) -> str:
    return f"{prefix}/availability/{fleet}/{sensor}"


def status(prefix: str, instance: str) -> str:
    return f"{prefix}/status/{instance}"


def discovery(prefix: str, fleet: str, sensor: str) -> str:
    """Home Assistant allows no dot in an id. The escape is escaped too, so that ids stay distinct."""
    ids = f"{fleet}/{sensor}".replace("_", "__").replace(".", "_-")
    return f"{prefix}/sensor/hushwire-{ids}/config"


def parse_estimate(prefix: str, topic: str) -> tuple[str, str] | None:
    """The fleet and sensor of an estimate's topic; None for any other."""
    names = topic.split("/")[-2:]
    if len(names) == 2 and all(map(_NAME.fullmatch, names)) and topic == estimate(prefix, *names):
        return names[0], names[1]
    return None


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise MalformedPacket(f"{name[:80]!r} is not a valid name")
    return name
