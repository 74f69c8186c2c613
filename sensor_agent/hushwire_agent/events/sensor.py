"""One sensor in events mode: which slots have readings and which are gaps, and when a frame is due."""

import math
from collections.abc import Sequence

from hushwire.alarms import LASTING_FAULT_SLOTS, Limits
from hushwire.protocol.forecast import Forecast
from hushwire.protocol.rounds import Decision
from hushwire.protocol.runs import Run
from hushwire.settings import FleetSettings
from hushwire_agent.events.trigger import Trigger

LONGEST_GAP_SLOTS = 256
"""Slots that a stalled agent skipped are failed reads, up to so many. More are left out altogether."""


class EventsSensor:
    """The one owner of the sensor's slots. It is `due` from when it needs a frame until `renew`."""

    def __init__(self, settings: FleetSettings) -> None:
        self.trigger = Trigger(settings)
        self.due = False
        self.least_heartbeat_slots = 0
        """What the data plan can pay for."""
        self.defers_recovery = False
        """While the plan is short, the end of a fault waits for the next frame."""
        self.read_slot: int | None = None
        self._heartbeat_slots = settings.silence_slots
        self._value = math.nan
        self._failures = 0
        """Slots since the last good reading."""
        self._withheld = 0
        """The last of those that the outbox does not have yet."""
        self._silent_slots = math.inf
        self._faulted = self._may_repeat = False

    def configure(self, settings: FleetSettings) -> None:
        self.trigger.configure(settings)
        self._heartbeat_slots, self._silent_slots = settings.silence_slots, math.inf

    def set_limits(self, own: Limits) -> None:
        """A path that was drawn for other limits is renewed with the next reading."""
        if own != self.trigger.watch.own:
            self.trigger.watch.set_own(own)
            self._silent_slots = math.inf

    def hear(self, decision: Decision) -> None:
        self.trigger.hear(decision)
        if decision.asking:
            self._silent_slots = math.inf

    def observe(self, slot: int, value: float | None) -> Sequence[float]:
        """Take a slot's reading, or None for a failed read. A slot that was read before is ignored.

        Returns the values to keep, which end at this slot, with NaN for a gap.
        """
        skipped = 0 if self.read_slot is None else slot - self.read_slot - 1
        if skipped < 0:
            return ()
        self.read_slot = slot
        self._failures += skipped
        self._withheld = self._withheld + skipped if skipped <= LONGEST_GAP_SLOTS else 0
        self._silent_slots += skipped + 1
        heartbeat = self._silent_slots >= max(self._heartbeat_slots, self.least_heartbeat_slots)
        if value is None:
            self._failures += 1
            self._withheld += 1
            if self._failures < LASTING_FAULT_SLOTS and not (heartbeat or self._faulted):
                return ()
            self.due |= heartbeat or not self._faulted or self._failures == LASTING_FAULT_SLOTS
            self._faulted = self._may_repeat = True
            return self.flush()
        has_recovered = self._faulted and not self.defers_recovery
        self.trigger.watch.defers_end = self.defers_recovery
        self.due |= self.trigger.observe(value, self._failures) or heartbeat or has_recovered
        self._value, self._failures, self._may_repeat = value, 0, True
        return (*self.flush(), value) if self._withheld else (value,)

    def flush(self) -> Sequence[float]:
        """The gaps that end at `read_slot` and have not been returned yet."""
        withheld, self._withheld = self._withheld, 0
        return [math.nan] * withheld

    def renew(self, run: Run) -> Forecast | None:
        """The forecast to send with the sensor's newest run, unless that ends in a fault."""
        caused, self.due, self._silent_slots = self.due, False, self._withheld
        self._faulted = run.ends_in_gap
        if self._faulted:
            return None
        forecast = self.trigger.renew(run.last_reading, run.rounding, caused=caused)
        if self.least_heartbeat_slots > self._heartbeat_slots:
            return forecast._replace(heartbeat_slots=self.least_heartbeat_slots)
        return forecast

    def renew_unsent(self) -> None:
        """Go on as if a frame had left, so that a sensor with no link learns from errors of usual size."""
        caused, self.due = self.due, False
        self._faulted &= self._failures > 0
        if self.trigger.age and not self._faulted:
            self.trigger.renew(self._value, 0.0, caused=caused)
        self._silent_slots = self._withheld

    def last_kept(self) -> tuple[int, float] | None:
        """The slot and value that `observe` last returned, if they may be sent again."""
        if self.read_slot is None or not self._may_repeat:
            return None
        return self.read_slot - self._withheld, self._value if self._failures == self._withheld else math.nan

    def speak_next(self) -> None:
        """Send the next reading, and never repeat the last."""
        self._silent_slots, self._may_repeat = math.inf, False

    def shift(self, slots: int) -> None:
        """Renumber the slots seen so far."""
        if self.read_slot is not None:
            self.read_slot += slots

    def forget_slots(self) -> None:
        self.read_slot, self._withheld, self._silent_slots = None, 0, math.inf
        self._may_repeat = False
