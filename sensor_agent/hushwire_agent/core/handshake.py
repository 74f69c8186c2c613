"""When an agent says hello, and which of its hellos await an answer. `now` is monotonic seconds."""

import math
from random import Random

ANNOUNCEMENT_WAIT_S = 5.0
FIRST_RETRY_S = 2.0
LONGEST_RETRY_S = 30.0
CLOCK_CHECK_S = 10.0
"""The last two give way to a heartbeat that is longer."""
TOKENS_KEPT = 4


class Handshake:
    """A hello is repeated, ever more rarely, until `rest`. `asked` has the time at which each token left."""

    def __init__(self, rng: Random) -> None:
        self.asked: dict[int, float] = {}
        self._rng = rng
        self._due_at: float | None = None
        self._retry_s = FIRST_RETRY_S
        self._answered_at = -math.inf

    def await_announcement(self) -> None:
        """Hold the next hello back for a while, counted from the next `is_due`."""
        self._due_at = None

    def begin(self, due_at: float) -> None:
        self._due_at, self._retry_s = due_at, FIRST_RETRY_S

    def hasten(self, now: float) -> None:
        """Make the next hello due, without shortening the waits that follow it."""
        self._due_at = now

    def check_clock(self, now: float, heartbeat_s: float) -> None:
        """Plan a hello for the time in its answer, unless one is planned already."""
        if self._due_at == math.inf:
            self._due_at = max(now, self._answered_at + max(heartbeat_s, CLOCK_CHECK_S))

    def rest(self) -> None:
        self.begin(math.inf)

    def is_due(self, now: float) -> bool:
        if self._due_at is None:
            self._due_at = now + ANNOUNCEMENT_WAIT_S
        return now >= self._due_at

    def ask(self, now: float, heartbeat_s: float) -> int:
        """The token for a hello that leaves now."""
        token = self._rng.getrandbits(32)
        self.asked = dict([*self.asked.items(), (token, now)][-TOKENS_KEPT:])
        self._due_at = now + self._retry_s
        self._retry_s = min(2 * self._retry_s, max(heartbeat_s, LONGEST_RETRY_S))
        return token

    def answered(self, now: float) -> None:
        self.asked.clear()
        self._answered_at = now
