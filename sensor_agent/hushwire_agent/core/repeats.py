"""Frames that carry an alarm, which are published again as they are until the service acknowledges them."""

from collections.abc import Sequence
from typing import NamedTuple

from hushwire.protocol.frames import is_stored

WAIT_S = (2.0, 60.0)
"""The wait before a repeat doubles, from the first to the second."""
MOST_FRAMES = 8
"""The readings of an older one are still in the outbox, and go with its next backlog."""


class _Pending(NamedTuple):
    payload: bytes
    sent_at: float
    wait_s: float


class Repeats:
    """`now` is monotonic seconds."""

    def __init__(self) -> None:
        self.pending: dict[int, _Pending] = {}

    def add(self, seq: int, payload: bytes, now: float) -> None:
        self.pending = dict([*self.pending.items(), (seq, _Pending(payload, now, WAIT_S[0]))][-MOST_FRAMES:])

    def acknowledge(self, stored: Sequence[tuple[int, int]]) -> None:
        self.pending = {seq: frame for seq, frame in self.pending.items() if not is_stored(seq, stored)}

    def take_due(self, now: float) -> list[bytes]:
        due = {seq: frame for seq, frame in self.pending.items() if now >= frame.sent_at + frame.wait_s}
        for seq, frame in due.items():
            self.pending[seq] = _Pending(frame.payload, now, min(2 * frame.wait_s, WAIT_S[1]))
        return [frame.payload for frame in due.values()]
