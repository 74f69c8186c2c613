"""What the service knows of one agent between its hellos: its channels, and the frames to acknowledge.

Only the enrolment is stored. The store drops repeats, so a lost acknowledgement costs no more than a resend.
"""

from typing import NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol.frames import SEQUENCE_NUMBERS
from hushwire_fusion.records import Enrolment

MOST_ROWS = 100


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
        self._rows: list[list[int]] = []

    @property
    def has_frames(self) -> bool:
        return bool(self._rows)

    def channel(self, index: int) -> Channel:
        if index < len(self._channels) and (channel := self._channels[index]):
            return channel
        raise MalformedPacket("a frame names a channel that its hello did not, or gave no period for")

    def note(self, seq: int) -> None:
        rows = self._rows
        if (
            rows
            and (rows[-1][0] + rows[-1][1]) % SEQUENCE_NUMBERS == seq
            and rows[-1][1] < SEQUENCE_NUMBERS // 4
        ):
            rows[-1][1] += 1
        else:
            self._rows = [*rows[1 - MOST_ROWS :], [seq, 1]]

    def take_stored(self) -> list[tuple[int, int]]:
        """The first number and the length of each row of frames since the last call."""
        rows, self._rows = self._rows, []
        return [(first, count) for first, count in rows]
