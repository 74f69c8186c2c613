"""Moving readings, and the sensors that take them, when the service sets the agent's clock."""

import math
from collections.abc import Mapping

from hushwire_agent.core.membership import Membership
from hushwire_agent.core.outbox import Entry, Kind, Outbox
from hushwire_agent.core.slot_clock import SlotClock

LONGEST_STEP_BACK_S = 5.0
"""After a small step back of the clock the agent waits for it; after a larger one it starts afresh."""
LEAST_STEP_S = 2.0
"""Readings stay where they are if the service's clock steps by less than this, or than a period."""
STEP_BACK_MARGIN_SLOTS = 0.5
"""Slots may be read again only if the service doubts the old clock, and a jump includes the agent's drift."""


def set_clock(
    clock: SlotClock,
    fleets: Mapping[str, Membership],
    outbox: Outbox,
    *,
    time_s: float,
    clock_id: int,
    asked_at: float,
    now: float,
) -> None:
    """Take the time from the answer to a hello that left at `asked_at`."""
    was_guess, has_stepped, doubt_s = not clock.synchronised, clock_id != clock.id, clock.doubt_s(now)
    jump_s, clock.id = clock.synchronise(time_s, asked_at, now), clock_id

    before_s = clock.steps_s
    clock.steps_s += jump_s if has_stepped and not was_guess else 0

    def step_slots(period_s: float) -> int:
        """The sum is rounded and not each step, so steps that cancel leave a reading where it was."""
        margin_s = STEP_BACK_MARGIN_SLOTS * period_s if jump_s < 0 else 0
        is_large = has_stepped and abs(jump_s) - doubt_s > max(period_s, LEAST_STEP_S) + margin_s
        return round(clock.steps_s / period_s) - round(before_s / period_s) if is_large else 0

    for fleet in fleets.values():
        period_s = fleet.announcement.settings.period_s if fleet.announcement else math.inf
        if was_guess:
            fleet.correct_guess(_whole_slots(jump_s, period_s), jump_s)
        elif slots := step_slots(period_s):
            fleet.shift(slots)
        elif -jump_s > max(2 * period_s, LONGEST_STEP_BACK_S):
            fleet.restart(clock.time_s(now))
        elif has_stepped and abs(jump_s) > period_s:  # a half-read window belongs to another time
            for summing in fleet.sums.values():
                summing.forget_slots()
        # A repeated reading would stand twice, or its forecast would seem older than the one before.
        if has_stepped and not was_guess and (step_slots(period_s) or jump_s < -doubt_s):
            for sensor in fleet.events.values():
                sensor.speak_next()
    if was_guess:
        _place(outbox, fleets, jump_s, clock.time_s(now))
    elif has_stepped:
        outbox.shift(lambda entry: step_slots(entry.channel.period_s))
        # Each period rounds the step in its own way. Moving them again could hide earlier readings.
        for entry in outbox.entries.values():
            if _reaches_new_period(entry, fleets.get(entry.channel.fleet), 0):
                outbox.unplace(entry)


def _place(outbox: Outbox, fleets: Mapping[str, Membership], jump_s: float, time_s: float) -> None:
    """Move this boot's readings from the guessed clock to the true one.

    Those of an earlier boot that never met the service stay a guess, but cannot be later than this boot.
    """
    earlier = [
        e for e in outbox.entries.values() if e.unplaced and not e.pinned and e.key < outbox.first_new_key
    ]
    own = [e for e in outbox.entries.values() if e.key >= outbox.first_new_key]
    booted_s = min([time_s, *((e.last_slot - e.slots) * e.channel.period_s + jump_s for e in own)])
    excess_s = max([0, *(_last_read_s(e) - booted_s for e in earlier)])
    shifts = {  # by each channel's last entry
        e.channel: _shift(e, fleets.get(e.channel.fleet), _whole_slots(jump_s, e.channel.period_s))
        for e in own
    }

    def placed(entry: Entry) -> tuple[int, bool]:
        if entry.key >= outbox.first_new_key:
            return entry.last_slot + shifts[entry.channel], False
        return entry.last_slot - _whole_slots(excess_s, entry.channel.period_s), True

    outbox.revise(placed)


def _last_read_s(entry: Entry) -> float:
    """A stop has the number of the slot after the last reading."""
    return (entry.last_slot - (entry.kind == Kind.STOP)) * entry.channel.period_s


def _shift(last: Entry, fleet: Membership | None, slots: int) -> int:
    """Readings at a period that has since changed must end before those at the new one begin."""
    return slots - _reaches_new_period(last, fleet, slots)


def _reaches_new_period(entry: Entry, fleet: Membership | None, slots: int) -> bool:
    period_s = entry.channel.period_s
    if fleet and fleet.announcement and fleet.announcement.settings.period_s != period_s:
        return (entry.last_slot + slots) * period_s >= fleet.announcement.time_s(fleet.first_slot)
    return False


def _whole_slots(jump_s: float, period_s: float) -> int:
    """Rounded upwards, so as to stay clear of the last boot's slots."""
    return math.ceil(jump_s / period_s - 0.05)
