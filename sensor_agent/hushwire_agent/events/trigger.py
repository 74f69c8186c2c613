"""Which of a sensor's readings call for a frame, and what each frame promises about the silence after it."""

import math
from typing import Any

from hushwire.errors import InputError
from hushwire.protocol import decimals, rounds
from hushwire.protocol.forecast import Forecast, Limit, bends_for, has_level, value_at
from hushwire.settings import FleetSettings
from hushwire.threshold import Learner
from hushwire.threshold.bucket import Bucket
from hushwire.threshold.channels import MAX_SENSORS
from hushwire_agent.events.domain import Domain
from hushwire_agent.events.error_buffer import UNREST_GAIN, ErrorBuffer, silence_ahead
from hushwire_agent.events.limits import LimitWatch
from hushwire_agent.forecasters.base import Forecaster
from hushwire_agent.forecasters.constant import Constant
from hushwire_agent.forecasters.history import LARGEST, History
from hushwire_agent.forecasters.ridge import Ridge

RESERVE_BUDGETS = 2.5
"""A sensor earns this many times the budget. One that is loud for good costs its fleet no more."""
RESERVE_MESSAGES = 500
"""Enough for a violent event of some hundred slots, at the fleet's own threshold."""
DEBT_MESSAGES = 10
"""Each debt of this size makes the sensor's own share e times smaller."""

PLAN_BUFFERS = 10
"""A plan's threshold is learned from so many buffers of errors, since one that follows day and night wastes
frames on the nights."""

REVIEW_READINGS = 64
"""Learning is done in batches, so that most readings cost only a comparison. A young sensor's are shorter."""
SUMMARY_MESSAGES = 8
"""A summary is ready after so many messages, a heartbeat's readings, or half of all readings so far."""


class Trigger:
    """A reading that is the threshold or more away from the forecast always calls for a frame, and one equal
    to it never. Between the two, an error that is likely to persist calls early (`ErrorBuffer.haste`).
    """

    def __init__(self, settings: FleetSettings) -> None:
        self.plan_share: float | None = None
        """The share of its readings that the data plan lets this sensor turn into frames."""
        self._history, self._domain = History(), Domain(settings)
        self.watch = LimitWatch(settings)
        self._forecaster = _forecaster(self._history, settings)
        self._buffer = ErrorBuffer(settings.buffer)
        self._reserve = Bucket(RESERVE_MESSAGES, RESERVE_MESSAGES)
        self._learner: Learner | None = None
        self._decision = rounds.Decision()
        self._path: list[float] = []
        self._threshold = self._rounding = self._haste = self._error = 0.0
        self.age = self._next_review = 0
        self._value, self._unrest = math.nan, 1.0
        self._begin_summary()
        self.configure(settings)

    def configure(self, settings: FleetSettings) -> None:
        self._settings, self._buffer.size, self._learner = settings, settings.buffer, None
        self._earning = RESERVE_BUDGETS * settings.budget if settings.channel == "budget" else 1.0
        self._domain.configure(settings)
        self.watch.configure(settings)
        if not ((chosen := _forecaster(self._history, settings)).renews and self._forecaster.renews):
            self._forecaster = chosen
            chosen.learn(0)

    def hear(self, decision: rounds.Decision) -> None:
        """It applies from the next frame on."""
        self._asked |= decision.asking
        self._decision = decision if decision.threshold is not None else self._decision

    def observe(self, value: float, missed: int = 0) -> bool:
        """Take a finite reading that follows `missed` slots with none. True if it calls for a frame."""
        history = self._history
        if missed:
            history.skip(missed)
        history.add(value)
        self._domain.add(value)
        if history.count >= self._next_review:
            self._review()
        self._readings += 1
        self._changes += value != self._value or not self._forecaster.renews
        self._value, self.age = value, self.age + missed + 1
        shown = value_at(self._path, self.age) if self._path else math.nan
        is_alarm = self.watch.is_set and self.watch.observe(value, shown, missed + 1)
        if not self._path:
            return True
        error, inherited = self._domain.error(value, shown), self._error
        if (size := abs(error)) <= self._rounding:
            error = size = 0.0
        elif size > LARGEST:
            error, size = math.copysign(LARGEST, error), LARGEST
        self._error = error
        self._buffer.add(error, inherited)
        threshold = self._threshold
        if haste := self._haste:
            surprise = abs(error - inherited)
            self._unrest += UNREST_GAIN * (
                (surprise / threshold if surprise < threshold else 1) - self._unrest
            )
            size *= math.sqrt(1.0 + haste * (self.age - 1 + silence_ahead(self._unrest)))
        if self._learner:
            self._learner.add(size)
        return is_alarm or (size >= threshold and error != 0.0)

    def renew(self, value: float, rounding: float, *, caused: bool) -> Forecast:
        """The forecast from the last reading, which the service will know as `value`, within `rounding`."""
        self._messages += caused
        self._reserve.add(self._earning * self.age - caused)
        threshold, limit = self._choose()
        threshold = max(decimals.rounded_down(threshold), rounding)
        domain, bends = self._domain, []
        if threshold and not domain.holds:
            changes = self._forecaster.forecast(value, threshold)
            lowest, highest = min(domain.lowest - value, 0), max(domain.highest - value, 0)
            if self.watch.is_set:
                least, most = self.watch.confine(value, changes, threshold)
                changes = changes or [0.0]
                if has_level(threshold, max(least, lowest), min(most, highest)):
                    lowest, highest = max(least, lowest), min(most, highest)
            bends = bends_for(changes, threshold, lowest, highest)
        forecast = Forecast(threshold, limit, bends)
        self._path, self._threshold, self._rounding = forecast.path(value), threshold, rounding
        self.age, self._error = 0, 0.0
        # Under `max_error` there is no message to spare for an error that is still allowed.
        self._haste = self._buffer.haste if self._forecaster.renews and limit != Limit.MAX_ERROR else 0.0
        return forecast

    def summary(self) -> rounds.Summary | None:
        """What the readings since the last summary say of other thresholds, if there are enough of them."""
        settings, readings = self._settings, min(self._readings, rounds.MOST_READINGS)
        enough = min(settings.silence_slots, self._history.count // 2)
        if not (len(self._buffer) and readings):
            return None
        if not (self._asked or readings >= enough or self._messages >= SUMMARY_MESSAGES):
            return None
        reference, crossings = self._buffer.demand(
            readings, self._threshold, settings.silence_slots, renewed=self._forecaster.renews
        )
        most = round(self._earning * readings + max(self._reserve_at_summary, 0))
        demand = [min(count, most, readings) for count in (self._changes, *crossings)]
        local = None
        if settings.rule == "average":
            local = self._own_threshold(settings.budget if settings.channel == "budget" else None)
        self._begin_summary()
        return rounds.Summary(readings, reference, demand, self._reserve.balance < 0, local)

    def state(self) -> dict[str, Any]:
        """What is worth keeping across a restart, ready for JSON."""
        own = {"threshold": self._decision.threshold, "persistence": self._buffer.persistence}
        return own | {"reserve": self._reserve.balance} | self._forecaster.state()

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a saved `state`, or raise `InputError` and change nothing."""
        try:
            persistence, reserve = float(state["persistence"]), float(state.get("reserve", RESERVE_MESSAGES))
            threshold = None if state["threshold"] is None else float(state["threshold"])
            if not (0 <= persistence <= 1 and 0 <= (threshold or 0) < math.inf and math.isfinite(reserve)):
                raise ValueError("a number is out of range")
            self._forecaster.restore(state)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the saved state of a trigger cannot be read: {error!r}") from None
        self._buffer.persistence, self._decision = persistence, rounds.Decision(threshold)
        self._reserve.balance = self._reserve_at_summary = reserve

    def _choose(self) -> tuple[float, Limit]:
        """The fleet's threshold, unless the reserve, `max_error` or the plan overrules it, in that order."""
        threshold, limit, cap = self._decision.threshold or 0.0, Limit.BUDGET, self._settings.max_error
        if self._reserve.balance < 0:
            own = self._own_threshold(self._earning * self._reserve.lean(DEBT_MESSAGES))
            threshold, limit = max((threshold, limit), (own, Limit.RESERVE), key=lambda choice: choice[0])
        if cap is not None and threshold >= decimals.rounded_down(cap):
            threshold, limit = cap, Limit.MAX_ERROR
        if self.plan_share is not None and (own := self._own_threshold(self.plan_share)) > threshold:
            threshold, limit = own, Limit.PLAN
        return threshold, limit

    def _own_threshold(self, share: float | None) -> float:
        """What the ring buffer gives for this share of the readings, or else for the collision channel."""
        if self._learner is None:  # most sensors never need one
            self._learner = Learner(self._settings.buffer * (1 if self.plan_share is None else PLAN_BUFFERS))
            for error in self._buffer.last(self._settings.buffer).tolist():
                self._learner.add(error)
        if share is None:
            sensors = min(max(self._decision.sensors, 2), MAX_SENSORS)
            return self._learner.threshold(sensors=sensors, capacity=self._settings.capacity)
        return self._learner.threshold(budget=min(share, 1.0))

    def _review(self) -> None:
        count = self._history.count
        self._next_review = count + min(max(count // 4, 1), REVIEW_READINGS)
        self._forecaster.learn(self._threshold)
        if self._forecaster.renews:
            self._buffer.measure(self._threshold)

    def _begin_summary(self) -> None:
        self._readings = self._changes = self._messages = 0
        self._reserve_at_summary, self._asked = self._reserve.balance, False


def _forecaster(history: History, settings: FleetSettings) -> Forecaster:
    if settings.forecast == "learned" and settings.channel == "budget":
        return Ridge(history)
    return Constant(history, settings)
