"""Which of a sensor's readings are sent, and what each message promises about the silence after it."""

import math
from typing import Any

from hushwire.errors import InputError
from hushwire.protocol import forecast, rounds
from hushwire.settings import FleetSettings
from hushwire.threshold import learn
from hushwire.threshold.channels import MAX_SENSORS
from hushwire_agent.events.error_buffer import UNREST_GAIN, ErrorBuffer, calm_slots
from hushwire_agent.events.restraint import Restraint
from hushwire_agent.forecasters.base import Forecaster
from hushwire_agent.forecasters.constant import Constant
from hushwire_agent.forecasters.history import History
from hushwire_agent.forecasters.ridge import Ridge

_REVIEW_READINGS, _SETTLED_REVIEW_READINGS, _SETTLED_READINGS = 16, 64, 256
_FEWEST_ERRORS = 8


class Trigger:
    """One sensor's side of events mode.

    A reading that is the threshold or more away from the forecast is always sent, and one equal to it never.
    Between the two, an error that is likely to persist is sent early (`ErrorBuffer.haste`).
    """

    def __init__(self, settings: FleetSettings) -> None:
        self._history = History()
        self._forecaster = _forecaster(self._history, settings)
        self._buffer = ErrorBuffer(settings.buffer)
        self._restraint = Restraint(self._history, settings.budget)
        self._bulletin: rounds.Bulletin | None = None
        self._fleet_threshold: float | None = None
        self._answered: int | None = None
        self._forecast = forecast.Forecast(0.0, 0.0, (0.0,))
        self._silence: list[float] = []
        self._limit = self._haste = 0.0
        self._summed_slot: int | None = None
        self._value, self._unrest = math.nan, 1.0
        self._ask_slot, self._was_wild = math.inf, False
        self._next_review = 0
        self._readings = self._changes = self._crossings = 0
        self.configure(settings)

    def configure(self, settings: FleetSettings) -> None:
        self._settings = settings
        if not ((chosen := _forecaster(self._history, settings)).renews and self._forecaster.renews):
            self._forecaster = chosen
            chosen.learn(0)
        self._buffer.size, self._restraint.budget = settings.buffer, settings.budget
        self._restraint.wild &= settings.channel == "budget"
        self._set_limit()

    def hear(self, bulletin: bytes) -> None:
        """Take the service's bulletin. A narrower threshold applies at once, a wider one with a message."""
        self._bulletin = heard = rounds.decode_bulletin(bulletin)
        self._fleet_threshold, self._restraint.spare = heard.threshold, heard.spare
        asked = heard.urgent and heard.epoch != self._answered
        self._ask_slot = heard.deadline_slot - heard.window_slots // 2 if asked else math.inf
        self._set_limit()

    def observe(self, slot: int, value: float, force: bool, missed: int | None = 0) -> bytes | None:
        """Take a finite reading, and return the body of its event if it is to be sent.

        `missed` counts the slots since the last reading that had none. It is None for the first.
        """
        history, silence = self._history, self._silence
        unbroken = missed == 0 and history.count > 0
        if missed:
            history.skip(missed)
        self._readings += 1
        history.add(value)
        if history.count >= self._next_review:
            self._review()
        silent, limit = len(silence), self._limit
        error = value - self._forecast.at(silent + 1) if unbroken else 0.0
        if value != self._value if self._forecaster.renews else error:
            self._changes += 1
        self._value, size = value, abs(error)
        if haste := self._haste:
            surprise = abs(error - silence[-1]) if silent else size
            self._unrest += UNREST_GAIN * ((surprise / limit if surprise < limit else 1.0) - self._unrest)
            size *= math.sqrt(1.0 + haste * (silent + calm_slots(self._unrest)))
        crossed = size >= limit and error != 0.0
        if unbroken and not (crossed or force or (slot >= self._ask_slot and self._in_time(slot))):
            silence.append(error)
            return None
        self._crossings += crossed
        self._buffer.add(silence, error)
        return self._renew(value, silence if unbroken else [])

    def summary(self, slot: int) -> bytes | None:
        """The answer to the open round, once, if it is time for one to ride on the event just sent."""
        heard = self._bulletin
        if self._summed_slot is None:
            self._summed_slot = slot
        if heard is None or heard.epoch == self._answered or slot < heard.deadline_slot - heard.window_slots:
            return None
        readings, waited = self._readings, slot - heard.deadline_slot + heard.window_slots
        reference, demand = self._buffer.demand(
            readings, waited, self._threshold(), self._settings.silence_slots, self._forecaster.renews
        )
        counts = self._crossings, self._changes
        shares = [rounds.FULL_SHARE * min(count, readings) // max(readings, 1) for count in counts]
        local = self._local_threshold(heard.sensors, waited) if self._settings.rule == "average" else None
        missed = max(slot - self._summed_slot - readings, 0)
        self._answered, self._ask_slot, self._summed_slot = heard.epoch, math.inf, slot
        self._readings = self._changes = self._crossings = 0
        # One that has just rejoined the fleet still has its wild readings in this summary.
        flags, self._was_wild = (self._was_wild, self._restraint.rough()), self._restraint.wild
        answer = rounds.Summary(heard.epoch, readings, missed, reference, shares + demand, *flags, local)
        return rounds.encode_summary(answer)

    def state(self) -> dict[str, Any]:
        """What is worth keeping across a restart, ready for JSON."""
        return {
            "threshold": self._fleet_threshold,
            "persistence": self._buffer.persistence,
        } | self._forecaster.state()

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a saved `state`, or raise `InputError` and change nothing."""
        try:
            persistence = float(state["persistence"])
            threshold = None if state["threshold"] is None else float(state["threshold"])
            if not (0 <= persistence <= 1 and 0 <= (threshold or 0) < math.inf):
                raise ValueError("a number is out of range")
            self._forecaster.restore(state)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the saved state of a trigger cannot be read: {error!r}") from None
        self._buffer.persistence = persistence
        if self._bulletin is None:
            self._fleet_threshold = threshold

    def _in_time(self, slot: int) -> bool:
        """Whether an urgent round is still open. It gets one reading at most."""
        self._ask_slot = math.inf
        return self._bulletin is not None and slot <= self._bulletin.deadline_slot

    def _renew(self, value: float, silence: list[float]) -> bytes:
        if self._fleet_threshold is None or (self._settings.channel == "budget" and not self._capped()):
            self._restraint.spend(len(self._silence) + 1, self._fleet_threshold)
            if self._restraint.wild:
                self._was_wild = True
                self._next_review = min(self._next_review, self._history.count + _REVIEW_READINGS)
        threshold = forecast.representable(self._threshold())
        body = self._forecaster.forecast(value, threshold, silence, self._forecast.threshold)
        self._forecast, self._silence = forecast.decode(body), []
        self._limit = threshold
        return body

    def _review(self) -> None:
        """All the learning, in batches, so that most readings cost only a comparison."""
        count = self._history.count
        alone = (wild := self._restraint.wild) or self._fleet_threshold is None
        if alone or count < _SETTLED_READINGS:
            self._next_review = count + (_REVIEW_READINGS if count >= _REVIEW_READINGS else 1)
        else:
            self._next_review = count + _SETTLED_REVIEW_READINGS
        if alone:
            self._restraint.review(self._fleet_threshold)
            if wild and not self._restraint.wild:
                self._forecaster = _forecaster(self._history, self._settings)
        self._forecaster.learn(self._threshold())
        if self._forecaster.renews:
            self._buffer.measure(self._limit)
        self._set_limit()

    def _set_limit(self) -> None:
        self._limit = min(self._threshold(), self._forecast.threshold)
        self._haste = self._buffer.haste if self._forecaster.renews and not self._capped() else 0.0

    def _threshold(self) -> float:
        """The threshold that the next message will name."""
        threshold = self._fleet_threshold
        if threshold is None or self._restraint.wild:
            threshold = max(self._restraint.threshold, threshold or 0)
        cap = self._settings.max_error
        return threshold if cap is None else min(threshold, cap)

    def _capped(self) -> bool:
        """Whether the largest error holds the fleet's threshold down, so that there is nothing to spare."""
        cap = self._settings.max_error
        return (
            cap is not None and self._threshold() >= forecast.representable(cap) and not self._restraint.wild
        )

    def _local_threshold(self, sensors: int, waited: int) -> float | None:
        """The threshold that this sensor's own buffer gives for the fleet's channel."""
        settings, errors = self._settings, self._buffer.last(self._history.count, waited)
        if len(errors) < _FEWEST_ERRORS:
            return None
        sensors = min(max(sensors, 1), MAX_SENSORS)
        budget = settings.budget if settings.channel == "budget" else None
        return learn(errors, sensors=sensors, capacity=settings.capacity, budget=budget)


def _forecaster(history: History, settings: FleetSettings) -> Forecaster:
    if settings.forecast == "learned" and settings.channel == "budget":
        return Ridge(history)
    return Constant(history, settings)
