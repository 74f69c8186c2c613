"""The times at which a history is given: evenly spaced, except where the period has changed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

_SLACK_SLOTS = 0.01
"""A time that was rounded for printing still names its slot."""


class Clock(NamedTuple):
    """From `start_s` until the next clock's, slot k begins at `origin_s + k * period_s`."""

    start_s: float
    origin_s: float
    period_s: float

    def first_slot(self, time_s: float) -> int:
        return math.ceil((time_s - self.origin_s) / self.period_s - _SLACK_SLOTS)

    def last_slot(self, time_s: float) -> int:
        return math.floor((time_s - self.origin_s) / self.period_s + _SLACK_SLOTS)

    def time_s(self, slot: int) -> float:
        return self.origin_s + slot * self.period_s

    def stride(self, step_s: float | None) -> int:
        return max(1, round((step_s or 0) / self.period_s))


class Piece(NamedTuple):
    clock: Clock
    slots: range


@dataclass(frozen=True)
class Grid:
    pieces: Sequence[Piece]

    @classmethod
    def over(cls, clocks: Sequence[Clock], start_s: float, end_s: float, step_s: float | None) -> Self:
        """A step apart, with both ends included. There is none before the first clock starts."""
        pieces = []
        for clock, following in zip(clocks, [*clocks[1:], None], strict=True):
            first, stride = clock.first_slot(start_s), clock.stride(step_s)
            first += max(0, -((first - clock.first_slot(clock.start_s)) // stride)) * stride
            stop = min(
                clock.last_slot(end_s) + 1, clock.first_slot(following.start_s) if following else 2**62
            )
            pieces.append(Piece(clock, range(first, stop, stride)))
        return cls([piece for piece in pieces if piece.slots])

    def __len__(self) -> int:
        return sum(len(piece.slots) for piece in self.pieces)

    def split(self, count: int) -> tuple["Grid", "Grid"]:
        """The first `count` times, and the rest."""
        head, rest = [], []
        for clock, slots in self.pieces:
            head.append(Piece(clock, slots[:count]))
            rest.append(Piece(clock, slots[count:]))
            count -= len(slots[:count])
        return _without_empty(head), _without_empty(rest)


def _without_empty(pieces: Iterable[Piece]) -> Grid:
    return Grid([piece for piece in pieces if piece.slots])
