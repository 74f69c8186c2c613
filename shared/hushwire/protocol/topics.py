"""Every MQTT topic, built and parsed here. Topics are short because each message pays for its own.

    hw/@NUMBER/u/AGENT/f      up     frames; the answer to a hello gives the number
    hw/HOME/u/AGENT           up     hello, goodbye and the last will
    hw/FLEET/v/AGENT/SENSOR   up     a plain number, from a device with no agent
    hw/FLEET/s/WINDOW         up     sums, shared by the fleet; the window is in hexadecimal
    hw/FLEET/c                down   the announcement, retained
    hw/FLEET/b                down   the bulletin of a sums fleet, retained
    hw/HOME/n/AGENT           down   notices
    hw/HOME/a/AGENT           down   acknowledgements

HOME is the first fleet in an agent's config. It keeps apart agents of one name that serve different fleets.

Republishing, which is optional, has longer ones. All are retained.

    PREFIX/estimates/FLEET/SENSOR                   an estimate as JSON
    PREFIX/availability/FLEET/SENSOR                whether it has a value
    PREFIX/status/INSTANCE                          whether the instance lives; its last will
    DISCOVERY/sensor/hushwire-FLEET/SENSOR/config   for Home Assistant

A `+` in place of a name gives the matching subscription.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from hushwire.config import NAME_PATTERN
from hushwire.errors import MalformedPacket
from hushwire.protocol.limits import FILTERS_PER_CONNECTION

_NAME = re.compile(NAME_PATTERN)
_NUMBER = re.compile(r"@[0-9]{1,12}")
_WINDOW = re.compile(r"-?[0-9a-f]{1,12}")


def frames(number: int, agent: str) -> str:
    return f"hw/@{number}/u/{agent}/f"


def plain(fleet: str, agent: str, sensor: str) -> str:
    return f"hw/{fleet}/v/{agent}/{sensor}"


def by_sensor(fleet: str) -> str:
    """Plain numbers, and the events of 0.1 agents, which the service hears only to ask for an upgrade."""
    return f"hw/{fleet}/+/+/+"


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


def fitted(filters: Iterable[str], room: int = FILTERS_PER_CONNECTION) -> list[str]:
    """At most `room` filters that match all that these do, if a `+` for the fleet can achieve that.

    The commonest kinds are widened first. The subscriber must ignore what it hears of other fleets.
    """
    exact = list(filters)
    if len(exact) <= room:
        return exact
    kinds: defaultdict[str, list[str]] = defaultdict(list)
    for topic in exact:
        root, _, rest = topic.split("/", 2)
        kinds[f"{root}/+/{rest}"].append(topic)
    excess, wide = len(exact) - room, []
    for kind in sorted(kinds, key=lambda kind: (-len(kinds[kind]), kind)):
        if excess > 0:
            excess -= len(kinds.pop(kind)) - 1
            wide.append(kind)
    if excess > 0:
        return exact
    # A broker may deliver a message once for each filter that matches it.
    return [topic for topic in chain(wide, *kinds.values()) if not any(_covers(kind, topic) for kind in wide)]


def _covers(wide: str, topic: str) -> bool:
    levels, others = wide.split("/"), topic.split("/")
    alike = (level in ("+", other) for level, other in zip(levels, others, strict=True))
    return wide != topic and len(levels) == len(others) and all(alike)


class FramesTopic(NamedTuple):
    number: int
    agent: str


class PlainTopic(NamedTuple):
    fleet: str
    agent: str
    sensor: str


class Wire1Topic(NamedTuple):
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


Uplink = FramesTopic | PlainTopic | Wire1Topic | PresenceTopic | SumsTopic


def parse_uplink(topic: str) -> Uplink | None:
    """Split a topic that sensors publish on; None for any other. Names are checked by `checked_name`."""
    match topic.split("/"):
        case ["hw", number, "u", agent, "f"] if _NUMBER.fullmatch(number):
            return FramesTopic(int(number[1:]), agent)
        case ["hw", fleet, "v", agent, sensor]:
            return PlainTopic(fleet, agent, sensor)
        case ["hw", fleet, "u", agent, sensor]:
            return Wire1Topic(fleet, agent, sensor)
        case ["hw", fleet, "s", window]:
            return SumsTopic(fleet, int(window, 16) if _WINDOW.fullmatch(window) else None)
        case ["hw", fleet, "u", agent]:
            return PresenceTopic(fleet, agent)
    return None


def fleet_of(topic: str) -> str:
    """The second level of one of our own topics, and otherwise nothing."""
    root, _, rest = topic.partition("/")
    return rest.partition("/")[0] if root == "hw" else ""


def estimate(prefix: str, fleet: str, sensor: str) -> str:
    return f"{prefix}/estimates/{fleet}/{sensor}"


def availability(prefix: str, fleet: str, sensor: str) -> str:
    return f"{prefix}/availability/{fleet}/{sensor}"


def status(prefix: str, instance: str) -> str:
    return f"{prefix}/status/{instance}"


def discovery(prefix: str, fleet: str, sensor: str, component: str = "sensor") -> str:
    return f"{prefix}/{component}/{_discovery_ids(fleet, sensor)}/config"


def alarm_discovery(prefix: str, fleet: str, sensor: str) -> str:
    """No escaped name ends in a lone `_` and a letter, so this is no other entity's topic."""
    return f"{prefix}/binary_sensor/{_discovery_ids(fleet, sensor)}_alarm/config"


def _discovery_ids(fleet: str, sensor: str) -> str:
    """Home Assistant allows no dot in an id. The escape is escaped too, so that ids stay distinct."""
    return f"hushwire-{fleet}/{sensor}".replace("_", "__").replace(".", "_-")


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
