"""The promises of events mode, checked against what really happened."""

import math
from collections import Counter, defaultdict

from hushwire_fusion.query import history
from hushwire_fusion.records import Member
from hushwire_testbed.simulation.device import Device, Taken
from hushwire_testbed.simulation.server import Server


class Broken(AssertionError):
    """A promise did not hold."""


def check_delivery(server: Server, device: Device) -> Counter[str]:
    """Every event is stored once, as it was made, unless a power cut or a full buffer took it."""
    stored: Counter[tuple[int, int]] = Counter()
    for member in _members(server, device):
        for event in server.events(member):
            key = event.boot, event.seq
            stored[key] += 1
            sensor, made = device.chosen[key]
            if stored[key] > 1:
                raise Broken(f"{sensor}: stored twice: {event}")
            if (sensor, made.kind, made.body) != (member.name, event.kind, event.body):
                raise Broken(f"{sensor}: {made} was stored as {event}")
    missing = device.chosen.keys() - stored.keys()
    if lost := missing - device.forfeited:
        raise Broken(f"lost: {device.chosen[min(lost)]}")
    return Counter({"events stored": len(stored), "events forfeited": len(missing)})


def check_bounds(server: Server, device: Device, skew_s: float) -> Counter[str]:
    """Every confirmed point is within its bound of a reading that was taken within `skew_s` of its slot."""
    settings, confirmed = server.schedule.settings, 0
    for member in _members(server, device):
        taken: defaultdict[int, list[Taken]] = defaultdict(list)
        for reading in device.taken[member.name]:
            taken[reading.slot].append(reading)
        slots = range(math.floor(server.schedule.position(server.now)))
        for point in history.history(server.events(member), slots, settings.stale_slots):
            if point.confirmed and point.value is not None:
                confirmed += 1
                if not any(
                    point.bound is not None
                    and abs(reading.value - point.value) <= point.bound
                    and abs(reading.time_s - point.slot * settings.period_s) <= skew_s
                    for reading in taken[point.slot]
                ):
                    raise Broken(f"{member.name}: {point} does not bound {taken[point.slot]}")
    return Counter({"confirmed points": confirmed})


def check_states(server: Server, device: Device, allowed: set[str]) -> None:
    members = _members(server, device)
    slot = math.floor(server.schedule.position(server.now))
    for member in members:
        latest = next((event for event in reversed(server.events(member)) if event.slot <= slot + 2), None)
        point = history.live(latest, slot, server.schedule.settings.stale_slots, online=member.online)
        if point.state not in allowed:
            raise Broken(f"{member.name} should be {' or '.join(sorted(allowed))}: {point}")
    if len(members) < len(device.sensors) and "offline" not in allowed:
        raise Broken(f"{device.name} never enrolled")


def _members(server: Server, device: Device) -> list[Member]:
    return [member for member in server.members.values() if member.agent == device.name]
