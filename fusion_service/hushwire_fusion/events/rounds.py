"""Threshold rounds: collect the sensors' summaries, and decide on one threshold.

A round is always open while sensors are present. It closes once it has as many summaries as there are
sensors, or at its deadline. Sensors summarise sooner when they are young or busy, so rounds are short just
when the threshold is in doubt. Only an operator's round, or one after new settings, makes sensors speak.
"""

import heapq
import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

from hushwire.protocol import decimals
from hushwire.protocol.rounds import Decision, Summary
from hushwire.settings import FleetSettings
from hushwire_fusion.events.budget import Budget
from hushwire_fusion.events.demand import Tally
from hushwire_fusion.records import Round

MAX_WILD_NAMES = 100
FIRST_ROUND_SLOTS = 16
"""Each round may last twice as long as the one before, up to `LONGEST_ROUND_HEARTBEATS`."""
LONGEST_ROUND_HEARTBEATS = 4
OPERATOR_ROUND_S = 3
OPERATOR_ROUND_SLOTS = 4
"""An operator's round lasts the longer of these two, unless it is given a length."""

_BEARING_ON_THRESHOLD = {"budget", "max_error", "channel", "capacity", "forecast", "rule", "kind"}


@dataclass(slots=True)
class _Answers:
    count: int = 0
    sensors: set[str] = field(default_factory=set)
    wild: set[str] = field(default_factory=set)
    tally: Tally = field(default_factory=Tally)


class Rounds:
    """One fleet's rounds. `saved` is an earlier `state()`."""

    def __init__(self, settings: FleetSettings, saved: dict[str, Any] | None) -> None:
        self.threshold: float | None = saved["threshold"] if saved else None
        self.budget = Budget(settings.budget, saved and saved["budget"])
        self._settings = settings
        self._epoch: int = saved["epoch"] if saved else 0
        self._round = Round(**saved["round"]) if saved and saved["round"] else None
        self._answers = _Answers()
        self._local_thresholds: dict[str, float] = {}
        self._changed: dict[int, Round] = {}
        self._present: Collection[str] = ()
        self._length_slots = FIRST_ROUND_SLOTS
        self._is_urgent = False
        self._news: Decision | None = None

    @property
    def decision(self) -> Decision:
        settings = self._settings
        needs_size = settings.rule == "average" and settings.channel == "collision"
        return Decision(self.threshold, len(self._present) * needs_size)

    def take_news(self) -> Decision | None:
        """A decision that every agent should hear now, without waiting to ask."""
        news, self._news = self._news, None
        return news

    def state(self) -> dict[str, Any]:
        """Everything but the open round's answers, ready for JSON."""
        opened = self._round and {
            key: value for key, value in asdict(self._round).items() if key != "wild" and value is not None
        }
        return {
            "threshold": self.threshold,
            "epoch": self._epoch,
            "round": opened,
            "budget": self.budget.state(),
        }

    def configure(self, settings: FleetSettings, slot: int) -> None:
        """A change that bears on the threshold starts the learning afresh, with a short round."""
        before, self._settings = self._settings, settings
        if any(getattr(settings, key) != getattr(before, key) for key in _BEARING_ON_THRESHOLD):
            self.budget, self._answers, self._local_thresholds = Budget(settings.budget), _Answers(), {}
            self.open(slot)

    def open(self, slot: int, length_slots: int | None = None) -> None:
        """Ask every sensor for a summary now. An open round is hastened, or closed if it has answers."""
        if self._round and self._answers.count:
            self._close(self._round, slot)
        usual = max(math.ceil(OPERATOR_ROUND_S / self._settings.period_s), OPERATOR_ROUND_SLOTS)
        self._open(slot, length_slots or usual)
        self._is_urgent, self._news = True, self.decision._replace(asking=True)

    def answer(self, sensor: str, summary: Summary) -> None:
        answers = self._answers
        answers.count += 1
        answers.sensors.add(sensor)
        answers.tally.add(summary)
        if summary.wild:
            answers.wild.add(sensor)
        if summary.local is not None:
            self._local_thresholds[sensor] = summary.local

    def tick(self, slot: int, present: Collection[str]) -> list[Round]:
        """Move on to `slot`, and return the rounds that changed."""
        self._present = present
        if opened := self._round:
            is_complete = self._answers.count >= max(len(present), 1) and slot != opened.opened_slot
            if is_complete or not opened.opened_slot <= slot < opened.deadline_slot:
                self._close(opened, slot)
        if present and self._round is None:
            self._open(slot, self._length_slots)
            longest = max(LONGEST_ROUND_HEARTBEATS * self._settings.silence_slots, FIRST_ROUND_SLOTS)
            self._length_slots = min(2 * self._length_slots, longest)
        changed, self._changed = list(self._changed.values()), {}
        return changed

    def _open(self, slot: int, length_slots: int) -> None:
        self._epoch += self._round is None
        opened = self._round or Round(self._epoch, slot, slot)
        opened = replace(opened, deadline_slot=slot + length_slots, expected=len(self._present))
        self._round = self._changed[self._epoch] = opened

    def _close(self, opened: Round, slot: int) -> None:
        answers, self._answers, self._round = self._answers, _Answers(), None
        if answers.count and (threshold := self._decide(answers)) is not None:
            cap = self._settings.max_error
            self.threshold = decimals.rounded_down(threshold if cap is None else min(threshold, cap))
        if self._is_urgent:
            self._is_urgent, self._news = False, self.decision
        self._changed[opened.epoch] = replace(
            opened,
            closed_slot=slot,
            threshold=self.threshold,
            expected=max(len(self._present), len(answers.sensors)),
            answers=len(answers.sensors),
            wild=tuple(heapq.nsmallest(MAX_WILD_NAMES, answers.wild)),
        )

    def _decide(self, answers: _Answers) -> float | None:
        settings = self._settings
        if settings.rule == "average":
            local = [value for sensor, value in self._local_thresholds.items() if sensor in self._present]
            return fmean(min(value, decimals.LARGEST_BOUND) for value in local) if local else None
        self.budget.learn(answers.tally.demand())
        if settings.channel == "collision":
            return self.budget.demand.for_collisions(len(self._present), settings.capacity)
        return self.budget.threshold(self.threshold)
