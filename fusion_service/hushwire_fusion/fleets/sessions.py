"""What the service knows of one agent between its hellos: its channels, and the frames to acknowledge.

Only the enrolment is stored. The store drops repeats, so a lost acknowledgement costs no more than a resend.
"""

from typing import NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol.frames import SEQUENCE_NUMBERS
from hushwire_fusion.records import Enrolment

MOST_RANGES = 100


class Channel(NamedTuple):
    fleet: str
    sensor: str
    period_s: float
    past: bool


class Session:
    """`number` is that of the fleet which keeps the enrolment, and is in the topic of the agent's frames."""

    def __init__(self, number: int, enrolment: Enrolment) -> None:
        self.number, self.enrolment = number, enrolment
        self._channels = [
            Channel(group.fleet, sensor, group.period_s, group.past) if group.period_s else None
            for group in enrolment.groups
            for sensor in group.sensors
        ]
        self._ranges: list[tuple[int, int]] = []

    @property
    def has_frames(self) -> bool:
        return bool(self._ranges)

    def channel(self, index: int) -> Channel:
        if index < len(self._channels) and (channel := self._channels[index]):
            return channel
        raise MalformedPacket("a frame names a channel that its hello did not, or gave no period for")

    def note(self, seq: int) -> None:
        if self._ranges:
            first, count = self._ranges[-1]
            if (first + count) % SEQUENCE_NUMBERS == seq and count < SEQUENCE_NUMBERS // 4:
                self._ranges[-1] = first, count + 1
                return
        self._ranges = [*self._ranges[1 - MOST_RANGES :], (seq, 1)]

    def take_stored(self) -> list[tuple[int, int]]:
        """The first number and the length of each range of frames since the last call."""
        ranges, self._ranges = self._ranges, []
        return ranges
