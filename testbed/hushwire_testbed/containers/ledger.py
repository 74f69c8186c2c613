"""An agent's own account of what it read and sent, which reaches the testbed by another route.

The agent prints one JSON array a line, and the engine keeps them through every kill and cut:

    ["start"]                       a new process
    ["read", SLOT, SENSOR, VALUE]
    ["sent", SLOT, COUNT]           messages of any kind, handed to the link
    ["moved", SLOTS]                the process's slots so far were guessed, and are out by this many
"""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TextIO

from hushwire.protocol.frames import Message
from hushwire_agent.core.agent import Agent


class LedgerWriter:
    """Writes the ledger of an agent with one fleet. `watch` comes first, and `channel` is the loop's."""

    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._guessed_first_slot: int | None = None

    def watch(self, agent: Agent) -> None:
        self._clock, self._fleet = agent.clock, agent.fleets[agent.home]
        self._print("start")

    def read(self, slot: int, sensor: str, value: float) -> None:
        self._follow_clock()
        self._print("read", slot, sensor, value)

    def channel(self, messages: list[Message]) -> list[Message]:
        self._follow_clock()
        if messages and (slot := self._fleet.slot_at(self._clock.time_s(time.monotonic()))) is not None:
            self._print("sent", slot, len(messages))
        return messages

    def _follow_clock(self) -> None:
        if self._clock.synchronised and self._guessed_first_slot is not None:
            self._print("moved", self._fleet.first_slot - self._guessed_first_slot)
        is_guess = self._fleet.announcement is not None and not self._clock.synchronised
        self._guessed_first_slot = self._fleet.first_slot if is_guess else None

    def _print(self, *entry: object) -> None:
        self._out.write(json.dumps(entry) + "\n")
        self._out.flush()


@dataclass
class Ledger:
    """The readings by sensor and slot, and the messages sent in each slot.

    `at_risk` has the slots that a sensor read in the last `crash_slots` of a process that has ended.
    """

    crash_slots: int
    readings: defaultdict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    at_risk: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    sent: Counter[int] = field(default_factory=Counter)

    def add(self, lines: Iterable[str], slots: range) -> None:
        """Take one agent's lines, as far as they are about `slots`."""
        processes = _by_process(lines)
        for entries in processes:
            has_ended = entries is not processes[-1]
            last_slot = max((slot for _, slot, *_ in entries), default=0)
            for kind, slot, *rest in entries:
                if slot not in slots:
                    continue
                if kind == "sent":
                    self.sent[slot] += rest[0]
                    continue
                self.readings[rest[0]].setdefault(slot, rest[1])  # an agent ignores a slot read twice
                if has_ended and slot > last_slot - self.crash_slots:
                    self.at_risk[rest[0]].add(slot)


def _by_process(lines: Iterable[str]) -> list[list[list[Any]]]:
    """Each process's entries, in their true slots."""
    processes: list[list[list[Any]]] = [[]]
    for entry in map(json.loads, lines):
        match entry:
            case ["start"]:
                processes.append([])
            case ["moved", shift]:
                for guessed in processes[-1]:
                    guessed[1] += shift
            case _:
                processes[-1].append(entry)
    return processes
