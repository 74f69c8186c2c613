"""The promises of sums mode, checked on closed windows against the true readings. Nothing is solved."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement, permutations

import numpy as np

from hushwire.protocol.sums import SUM_PRECISION, decode_sums
from hushwire_fusion import weights
from hushwire_fusion.records import WallClock
from hushwire_fusion.series import slot_us
from hushwire_testbed.simulation.probe import Probe
from hushwire_testbed.simulation.promises import Broken
from hushwire_testbed.simulation.server import EPOCH_S, Stored


def check_times(stored: Stored, probes: Sequence[Probe], skew_s: float) -> int:
    """Each sum weighs readings from within a period and `skew_s` of its window, by that window's clock.

    The window has two slots, and a failed read is replaced by the other. Counts the sums.
    """
    period_s, rows = stored.settings.period_s, weights.table(2)
    for job, stint in stored.jobs:
        start_s = 2 * job.window * period_s - (stint.offset_s - EPOCH_S)
        pairs: list[tuple[float, float]] = []
        for probe in probes:
            near = _values(probe, start_s - period_s - skew_s, start_s + 2 * period_s + skew_s)
            pairs += combinations_with_replacement(near, 2)
        possible = np.reshape(pairs, (-1, 2)) @ rows.T
        for total in decode_sums(job.payloads):
            if not (abs(possible - total) <= SUM_PRECISION * abs(total)).any():
                raise Broken(f"the window from {start_s:.1f} s holds a sum from another time: {total}")
    return sum(job.packets for job, _ in stored.jobs)


def check_whole(
    stored: Stored, probes: Sequence[Probe], clock: WallClock, since_s: float, until_s: float
) -> int:
    """Each window that begins between these true times has closed once, with every sensor's sum. Counts them.

    Each sum weighs that window's readings, with the rows that the solver is told of.
    """
    period_s, error_s = stored.settings.period_s, clock.offset_s - EPOCH_S
    windows = range(*(math.ceil((time_s + error_s) / (2 * period_s)) for time_s in (since_s, until_s)))
    for window in windows:
        start_s = 2 * window * period_s - error_s
        jobs = [job for job, stint in stored.jobs if (job.window, stint.clock) == (window, clock.id)]
        slots_us = [slot_us(round(EPOCH_S / period_s) + 2 * window + k, period_s) for k in range(2)]
        readings = [
            _first_reads(probe, slots_us, start_s - period_s / 2, start_s + 1.5 * period_s)
            for probe in probes
        ]
        counts = [(job.packets, job.expected) for job in jobs]
        if counts != [(len(probes), len(probes))] or set(map(len, readings)) != {2}:
            raise Broken(f"the window from {start_s:.1f} s is not whole: {counts} sums of {readings}")
        found, rows = np.sort(decode_sums(jobs[0].payloads)), np.repeat(jobs[0].rows, jobs[0].counts, axis=0)
        possible = np.sort((np.array(list(permutations(rows))) * readings).sum(axis=2))
        if not (abs(possible - found) <= SUM_PRECISION * abs(found)).all(axis=1).any():
            raise Broken(f"the window from {start_s:.1f} s has the wrong sums: {found} of {readings}")
    return len(windows)


def _first_reads(probe: Probe, slots_us: Sequence[int], since_s: float, until_s: float) -> list[float]:
    """A clock that is corrected can repeat a slot, whose first reading counts."""
    firsts = {probe.taken[value].slot_us: value for value in reversed(_values(probe, since_s, until_s))}
    return [firsts[at_us] for at_us in slots_us if at_us in firsts]


def _values(probe: Probe, since_s: float, until_s: float) -> list[float]:
    return [reading.value for reading in probe.taken.values() if since_s <= reading.time_s <= until_s]
