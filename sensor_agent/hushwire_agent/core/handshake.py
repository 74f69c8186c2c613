"""When an agent says hello, and whether the service is known to listen. `now` is monotonic seconds."""

import math
from enum import Enum, auto
from random import Random

ANNOUNCEMENT_WAIT_S = 2.0
"""A retained announcement comes at once. Without one, the answer to a hello brings it."""
FIRST_RETRY_S = 2.0
LONGEST_RETRY_S = 30.0
CLOCK_CHECK_S = 10.0
"""The last two give way to a heartbeat that is longer."""
LONGEST_SPREAD_S = 1.0
"""It gives way to a period that is shorter, since live values wait for the hello."""
TOKENS_KEPT = 4


class State(Enum):
    OFFLINE = auto()
    GREETING = auto()
    WELCOME = auto()
    CHECKING = auto()
    IDLE = auto()


class Input(Enum):
    CONNECTED = auto()
    DISCONNECTED = auto()
    ANNOUNCED = auto()
    WITHDRAWN = auto()
    ANSWERED = auto()
    SETTLED = auto()
    OVERDUE = auto()
    DOUBTED = auto()


# Readings are published in WELCOME and CHECKING. Hellos are repeated, ever more rarely, in GREETING and
# CHECKING. An input that a state does not list is ignored.
#
# ANNOUNCED   a fleet has a new owner or a new clock, or another process has taken the agent's name
# WITHDRAWN   no fleet is served, or the service is too old, so a hello would be wasted
# ANSWERED    a hello was answered, which sets the clock
# SETTLED     nothing that a hello could bring is missing: no sensor is refused, or without its row
# OVERDUE     an acknowledgement is late or shows a step of the clock, or the service has asked for a hello
# DOUBTED     the clock may have drifted, a sensor has been refused, or only a hello can report usage
_CONNECTED = {
    Input.CONNECTED: State.GREETING,
    Input.DISCONNECTED: State.OFFLINE,
    Input.ANNOUNCED: State.GREETING,
    Input.WITHDRAWN: State.IDLE,
}
_TRANSITIONS = {
    State.OFFLINE: {Input.CONNECTED: State.GREETING},
    State.GREETING: _CONNECTED | {Input.ANSWERED: State.CHECKING},
    State.CHECKING: _CONNECTED | {Input.SETTLED: State.WELCOME, Input.OVERDUE: State.GREETING},
    State.WELCOME: _CONNECTED | {Input.DOUBTED: State.CHECKING, Input.OVERDUE: State.GREETING},
    State.IDLE: _CONNECTED,
}


class Handshake:
    """`asked` has the time at which each hello that awaits an answer left, by its token."""

    def __init__(self, rng: Random) -> None:
        self.state = State.OFFLINE
        self.asked: dict[int, float] = {}
        self.heartbeat_s, self.shortest_period_s = 0.0, math.inf
        self._rng = rng
        self._due_at = 0.0
        self._retry_s = FIRST_RETRY_S
        self._answered_at = self._connected_at = -math.inf

    @property
    def welcome(self) -> bool:
        return self.state in (State.WELCOME, State.CHECKING)

    def take(self, event: Input, now: float) -> None:
        """Change state, and plan the next hello."""
        if event not in _TRANSITIONS[self.state]:
            return
        self.state = _TRANSITIONS[self.state][event]
        match event:
            case Input.CONNECTED:
                self._connected_at, self._due_at = now, now + ANNOUNCEMENT_WAIT_S
            case Input.ANNOUNCED:
                # A whole fleet hears of a new owner at the same moment, so the hellos are spread out.
                share = self._rng.random() if self._answered_at >= self._connected_at else 0
                spread_s = share * min(LONGEST_SPREAD_S, self.shortest_period_s)
                self._due_at, self._retry_s = now + spread_s, FIRST_RETRY_S
            case Input.OVERDUE:
                self._due_at = now
            case Input.DOUBTED:
                self._due_at = max(now, self._answered_at + max(self.heartbeat_s, CLOCK_CHECK_S))
            case Input.SETTLED:
                self._retry_s = FIRST_RETRY_S

    def is_due(self, now: float) -> bool:
        return now >= self._due_at and self.state in (State.GREETING, State.CHECKING)

    def ask(self, now: float) -> int:
        """The token for a hello that leaves now."""
        token = self._rng.getrandbits(32)
        self.asked = dict([*self.asked.items(), (token, now)][-TOKENS_KEPT:])
        self._due_at = now + self._retry_s
        self._retry_s = min(2 * self._retry_s, max(self.heartbeat_s, LONGEST_RETRY_S))
        return token

    def answered(self, now: float) -> None:
        self.asked.clear()
        self._answered_at = now
        self.take(Input.ANSWERED, now)
