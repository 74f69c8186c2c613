"""Threshold rounds."""

import struct
from dataclasses import dataclass, replace
from typing import Any

from hushwire.errors import MalformedPacket
from hushwire.settings import FleetSettings


@dataclass(frozen=True, slots=True)
class Round:
    epoch: int
    opened_slot: int
    deadline_slot: int
    closed_slot: int | None = None
    threshold: float | None = None
    expected: int = 0
    answers: int = 0
    late: int = 0
    wild: tuple[str, ...] = ()


class Rounds:
    def __init__(self, settings: FleetSettings, saved: dict[str, Any] | None) -> None:
        self._settings = settings
        self._epoch: int = saved["epoch"] if saved else 0
        self.threshold: float | None = saved["threshold"] if saved else None
        self._round: Round | None = None
        self._answers: dict[str, float] = {}
        self._changed: list[Round] = []
        self._next_slot = 0

    def configure(self, settings: FleetSettings) -> None:
        self._settings = settings

    def open(self, slot: int, length_slots: int | None = None) -> None:
        if self._round is None:
            self._epoch += 1
            self._round = Round(self._epoch, slot, slot)
        self._round = replace(self._round, deadline_slot=slot + (length_slots or 100))
        self._changed.append(self._round)

    def answer(self, sensor: str, summary: bytes, slot: int) -> None:
        if len(summary) != 12:
            raise MalformedPacket("a summary has the wrong length")
        self._answers[sensor] = struct.unpack(">Id", summary)[1]

    def tick(self, slot: int, present: int, messages: int) -> list[Round]:
        if self._round is None and present and slot >= self._next_slot:
            self.open(slot)
        if self._round is not None and slot >= self._round.deadline_slot:
            answers, self._answers = self._answers, {}
            if answers:
                self.threshold = sum(answers.values()) / len(answers)
            self._changed.append(
                replace(
                    self._round,
                    closed_slot=slot,
                    threshold=self.threshold,
                    expected=present,
                    answers=len(answers),
                )
            )
            self._round, self._next_slot = None, slot + 200
        changed, self._changed = self._changed, []
        return changed

    def bulletin(self) -> bytes:
        return struct.pack(">Id", self._epoch, -1 if self.threshold is None else self.threshold)

    def state(self) -> dict[str, Any]:
        return {"epoch": self._epoch, "threshold": self.threshold}
