"""An agent's own account of what it read and chose to send, which reaches the testbed by another route.

The agent prints one JSON array a line, and the engine keeps them through every kill and cut:

    ["start"]                       a new process
    ["read", SLOT, SENSOR, VALUE]
    ["chose", SLOT, SENSOR]         this reading became an event
    ["sent", SLOT, COUNT]           messages of any kind, handed to the link
    ["moved", SLOTS]                the process's slots so far were guessed, and are out by this many
"""

import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TextIO

from hushwire.protocol.frames import READING, Message
from hushwire_agent.core.agent import Agent


class Witness:
    """Writes the ledger. `watch` comes first, and `channel` is the runner's."""

    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._guessed_first_slot: int | None = None

    def watch(self, agent: Agent) -> None:
        self._agent, self._known = agent, set(agent.outbox.entries)
        self._print("start")

    def read(self, slot: int, sensor: str, value: float) -> None:
        self._note("read", slot, sensor, value)

    def channel(self, messages: list[Message]) -> list[Message]:
        # No event can be acknowledged in the turn that makes it, so each is seen here.
        entries = self._agent.outbox.entries
        for key in entries.keys() - self._known:
            sensor, event = entries[key]
            if event.kind == READING:
                self._note("chose", event.slot, sensor)
        self._known = set(entries)
        if clock := self._agent.clock:
            self._follow_clock(clock.synchronised)
            if messages:
                self._print("sent", math.floor(clock.position(time.monotonic())), len(messages))
        return messages

    def _note(self, *entry: object) -> None:
        assert self._agent.clock
        self._follow_clock(self._agent.clock.synchronised)
        self._print(*entry)

    def _follow_clock(self, synchronised: bool) -> None:
        if synchronised and self._guessed_first_slot is not None:
            self._print("moved", self._agent.first_slot - self._guessed_first_slot)
        self._guessed_first_slot = None if synchronised else self._agent.first_slot

    def _print(self, *entry: object) -> None:
        self._out.write(json.dumps(entry) + "\n")
        self._out.flush()


@dataclass
class Ledger:
    """By sensor, the readings and the slots of those chosen; and the messages sent in each slot."""

    readings: defaultdict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    chosen: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    sent: Counter[int] = field(default_factory=Counter)

    def add(self, lines: Iterable[str], slots: range) -> None:
        """Take one agent's lines, as far as they are about `slots`."""
        for kind, slot, *rest in _placed(lines):
            if slot not in slots:
                continue
            if kind == "read":
                self.readings[rest[0]].setdefault(slot, rest[1])  # an agent ignores a slot read twice
            elif kind == "chose":
                self.chosen[rest[0]].add(slot)
            else:
                self.sent[slot] += rest[0]


def _placed(lines: Iterable[str]) -> list[list[Any]]:
    entries: list[list[Any]] = []
    started_at = 0
    for entry in map(json.loads, lines):
        match entry:
            case ["start"]:
                started_at = len(entries)
            case ["moved", shift]:
                for guessed in entries[started_at:]:
                    guessed[1] += shift
            case _:
                entries.append(entry)
    return entries
