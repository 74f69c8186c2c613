"""Threshold rounds: ask every sensor for a summary, and publish one threshold.

A round is always open while sensors are present, so one bulletin closes the last and announces the next.
Rounds start short and lengthen, and summaries ride on events that are sent anyway. A round is cut short when
spending runs away or stalls or, on the collision channel, when the number of sensors changes; a stock of
spare rounds limits how often. Only a first round, an operator's and a stalled one make sensors speak.
While a round is open, the budget's brake may move the threshold that the last one gave.
"""

import heapq
import math
import sys
from dataclasses import dataclass, field, replace
from typing import Any

from hushwire.protocol import forecast
from hushwire.protocol.rounds import EPOCHS, Bulletin, decode_summary, encode_bulletin
from hushwire.settings import HEARTBEAT_EVENTS, FleetSettings
from hushwire_fusion.events.budget import Budget
from hushwire_fusion.events.demand import Tally
from hushwire_fusion.records import Round

MAX_WILD_NAMES = 100

_ROUND_SPANS, _ROUND_SLOTS = 4, 250
_FIRST_ROUND_SLOTS = 30, 100
_OPERATOR_ROUND_S, _HURRIED_ROUND_S, _FEWEST_SLOTS = 3, 0.25, 4
_SPARE_ROUNDS, _SPARE_ROUND_SPANS = 12, 8
_SHORTEST_PER_SPAN, _HURRIED_PER_SPAN = 5, 20  # rounds
_NOTABLE_CHANGE = 0.05  # of the number of sensors
_BRAKE_STEP = 1.25
_HURRIED_COST = 3  # messages for each sensor
_LONGEST_SLOTS = 2**31
_WIDEST = sys.float_info.max


@dataclass(slots=True)
class _Answers:
    timely: set[str] = field(default_factory=set)
    late: set[str] = field(default_factory=set)
    wild: set[str] = field(default_factory=set)
    local_thresholds: list[float] = field(default_factory=list)
    missed: int = 0
    tally: Tally = field(default_factory=Tally)


class Rounds:
    """One fleet's rounds. `saved` is an earlier `state()`."""

    def __init__(self, settings: FleetSettings, saved: dict[str, Any] | None) -> None:
        self.threshold: float | None = saved["threshold"] if saved else None
        self._settings = settings
        self._budget = Budget(settings, saved and saved["ledger"])
        self._round = Round(*saved["round"]) if saved and saved["round"] else None
        self._bulletin = Bulletin(*saved["bulletin"] if saved else (0, 0, 0, 0, None))
        self._answers = _Answers()
        self._changed: dict[int, Round] = {}
        self._slot: int | None = None
        self._messages: int | None = None if saved else 0
        self._present = self._bulletin.sensors
        self._spare_rounds = float(_SPARE_ROUNDS)
        self._hurried_at: int | None = None  # the count of messages when the open round was cut short
        self._reconfigured = False
        self._spare_share = 0.0
        self._last_slots = 0
        self._span_slots = _span_slots(settings)

    def state(self) -> dict[str, Any]:
        """Everything but the open round's answers, ready for JSON."""
        opened = self._round
        return {
            "threshold": self.threshold,
            "ledger": self._budget.state(),
            "round": opened and [opened.epoch, opened.opened_slot, opened.deadline_slot],
            "bulletin": list(self._bulletin),
        }

    def bulletin(self) -> bytes:
        """The message to retain for agents; empty before the first round."""
        latest = self._bulletin._replace(threshold=self.threshold)
        return encode_bulletin(latest) if latest.epoch else b""

    def configure(self, settings: FleetSettings) -> None:
        """A change that bears on the threshold starts the learning afresh, with a short round."""
        bearing = {"budget", "max_error", "channel", "capacity", "forecast", "rule"}
        if any(getattr(settings, key) != getattr(self._settings, key) for key in bearing):
            self._budget, self._reconfigured = Budget(settings), True
        self._settings, self._span_slots = settings, _span_slots(settings)

    def open(self, slot: int, length_slots: int | None = None) -> None:
        """Ask every sensor for an answer now. An open round is hastened, or closed if it has answers."""
        length = min(max(length_slots or self._slots(_OPERATOR_ROUND_S), 1), _LONGEST_SLOTS)
        self._ask(slot, length, window_slots=length, urgent=True)

    def answer(self, sensor: str, summary: bytes, slot: int) -> None:
        """Take a summary, or raise `MalformedPacket`. A sensor's second one in a round is ignored."""
        answer, answers = decode_summary(summary), self._answers
        timely = self._round is not None and answer.epoch == self._round.epoch % EPOCHS
        names = answers.timely if timely else answers.late
        if sensor in names:
            return
        names.add(sensor)
        if answer.wild:
            answers.wild.add(sensor)
        if answer.local is not None and timely:
            answers.local_thresholds.append(answer.local)
        answers.missed += answer.missed
        if answer.readings:
            answers.tally.add(answer)

    def tick(self, slot: int, present: int, messages: int) -> list[Round]:
        """Move on to `slot`, and return the rounds that changed.

        `present` includes sensors whose reads are failing, and `messages` is all that sensors have ever sent.
        """
        elapsed = 1 if self._slot is None else min(max(slot - self._slot, 0), self._span_slots)
        if present:
            sent = 0 if self._messages is None else max(messages - self._messages, 0)
            self._budget.book(elapsed, present, sent)
            self._messages = messages
        self._slot, self._present = slot, present
        refill = elapsed / (_SPARE_ROUND_SPANS * self._span_slots)
        self._spare_rounds = min(self._spare_rounds + refill, _SPARE_ROUNDS)
        if self._round and (slot >= self._round.deadline_slot or self._heard_enough()):
            self._close(self._round, slot)
        if present:
            self._schedule(slot)
            self._follow_brake()
        changed, self._changed = list(self._changed.values()), {}
        return changed

    def _slots(self, seconds: float) -> int:
        return max(math.ceil(seconds / self._settings.period_s), _FEWEST_SLOTS)

    def _next_slots(self) -> int:
        """Twice the last round's length, since what a short round has shown is not to be trusted for long."""
        longest = max(_ROUND_SPANS * self._span_slots, _ROUND_SLOTS)
        return min(max(2 * self._last_slots, self._span_slots // _SHORTEST_PER_SPAN, _FEWEST_SLOTS), longest)

    def _on_budget(self) -> bool:
        return self._settings.channel == "budget" and self._settings.rule == "pooled"

    def _heard_enough(self) -> bool:
        """All have answered; or a hurried round has cost a few messages a sensor, so the busy ones have."""
        answers = len(self._answers.timely)
        cost = 0 if self._hurried_at is None else (self._messages or 0) - self._hurried_at
        return answers > 0 and (answers >= self._present or cost > _HURRIED_COST * self._present)

    def _schedule(self, slot: int) -> None:
        if self._reconfigured or (self._round is None and self.threshold is None):
            shortest, longest = _FIRST_ROUND_SLOTS
            # Rounds that nobody answers grow longer, so that they do not fill the downlink and the store.
            unanswered = self._next_slots() if self.threshold is None else 0
            length = max(min(self._span_slots // 2, longest), shortest, unanswered)
            self._answers, self._reconfigured = _Answers(timely=self._answers.timely), False
            self._ask(slot, length, window_slots=length // 2, urgent=True)
        elif self._round is None:
            length = self._next_slots()
            self._ask(slot, length, window_slots=min(self._settings.silence_slots, length // 2), urgent=False)
            self._hurried_at = None
        elif self._hurried_at is None and self._spare_rounds >= 1 and self._overtaken():
            self._spare_rounds, self._hurried_at = self._spare_rounds - 1, self._messages or 0
            length = max(self._slots(_HURRIED_ROUND_S), self._span_slots // _HURRIED_PER_SPAN)
            self._ask(slot, length, window_slots=length, urgent=self._idle())

    def _overtaken(self) -> bool:
        """Whether events have left the threshold behind, and no short round is under way."""
        settings, sensors = self._settings, self._bulletin.sensors
        if self._bulletin.urgent:
            return False
        if settings.channel == "collision":
            return abs(self._present - sensors) > _NOTABLE_CHANGE * sensors
        alarmed = self._on_budget() and self._budget.alarmed() and self.threshold != self._capped(_WIDEST)
        return alarmed or self._idle()

    def _idle(self) -> bool:
        return self._on_budget() and bool(self.threshold) and self._budget.idle()

    def _follow_brake(self) -> None:
        """In steps, since each costs a message to every agent."""
        braked, old = self._budget.threshold(), self.threshold
        if not (braked and old and self._round) or old / _BRAKE_STEP < braked < old * _BRAKE_STEP:
            return
        self.threshold = self._capped(braked)
        if self.threshold != old:
            self._changed[self._round.epoch] = self._round = replace(self._round, threshold=self.threshold)

    def _capped(self, threshold: float) -> float:
        cap = self._settings.max_error
        return forecast.representable(min(threshold, _WIDEST if cap is None else cap))

    def _ask(self, slot: int, length_slots: int, *, window_slots: int, urgent: bool) -> None:
        if self._round and self._answers.timely:
            self._close(self._round, slot)
        opened = self._round or Round(self._bulletin.epoch + 1, slot, slot)
        self._round = replace(opened, deadline_slot=slot + length_slots, expected=self._present)
        self._changed[opened.epoch] = self._round
        asked = opened.epoch, slot + length_slots, window_slots, self._present
        self._bulletin = Bulletin(*asked, self.threshold, urgent, self._spare_share)

    def _close(self, opened: Round, slot: int) -> None:
        answers, self._answers, self._round = self._answers, _Answers(), None
        self._last_slots = slot - opened.opened_slot
        threshold = self._decide(answers)
        if threshold is not None:
            self.threshold = self._capped(threshold)
        unwanted = self._budget.unwanted() if self.threshold == 0 else 0.0
        self._spare_share = min(unwanted / max(len(answers.wild), 1), 1.0)
        self._changed[opened.epoch] = replace(
            opened,
            closed_slot=slot,
            threshold=self.threshold,
            expected=max(self._present, len(answers.timely)),
            answers=len(answers.timely),
            late=len(answers.late),
            wild=tuple(heapq.nsmallest(MAX_WILD_NAMES, answers.wild)),
        )

    def _decide(self, answers: _Answers) -> float | None:
        """The new threshold, or None to keep the old."""
        settings, budget = self._settings, self._budget
        if settings.rule == "average":
            count = len(answers.local_thresholds)
            return sum(local / count for local in answers.local_thresholds) if count else None
        # When most sensors have gone wild it is the world that has changed, and none is to blame.
        new_regime = answers.tally.mostly_wild(self._present)
        recent = answers.tally.demand(everyone=new_regime or settings.channel == "collision")
        budget.close_round(recent, answers.missed, new_regime=new_regime)
        if settings.channel == "collision" and budget.lasting.readings and self._present:
            return budget.lasting.for_collisions(self._present, settings.capacity)
        if settings.channel == "budget" and budget.lasting.readings:
            budget.plan(recent, self._next_slots())
        return budget.threshold()


def _span_slots(settings: FleetSettings) -> int:
    """The time in which a sensor earns the messages of one default heartbeat."""
    return math.ceil(HEARTBEAT_EVENTS / settings.budget)
