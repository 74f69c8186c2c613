"""Against guessing a token: which tokens are too weak, and how often an address may be wrong."""

import logging
import math
import string
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from fastapi import HTTPException

log = logging.getLogger(__name__)

LEAST_BITS = 48
"""At a thousand guesses a second, so many bits last for thousands of years."""
FREE_GUESSES = 10
GUESS_INTERVAL_S = 2.0
MOST_ADDRESSES = 1000
"""Any further addresses that guess at the same time count as one."""

_ALPHABETS = string.digits, string.ascii_lowercase, string.ascii_uppercase, string.punctuation + " "
_FORGOTTEN_S = 600


def is_guessable(token: str) -> bool:
    """A character adds nothing if it repeats or counts on from the last, or has followed that one before."""
    alphabet = sum(len(letters) for letters in _ALPHABETS if set(letters) & set(token))
    surprises = {pair for pair in pairwise(token.encode()) if abs(pair[0] - pair[1]) > 1}
    return (1 + len(surprises)) * math.log2(alphabet) < LEAST_BITS


@dataclass
class _Guesser:
    paid_at_s: float = -math.inf
    """Each guess takes an interval to pay off, and `FREE_GUESSES` may be owed."""
    count: int = 0
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=FREE_GUESSES))


class Guesses:
    """Used from the event loop alone."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._guessers: dict[str, _Guesser] = {}
        self._others = _Guesser()

    def admit(self, address: str) -> None:
        """Call this before looking at a token: if the right one got through, a refusal would be an answer."""
        guesser = self._guessers.get(address, self._others)
        wait_s = guesser.paid_at_s - (FREE_GUESSES - 1) * GUESS_INTERVAL_S - self._clock()
        if wait_s > 0:
            retry = {"Retry-After": str(math.ceil(wait_s))}
            raise HTTPException(429, "too many wrong tokens have come from this address", retry)

    def note_wrong(self, address: str, guess: str) -> None:
        """A client that repeats an old token learns nothing, and must not lock its neighbours out."""
        now = self._clock()
        if address not in self._guessers:
            self._guessers = {a: g for a, g in self._guessers.items() if g.paid_at_s > now - _FORGOTTEN_S}
            if len(self._guessers) < MOST_ADDRESSES:
                self._guessers[address] = _Guesser()
        guesser = self._guessers.get(address, self._others)
        if hash(guess) in guesser.recent:
            return
        guesser.recent.append(hash(guess))
        guesser.paid_at_s = max(guesser.paid_at_s, now) + GUESS_INTERVAL_S
        guesser.count += 1
        log.warning("wrong token number %d from %r", guesser.count, address[:64])
