"""The promises of events mode, checked against what really happened."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hushwire_agent.core.data_plan import Allowance
from hushwire_fusion.query.live import Point
from hushwire_fusion.query.stored import stored_points
from hushwire_fusion.series import slots_us
from hushwire_testbed.simulation.device import Device
from hushwire_testbed.simulation.network import Bill
from hushwire_testbed.simulation.probe import Probe, Taken
from hushwire_testbed.simulation.server import EPOCH_S, Server, Stored

DELIVERY_S = 0.2
"""On a calm link a reading's frame has been committed by then."""


class Broken(AssertionError):
    """A promise did not hold."""


def check_history(server: Server, device: Device, skew_s: float) -> Counter[str]:
    """Every reading is in history once, bit for bit, within a period and `skew_s` of its time.

    One that a wrong clock timed is unconfirmed. It may be hidden by another, or also stand at its true time.
    A slot shows one reading, so where the agent's slots were renumbered, one may hide its neighbour.
    """
    tally: Counter[str] = Counter()
    for probe in device.event_probes:
        stored = server.fleets[probe.fleet]
        shown = _shown(stored, probe, server.now, skew_s)
        missing = probe.taken.keys() - {reading.value for reading in shown.values()}
        tally["readings in history"] += len(probe.taken) - len(missing)
        for value in sorted(missing):
            reading, (time_us, is_guess) = probe.taken[value], stored.place_of(probe.name, value)
            if is_guess:
                tally["readings of unknown time, hidden by others"] += 1
            elif reading.time_s >= reading.boot.forfeit_from_s:
                tally["readings forfeited to a crash or a power cut"] += 1
            elif value in device.dropped:
                tally["readings forfeited to a full buffer"] += 1
            elif time_us in shown and shown[time_us].numbering != reading.numbering:
                _check_time(stored, probe, reading, time_us, skew_s)
                tally["readings that share a slot with the next or the last"] += 1
            else:
                raise Broken(f"{probe.name}: {reading} was lost")
    return tally


def check_live(server: Server, device: Device, true_s: float, calm_since_s: float) -> int:
    """Wherever a frame has come since the last fault, the live value bounds the reading. Counts those."""
    checked = 0
    for probe in device.event_probes:
        stored, reading = server.fleets[probe.fleet], probe.last
        row = stored.latest_run(probe.name, server.now)
        if not (row and reading and row.sent_us / 1e6 - EPOCH_S > calm_since_s):
            continue
        is_present = reading.slot_us <= server.now * 1e6 < reading.slot_us + row.period_s * 1e6
        if is_present and reading.slot_us >= row.last_us and true_s - reading.time_s > DELIVERY_S:
            estimate = stored.estimate(probe.name, server.now)
            if estimate["value"] is not None and estimate["bound"] is not None:
                checked += 1
                if abs(estimate["value"] - reading.value) > estimate["bound"]:
                    raise Broken(f"the live value {estimate} does not bound {reading}")
    return checked


def check_states(server: Server, device: Device, allowed: set[str]) -> None:
    for probe in device.event_probes:
        estimate = server.fleets[probe.fleet].estimate(probe.name, server.now)
        if estimate["state"] not in allowed:
            raise Broken(f"{probe.name} should be {' or '.join(sorted(allowed))}: {estimate}")


def check_plan(bill: Bill, plan: Allowance) -> float:
    """No span of the plan's length costs more than the plan. Returns the fullest span's share of it."""
    times_s, wire_bytes, messages = np.array(sorted(bill.charges)).T
    total = np.cumsum([0, *(wire_bytes if plan.in_bytes else messages)])
    spent = total[np.searchsorted(times_s, times_s + plan.span_s, side="right")] - total[:-1]
    if spent.max() > plan.amount:
        raise Broken(
            f"the plan of {plan} was exceeded: {spent.max():.0f} from {times_s[spent.argmax()]:.1f} s"
        )
    return float(spent.max() / plan.amount)


def check_budget(frames: int, allowance: float, sensors: int) -> None:
    """A budget is a share in the long run, and each sensor starts with a grant."""
    if frames > 1.1 * allowance + 50 * sensors:
        raise Broken(f"over budget: {frames} frames from {sensors} sensors, which earned {allowance:.0f}")


def _shown(stored: Stored, probe: Probe, now: float, skew_s: float) -> dict[int, Taken]:
    """History's values by their times. All must be readings, so a loss can only show as a gap."""
    shown: dict[int, Taken] = {}
    once: set[float] = set()
    for time_us, point in _points(stored, probe.name, now):
        if point.value is None:
            continue
        reading = probe.taken.get(point.value)
        if reading is None or point.state != "measured" or point.bound:
            raise Broken(f"{probe.name}: {point} at {time_us} µs was never read")
        if point.confirmed or not stored.has_stepped:
            if point.value in once:
                raise Broken(f"{probe.name}: {reading} is in history twice")
            once.add(point.value)
        if point.confirmed:
            if not reading.boot.met_service:
                raise Broken(f"{probe.name}: {point} is confirmed, but its time is a guess")
            _check_time(stored, probe, reading, time_us, skew_s)
        shown[time_us] = reading
    return shown


def _check_time(stored: Stored, probe: Probe, reading: Taken, time_us: int, skew_s: float) -> None:
    late_s = time_us / 1e6 - EPOCH_S - reading.time_s
    if abs(late_s) > (1 + stored.has_stepped) * max(stored.periods_s) + skew_s:
        raise Broken(f"{probe.name}: {reading} is {late_s:.1f} s from its time in history")


def _points(stored: Stored, sensor: str, now: float) -> Iterator[tuple[int, Point]]:
    """At every slot of the run, and wherever else something is stored."""
    found = stored.series(sensor)
    grids = [slots_us(np.arange(int(EPOCH_S / each), int(now / each)), each) for each in stored.periods_s]
    times_us = np.unique(np.concatenate([found.time_us, *grids]))
    return zip(times_us.tolist(), stored_points(times_us, found.at(times_us), stored.settings), strict=True)
